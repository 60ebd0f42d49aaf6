import time
from contextlib import ExitStack, suppress

from rich.console import Console
from rich.live import Live

from pickwatch.collector.client import Client
from pickwatch.collector.conventions import Conventions
from pickwatch.estimators.counts import Verdict
from pickwatch.events.errors import PickwatchError
from pickwatch.exporters.table import status_table
from pickwatch.monitor.rules import Rules
from pickwatch.settings import IN_MEMORY, Serving
from pickwatch.sidecar import Sidecar
from pickwatch.simulation import Agent, libraries

_ANY_PORT = "127.0.0.1:0"
_QUERIES_PER_ROUND = 100
_ROUND_SECONDS = 0.25
_PATIENCE_SECONDS = 25
_STORY = """\
A support agent picks one of 16 skills. Two new versions each gain two more:
  v2-distinct    track_parcel and reset_password
  v3-lookalikes  lookup_order and void_invoice, which resemble old skills
"""


def demo(*, seed: int = 0, keep: bool = False) -> None:
    """Run the sidecar on free ports, and send it a simulated agent's spans until the verdicts are in.

    Args:
        seed: Draws other queries.
        keep: Go on sending until interrupted.
    """
    console = Console(highlight=False)
    serving = Serving(grpc=_ANY_PORT, http=_ANY_PORT, metrics=_ANY_PORT, state=IN_MEMORY)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        sidecar = stack.enter_context(Sidecar(serving, Rules(baseline="v1"), Conventions()))
        agents = [
            Agent(tag, library, f"http://{sidecar.http}", seed) for tag, library in libraries(seed).items()
        ]
        for agent in agents:
            stack.callback(agent.provider.shutdown)
        client = Client(sidecar.metrics)
        console.print(f"{_STORY}Metrics: {client.url}/metrics\n")
        _watch(agents, client, console, stop_at_verdicts=True)
        if keep:
            console.print("Still running. Press Ctrl-C to stop.")
            _watch(agents, client, console, stop_at_verdicts=False)


def _watch(agents: list[Agent], client: Client, console: Console, *, stop_at_verdicts: bool) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with Live(console=console, auto_refresh=False) as live:
        while True:
            next_round = time.monotonic() + _ROUND_SECONDS
            for agent in agents:
                for _ in range(_QUERIES_PER_ROUND):
                    agent.answer_one()
                agent.provider.force_flush()
            snapshot = client.status()
            live.update(status_table(snapshot), refresh=True)
            decided = sum(status.decision is not Verdict.NEED_MORE_DATA for status in snapshot.series)
            if stop_at_verdicts and decided == len(agents) - 1:
                return
            if stop_at_verdicts and time.monotonic() > deadline:
                raise PickwatchError(f"the verdicts were not all in after {_PATIENCE_SECONDS} s")
            time.sleep(max(next_round - time.monotonic(), 0))
