"""The steps that `shadow` and `repair` share: making the calls, and saying what they cost."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from cyclopts import Parameter
from cyclopts.types import NonNegativeInt, PositiveFloat, PositiveInt
from filelock import FileLock, Timeout

from pickwatch.commands.candidates import Callee
from pickwatch.events.calls import RecordedCall
from pickwatch.events.errors import BadInputError, PickwatchError
from pickwatch.events.jsonl import decision_line
from pickwatch.workbench.analysis.gate import GateResult
from pickwatch.workbench.logs import AFTER_FILE, BEFORE_FILE
from pickwatch.workbench.output_file import OutputFile
from pickwatch.workbench.replay.calling import TIMEOUT
from pickwatch.workbench.shadow.changes import Changes
from pickwatch.workbench.shadow.pairs import Pair
from pickwatch.workbench.shadow.running import Budget, Judge, Shadow


@Parameter(name="*", group="Spending")
@dataclass(frozen=True, kw_only=True)
class Spending:
    max_calls: NonNegativeInt = 5_000
    """The most calls that this run makes."""
    max_total_tokens: PositiveInt | None = None
    """Start no call that would take this run's tokens past this number."""
    workers: PositiveInt = 4
    """How many calls run at once."""
    timeout: PositiveFloat = TIMEOUT
    """Seconds to wait for each reply."""

    def budget(self) -> Budget:
        return Budget(self.max_calls, self.max_total_tokens)


def pairs_of(
    calls: Sequence[RecordedCall], changes: Changes, identity: str, *, only_rebuilt: bool
) -> list[Pair]:
    pairs = (Pair.of(call, changes, identity) for call in calls)
    return [pair for pair in pairs if pair.request is not None or not only_rebuilt]


def log_files(folder: Path, job: str, *, force: bool) -> list[OutputFile]:
    return [OutputFile(folder / name, job, force=force) for name in (BEFORE_FILE, AFTER_FILE)]


def announce(run: Shadow, name: str) -> None:
    planned = run.unpaid()[: run.budget.max_calls - run.budget.calls]
    tokens = sum(pair.tokens for pair in planned)
    if earlier := sum(pair.key in run.replies and not run.replies[pair.key].failure for pair in run.pairs):
        say(f"{earlier:,} replies are kept from an earlier run")
    say(f"will make at most {len(planned):,} calls to {name}, with about {tokens:,} input tokens")


def fill(
    files: Sequence[OutputFile],
    run: Shadow,
    callee: Callee,
    judge: Judge,
    is_enough: Callable[[GateResult], bool] | None,
    spending: Spending,
) -> GateResult:
    """Makes the calls, writes the logs however that ends, and gives the verdict on them."""
    start, shown = run.budget.calls, 0
    most = min(len(run.unpaid()), run.budget.max_calls - start)

    def has_enough() -> bool:
        return is_enough is not None and is_enough(judge(*run.logs(run.done())))

    try:
        for _ in calling(run, callee, has_enough, spending):
            if run.budget.calls - start >= shown + max(10, min(shown, most // 10)):
                shown = run.budget.calls - start
                say(f"{shown:,} of at most {most:,} calls")
    finally:
        logs = run.final_logs(judge)
        for file, log in zip(files, logs, strict=True):
            file.write(map(decision_line, log))
        _account(run)
    if not run.done():
        raise BadInputError("the budget allows no call: raise --max-calls or --max-total-tokens")
    return judge(*logs)


def calling(run: Shadow, callee: Callee, is_enough: Callable[[], bool], spending: Spending) -> Iterator[None]:
    with redirect_stdout(sys.stderr):  # a function's prints must stay out of --json
        yield from run.run(callee, is_enough, workers=spending.workers, timeout=spending.timeout)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / ".lock", blocking=False):
            yield
    except Timeout:
        raise PickwatchError(f"another run is writing to {folder}") from None


def say_each(what: str, reasons: Counter[str]) -> None:
    for reason, count in reasons.most_common():
        say(f"{count:,} {what}: {reason}")


def say(message: str) -> None:
    print(f"pickwatch: {message}", file=sys.stderr, flush=True)


def _account(run: Shadow) -> None:
    done = run.done()
    say(f"made {run.budget.calls:,} calls, of about {run.budget.tokens:,} tokens")
    if run.dropped:
        say(f"dropped {run.dropped:,} earlier replies, since the candidate now answers differently")
    replies = (run.replies.get(pair.key) for pair in done)
    failures = Counter(each.failure for each in replies if each and each.failure)
    say_each("failed, and count against ALLOW", failures)
    if run.budget.is_spent:
        say(f"the budget ran out with {len(run.pairs) - len(done):,} calls untried: run it again to go on")
