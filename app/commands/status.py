import time
from contextlib import suppress

import msgspec
from rich.console import Console, RenderableType
from rich.live import Live

from pickwatch.collector.client.sidecar import Client
from pickwatch.commands.options import ReadPort
from pickwatch.events.errors import BadInputError, UnavailableError
from pickwatch.exporters.table import plain, status_table
from pickwatch.settings import METRICS_ADDRESS


def status(
    *, server: ReadPort = METRICS_ADDRESS, watch: bool = False, json: bool = False, idle: bool = False
) -> None:
    """Show the verdict of each series in a running sidecar.

    Example: pickwatch status --watch

    Args:
        watch: Keep the table up to date until interrupted.
        json: Print the whole status as JSON.
        idle: Also list the series that have had no input for the retention.
    """
    client = Client(server, retries=0)
    if watch and json:
        raise BadInputError("choose either --watch or --json")
    if watch:
        with suppress(KeyboardInterrupt):
            _watch(client, Console())
    elif json:
        print(msgspec.json.encode(client.status(idle=idle)).decode())
    else:
        Console().print(status_table(client.status(idle=idle)))


def _watch(client: Client, console: Console) -> None:
    with Live(console=console, auto_refresh=False, transient=not console.is_terminal) as live:
        while True:
            if console.is_terminal:
                live.update(_view(client), refresh=True)
            else:
                console.print(_view(client))
            time.sleep(1)


def _view(client: Client) -> RenderableType:
    try:
        return status_table(client.status())
    except UnavailableError as error:  # an old verdict must not stay on the screen
        return plain(str(error), "red")
