import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from pickwatch.collector.client import Client
from pickwatch.collector.pushing import push_file
from pickwatch.commands.options import WritePort
from pickwatch.events.errors import BadInputError
from pickwatch.settings import HTTP_ADDRESS


def push(
    *files: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    server: WritePort = HTTP_ADDRESS,
    tag: str | None = None,
    selector: str | None = None,
) -> None:
    """Send logs of decisions or labels to a running sidecar. Sending one again changes nothing.

    Example: pickwatch push before.jsonl after.jsonl.gz

    Args:
        files: JSONL, plain or .gz, or - for standard input. A line without `chosen` is a label.
        tag: The tag of decisions that have none.
        selector: The selector of decisions that have none.
    """
    if not files:
        raise BadInputError("name a file to push, or - for standard input")
    client, refused = Client(server), 0
    for file in files:
        summary = push_file(file, client, {"tag": tag, "selector": selector})
        print(f"{file}: {summary.accepted:,} accepted, {summary.refused:,} refused")
        for error in summary.errors:
            print(f"{file}, {error}", file=sys.stderr)
        refused += summary.refused
    if refused:
        sys.exit(1)
