"""`pickwatch shadow`: pairs for the gate, from traffic that is already recorded."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from cyclopts.types import NonNegativeInt, PositiveFloat, PositiveInt
from filelock import FileLock, Timeout

from pickwatch.collector.content.sources import read_traffic
from pickwatch.collector.conventions import Conventions
from pickwatch.collector.pull.connectors import period_of
from pickwatch.commands.candidates import Endpoint, Function
from pickwatch.commands.gate import exit_with
from pickwatch.commands.reading import Alpha, Json
from pickwatch.commands.recorded import write_source
from pickwatch.events.errors import BadInputError, PickwatchError
from pickwatch.events.jsonl import decision_line
from pickwatch.events.model import Decision
from pickwatch.workbench.analysis.gate import GateResult, gate
from pickwatch.workbench.logs import AFTER_FILE, BEFORE_FILE, read_labels
from pickwatch.workbench.output_file import OutputFile, job_of
from pickwatch.workbench.replay.calling import TIMEOUT
from pickwatch.workbench.replay.loading import digest
from pickwatch.workbench.shadow.changes import Changes, read_changes
from pickwatch.workbench.shadow.pairs import Pair
from pickwatch.workbench.shadow.replies import Replies
from pickwatch.workbench.shadow.running import Budget, Shadow


@Parameter(name="*", group="Candidate")
@dataclass(frozen=True, kw_only=True)
class Candidate:
    endpoint: str | None = None
    """The base URL of an OpenAI-compatible API. Its key is read from PICKWATCH_MODEL_KEY."""
    function: str | None = None
    """MODULE:FUNCTION, sync or async, from a request to a name, a list of names or None."""
    model: str | None = None
    """The model to ask for, in place of the recorded one."""
    tools: Path | None = None
    """A JSON list of tools in OpenAI's format, which replaces the recorded one."""
    add_tools: tuple[Path, ...] = ()
    """More tools: such a list, or an MCP server's reply to tools/list. It may be repeated."""
    system: Path | None = None
    """A text file that replaces the system prompt."""
    request: Annotated[str | None, Parameter(json_dict=False)] = None
    """A JSON object of fields to set in each request. A null removes the field."""

    def connect(self, timeout: float, skill_tools: dict[str, str]) -> Endpoint | Function:
        if self.endpoint is not None and self.function is None:
            return Endpoint(self.endpoint, timeout, skill_tools)
        if self.function is not None and self.endpoint is None:
            return Function(self.function)
        raise BadInputError("name the candidate with either --endpoint or --function")

    def changes(self) -> Changes:
        return read_changes(
            self.model,
            self.tools,
            self.add_tools,
            self.system,
            self.request,
            needs_tools=self.function is None,
        )


@Parameter(name="*", group="Traffic")
@dataclass(frozen=True, kw_only=True)
class Traffic:
    baseline: str | None = None
    """The recorded tag to compare with, if there are several."""
    selector: str | None = None
    """The recorded selector, if there are several."""
    since: str | None = None
    """For Phoenix and Langfuse, the first start time: a time, a date in UTC, or an age such as 24h."""
    until: str | None = None
    """For Phoenix and Langfuse, the start time to stop before."""
    skill_tools: dict[str, str] = field(default_factory=dict)
    """A tool that loads a skill, and the argument that names it, as for `serve`."""
    only_rebuilt: bool = False
    """Leave out the calls that cannot be rebuilt. The verdict then says nothing of calls like them."""


@Parameter(name="*", group="Spending")
@dataclass(frozen=True, kw_only=True)
class Spending:
    dry_run: bool = False
    """Say how many calls and tokens it would take, and make none."""
    max_calls: NonNegativeInt = 5_000
    """The most calls that this run makes."""
    max_total_tokens: PositiveInt | None = None
    """Start no call that would take this run's tokens past this number."""
    all: bool = False
    """Go on when more pairs are not needed."""
    workers: PositiveInt = 4
    """How many calls run at once."""
    timeout: PositiveFloat = TIMEOUT
    """Seconds to wait for each reply."""


