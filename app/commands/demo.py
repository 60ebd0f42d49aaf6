import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import replace
from io import StringIO
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.live import Live
from rich.text import Text

from pickwatch.collector.client.sidecar import Client
from pickwatch.collector.conventions import Conventions
from pickwatch.commands.options import VERDICT_STYLES
from pickwatch.commands.recorded import Comparing, Content
from pickwatch.commands.review import open_session, serving
from pickwatch.commands.shadow import Candidate, Spending, shadow
from pickwatch.estimators.counts import Verdict
from pickwatch.events.errors import PickwatchError
from pickwatch.exporters.table import status_table
from pickwatch.monitor.config import Rules
from pickwatch.settings import IN_MEMORY, Serving
from pickwatch.sidecar import Sidecar
from pickwatch.simulation import Agent, TalkingAgent, libraries, tools_named
from pickwatch.workbench.review.session import Request, Session
from pickwatch.workbench.simulation.stories import stories
from pickwatch.workbench.simulation.support_desk import skill_needed

_ANY_PORT = "127.0.0.1:0"
_SERVING = Serving(grpc=_ANY_PORT, http=_ANY_PORT, metrics=_ANY_PORT, state=IN_MEMORY)
_ROUND_SECONDS = 0.25
_BRISK, _STEADY = 400, 5  # queries a round, for each version
_MOST_BRISK_ROUNDS = 100
_CONVERSATIONS, _ANSWERS_SHOWN = 1_200, 3
_CANDIDATE = "v3-lookalikes"
_STORY = """\
A simulated support agent has 16 skills. Two new versions each gain two more:
  v2-distinct    track_parcel and reset_password
  v3-lookalikes  lookup_order and void_invoice, which resemble old skills
"""


def demo(*, seed: int = 0, keep: bool = False, send_to: str | None = None) -> None:
    """Block a simulated agent's new version on a few answers, and then watch two versions live.

    Example: pickwatch demo --keep

    Args:
        seed: Draws other queries.
        keep: Leave the review page and the live page up, and go on sending until interrupted.
        send_to: Start no sidecar, and send to this --http address until interrupted. A token goes in
            OTEL_EXPORTER_OTLP_HEADERS.
    """
    console = Console(highlight=False, markup=False)
    console.print(_STORY)
    with suppress(KeyboardInterrupt):
        if send_to is None:
            with TemporaryDirectory(prefix="pickwatch-demo-") as name:
                folder = _before_release(console, seed, Path(name))
                _run_locally(console, seed, folder if keep else None)
        else:
            _send_steadily(console, seed, Client(send_to).url)


def _before_release(console: Console, seed: int, home: Path) -> Path:
    """Record, shadow and review, by the commands' own code. Returns the folder of pairs."""
    calls, tools, folder = home / "calls", home / "tools.json", home / _CANDIDATE
    console.print(f"Before the release: is {_CANDIDATE} safe?", style="bold")
    with Sidecar(replace(_SERVING, record=calls), Rules(), Conventions()) as sidecar:
        agent = TalkingAgent("v1", libraries(seed)["v1"], f"http://{sidecar.http}", seed)
        for _ in range(_CONVERSATIONS // _BRISK):
            agent.answer(_BRISK)
        agent.provider.shutdown()
    console.print("1. serve --record kept v1's model calls. None has a label.")

    tools.write_text(json.dumps(tools_named(libraries(seed)[_CANDIDATE])))
    candidate = Candidate(function="pickwatch.simulation:route", tools=tools)
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()), suppress(SystemExit):
        shadow(
            [str(calls)],
            tag=_CANDIDATE,
            out=folder,
            candidate=candidate,
            spending=Spending(all=True, workers=1),
        )
    # In a file of its own, so that a person can begin again from nothing.
    with closing(
        open_session(folder, None, home / "simulated.jsonl", None, Content(), Comparing())
    ) as session:
        found = session.settled()
        console.print(
            f"2. shadow put {found.pairs:,} to {_CANDIDATE}, which differs on {found.disagreements}."
        )
        console.print("3. review asks only about those. Here the simulation's own truth answers:")
        answers = 0
        while found.verdict is Verdict.NEED_MORE_DATA and found.open:
            request, truth = _answer_one(session)
            if (answers := answers + 1) <= _ANSWERS_SHOWN:
                console.print(f'   {truth:<16}"{request}"', no_wrap=True, overflow="ellipsis")
            found = session.settled()
    headline = f"{found.verdict} after {answers} answers."
    console.print(Text.assemble((headline, VERDICT_STYLES[found.verdict]), f" {found.reason}\n"))
    return folder


def _answer_one(session: Session) -> tuple[str, str]:
    state = session.look(Request(reviewer="demo"))
    assert state.question is not None
    truth = skill_needed(request := state.question.messages[-1].text)
    session.answer(Request(reviewer="demo", key=state.key, choice="tool", tool=truth))
    return request, truth


def _run_locally(console: Console, seed: int, to_review: Path | None) -> None:
    keep = to_review is not None
    console.print("After the release: both run beside v1, and every pick has a label.", style="bold")
    with (
        Sidecar(_SERVING, Rules(baseline="v1"), Conventions()) as sidecar,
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
        if to_review is not None:
            session = open_session(to_review, None, None, None, Content(), Comparing())
            with closing(session), serving(session) as address:
                console.print(f"\nReview page: {address}", soft_wrap=True)
                console.print("Answer there yourself. Still running. Press Ctrl-C to stop.")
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
