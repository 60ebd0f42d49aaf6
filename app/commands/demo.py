import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count

from rich.console import Console
from rich.live import Live

from pickwatch.collector.client.sidecar import Client
from pickwatch.collector.conventions import Conventions
from pickwatch.estimators.counts import Verdict
from pickwatch.events.errors import PickwatchError
from pickwatch.exporters.table import status_table
from pickwatch.monitor.config import Rules
from pickwatch.settings import IN_MEMORY, Serving
from pickwatch.sidecar import Sidecar
from pickwatch.simulation import Agent, libraries
from pickwatch.workbench.simulation.stories import stories

_ANY_PORT = "127.0.0.1:0"
_ROUND_SECONDS = 0.25
_BRISK, _STEADY = 400, 5  # queries a round, for each version
_MOST_BRISK_ROUNDS = 100
_STORY = """\
A support agent picks one of 16 skills. Two new versions each gain two more:
  v2-distinct    track_parcel and reset_password
  v3-lookalikes  lookup_order and void_invoice, which resemble old skills
"""


def demo(*, seed: int = 0, keep: bool = False, send_to: str | None = None) -> None:
    """Run the sidecar on free ports, and send it a simulated agent's spans until the verdicts are in.

    Example: pickwatch demo --keep

    Args:
        seed: Draws other queries.
        keep: Leave the live page up, and go on sending until interrupted.
        send_to: Start no sidecar, and send to this --http address until interrupted. A token goes in
            OTEL_EXPORTER_OTLP_HEADERS.
    """
    console = Console(highlight=False, markup=False)
    console.print(_STORY)
    with suppress(KeyboardInterrupt):
        if send_to is None:
            _run_locally(console, seed, keep=keep)
        else:
            _send_steadily(console, seed, Client(send_to).url)


def _run_locally(console: Console, seed: int, *, keep: bool) -> None:
    serving = Serving(grpc=_ANY_PORT, http=_ANY_PORT, metrics=_ANY_PORT, state=IN_MEMORY)
    with (
        Sidecar(serving, Rules(baseline="v1"), Conventions()) as sidecar,
        _agents(f"http://{sidecar.http}", seed) as agents,
    ):
        hint = "Ctrl-C stops it" if keep else "--keep leaves it up"
        console.print(f"Live page: http://{sidecar.metrics}/ ({hint})")
        console.print(f"Metrics:   http://{sidecar.metrics}/metrics\n")
        with Live(console=console, auto_refresh=False) as live:
            for rounds in _rounds(agents, _BRISK):
                snapshot = sidecar.monitor.snapshot()
                live.update(status_table(snapshot), refresh=True)
                decided = [each for each in snapshot.series if each.decision is not Verdict.NEED_MORE_DATA]
                if len(decided) == len(agents) - 1:
                    break
                if rounds == _MOST_BRISK_ROUNDS:
                    raise PickwatchError(f"the verdicts were not all in after {rounds * _BRISK:,} queries")
        console.print(stories(seed))
        if keep:
            console.print("Still running. Press Ctrl-C to stop.")
            _run_forever(agents)


def _send_steadily(console: Console, seed: int, endpoint: str) -> None:
    console.print(f"Sending to {endpoint}. Press Ctrl-C to stop.")
    with _agents(endpoint, seed) as agents:
        agents[0].answer(_BRISK)  # a head start makes v1 the incumbent, and so the baseline
        _run_forever(agents)


@contextmanager
def _agents(endpoint: str, seed: int) -> Iterator[list[Agent]]:
    agents = [Agent(tag, library, endpoint, seed) for tag, library in libraries(seed).items()]
    with ExitStack() as stack:
        for agent in agents:
            stack.callback(agent.provider.shutdown)
        yield agents


def _rounds(agents: list[Agent], queries: int) -> Iterator[int]:
    """Send a round of queries, and yield how many rounds that makes."""
    for rounds in count(1):
        next_round = time.monotonic() + _ROUND_SECONDS
        for agent in agents:
            agent.answer(queries)
        yield rounds
        time.sleep(max(next_round - time.monotonic(), 0))


def _run_forever(agents: list[Agent]) -> None:
    for _ in _rounds(agents, _STEADY):
        pass