def shadow(
    sources: Annotated[list[str], Parameter(allow_leading_hyphen=False)],
    /,
    *,
    tag: str,
    out: Path,
    candidate: Candidate | None = None,
    traffic: Traffic | None = None,
    spending: Spending | None = None,
    delta: float = 0.02,
    alpha: Alpha = 0.05,
    renamed: tuple[str, ...] = (),
    force: bool = False,
    json: Json = False,
) -> None:
    """Put recorded model calls to a candidate, compare the picks, and exit as `gate` does. No tool is run.

    Example: pickwatch shadow calls --endpoint http://localhost:8080/v1 --tools new.json --tag v2 --out v2

    Args:
        sources: A folder from `serve --record`, trace files, phoenix:PROJECT or langfuse:[ENVIRONMENT].
        tag: The candidate's name.
        out: The folder for before.jsonl and after.jsonl. A second run goes on from what is there.
        delta: The largest rise in ε that may ship.
        renamed: A tool that has a new name, as OLD=NEW. It may be repeated.
        force: Overwrite the logs of another candidate.
    """
    candidate, traffic, spending = candidate or Candidate(), traffic or Traffic(), spending or Spending()
    Conventions(tag=tag)  # which checks it
    changes, callee = candidate.changes(), candidate.connect(spending.timeout, traffic.skill_tools)
    identity = digest([tag, callee.identity])
    job = job_of("shadow", tag=tag, candidate=digest([identity, changes]))
    judge = partial(_judge, out, delta, alpha, renamed)
    judge([Decision(None, query_id="?")], [Decision(None, query_id="?")])  # bad settings must cost no call
    pairs = _pairs(sources, traffic, changes, identity)
    with _locked(out):
        files = [OutputFile(out / name, job, force=force) for name in (BEFORE_FILE, AFTER_FILE)]
        run = Shadow(
            pairs, tag, Replies(out / "replies.jsonl"), Budget(spending.max_calls, spending.max_total_tokens)
        )
        _announce(run, callee.name)
        if spending.dry_run:
            return
        write_source(out, sources, period_of(traffic.since, traffic.until), traffic.skill_tools, changes)
        try:
            _call(run, callee, lambda: not spending.all and run.has_enough(judge), spending)
        finally:
            for file, log in zip(files, run.logs(), strict=True):
                file.write(map(decision_line, log))
            _account(run)
    if not run.done():
        raise BadInputError("the budget allows no call: raise --max-calls or --max-total-tokens")
    exit_with(run.verdict(judge), json=json)


def _judge(
    out: Path,
    delta: float,
    alpha: float,
    renamed: Sequence[str],
    before: list[Decision],
    after: list[Decision],
) -> GateResult:
    return gate(
        before, after, paired=True, delta=delta, alpha=alpha, renamed=renamed, labels=read_labels((), out)
    )


def _pairs(sources: list[str], traffic: Traffic, changes: Changes, identity: str) -> list[Pair]:
    spans = read_traffic(
        sources, period_of(traffic.since, traffic.until), Conventions(skill_tools=traffic.skill_tools)
    )
    drawn = spans.draw(tag=traffic.baseline, selector=traffic.selector)
    pairs = [Pair.of(call, changes, identity) for call in drawn.calls]
    rebuilt = [pair for pair in pairs if pair.request is not None]
    _say(f"drew one call from each of {len(pairs):,} conversations, and rebuilt {len(rebuilt):,}")
    _list("left out before the draw", drawn.left_out)
    _list("could not be rebuilt", Counter(str(pair.call.problem) for pair in pairs if pair.request is None))
    for remark in (*spans.refusals[:1], *changes.notes_on(drawn.calls)):
        _say(remark)
    if not rebuilt:
        raise BadInputError("no recorded call could be rebuilt")
    if len(rebuilt) < len(pairs) and not traffic.only_rebuilt:
        _say("calls that could not be rebuilt count against ALLOW, unless you pass --only-rebuilt")
    return rebuilt if traffic.only_rebuilt else pairs


def _announce(run: Shadow, name: str) -> None:
    planned = run.unpaid()[: run.budget.max_calls]
    tokens = sum(pair.tokens for pair in planned)
    if earlier := sum(pair.key in run.replies and not run.replies[pair.key].failure for pair in run.pairs):
        _say(f"{earlier:,} replies are kept from an earlier run")
    _say(f"will make at most {len(planned):,} calls to {name}, with about {tokens:,} input tokens")


def _call(
    run: Shadow, callee: Endpoint | Function, is_enough: Callable[[], bool], spending: Spending
) -> None:
    most, shown = min(len(run.unpaid()), spending.max_calls), 0
    with redirect_stdout(sys.stderr):  # a function's prints must stay out of --json
        for _ in run.run(callee, is_enough, workers=spending.workers, timeout=spending.timeout):
            if run.budget.calls >= shown + max(10, min(shown, most // 10)):
                shown = run.budget.calls
                _say(f"{shown:,} of at most {most:,} calls")


def _account(run: Shadow) -> None:
    done = run.done()
    _say(f"made {run.budget.calls:,} calls, of about {run.budget.tokens:,} tokens")
    replies = (run.replies.get(pair.key) for pair in done)
    _list(
        "failed, and count against ALLOW", Counter(each.failure for each in replies if each and each.failure)
    )
    if run.budget.is_spent:
        _say(f"the budget ran out with {len(run.pairs) - len(done):,} calls untried: run it again to go on")


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    out.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(out / ".lock", blocking=False):
            yield
    except Timeout:
        raise PickwatchError(f"another run is writing to {out}") from None


def _list(what: str, reasons: Counter[str]) -> None:
    for reason, count in reasons.most_common():
        _say(f"{count:,} {what}: {reason}")


def _say(message: str) -> None:
    print(f"pickwatch: {message}", file=sys.stderr, flush=True)
