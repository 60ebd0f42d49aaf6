"""Did whole runs get worse, or change so much that ε measures something else?"""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from pickwatch.estimators.counts import Counts
from pickwatch.estimators.fixed_sample.homogeneity import mixes_differ, rates_differ, surprise
from pickwatch.estimators.sequential.gate import compare_unpaired
from pickwatch.monitor.config import RunGuard
from pickwatch.monitor.verdicts.checks import ALLOW, BLOCK, Finding, block_alpha, withheld
from pickwatch.monitor.verdicts.estimates import Estimates, compare_subset, shows_rise
from pickwatch.monitor.verdicts.evidence import Runs, Subset, VerdictInput
from pickwatch.monitor.verdicts.wording import percent

_SUSPECT = 2.0  # a surprise of two standard errors
_LOOPS = (32, 16, 8)  # repeated picks in one run
_MOST_STATED = 0.9
_HOW = "Send `routed_ok` for both versions, or label sheets from `pickwatch sample --runs`."


def outcomes(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    """These need no gold on any pick."""
    old, new = given.runs
    yield from _harm(given, "success", old.tasks, new.tasks, "did not do their task")
    yield from _harm(given, "failed_runs", old.failed, new.failed, "ended in an error")
    yield from _harm(given, "wrong_runs", old.stops, new.stops, "stopped too soon", tests=2)
    if given.basis != "whole" and (old.stated or new.stated or max([1, *old.lengths, *new.lengths]) > 1):
        # The open rows of a sheet are taken at their best for the candidate.
        before, after = old.gold + Counts(old.unanswered, old.unanswered), new.gold + Counts(new.unanswered)
        yield from _harm(given, "wrong_runs", before, after, "had a wrong step", tests=2)


def tool_errors(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    """A right pick can fail too, so only success clears it."""
    old, new = given.runs
    if _has_risen(given, "tool_errors", old.tool_errors, new.tool_errors) and not _holds(
        given, "success", old.tasks, new.tasks
    ):
        yield withheld(
            "tool_errors",
            f"the share of runs with a tool error rose {_from_to(old.tool_errors, new.tool_errors)}."
            " Send `routed_ok` for both versions, to show that tasks still succeed.",
        )


def shape(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    if (changes := list(_changes(given))) and not runs_hold(given):
        yield withheld("runs", f"{', and '.join(changes)}, so ε no longer measures the same thing. {_HOW}")


def loops(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    """One pick stands for a run, so a rare long loop hardly moves ε. Its tolerance is in picks instead."""
    old, new = given.runs
    for least in _LOOPS if old.n and new.n else ():
        before, after = _at_least(old.loops, least, old.n), _at_least(new.loops, least, new.n)
        is_clear = surprise(before, after) >= (2 * _SUSPECT if before.wrong else 0.0)
        if is_clear and _rise(before, after) * least > given.rules.tolerance_of("loops"):
            yield withheld(
                "loops",
                f"the share of runs that repeat {least} calls or more rose {_from_to(before, after)}."
                " Look at those runs, and label them right if the calls were needed.",
            )
            return


def runs_hold(given: VerdictInput) -> bool:
    """Whether evidence on whole runs shows that they are no worse."""
    old, new = given.runs
    if _holds(given, "success", old.tasks, new.tasks):
        return True
    if not (old.gold.n and new.gold.n):
        return False
    before, after = old.gold + Counts(old.missing), new.gold + Counts(new.missing, new.missing)
    # Gold on every pick cannot see the pick that was never made.
    sees_stops = new.stated >= _MOST_STATED * new.gold.n or _holds(given, "wrong_runs", old.stops, new.stops)
    return (sees_stops or not _stops_sooner(given)) and _holds(given, "wrong_runs", before, after)


def moved(old: Mapping[Any, int], new: Mapping[Any, int]) -> float | None:
    """The share that would have to move for two mixes to be the same."""
    was, now = sum(old.values()), sum(new.values())
    if not (was and now):
        return None
    return sum(abs(old.get(each, 0) / was - new.get(each, 0) / now) for each in sorted({*old, *new})) / 2


def repeating(runs: Runs) -> Counts:
    return _at_least(runs.repeats, 1, runs.n)


def looping(runs: Runs) -> Counts:
    return _at_least(runs.repeats, min(_LOOPS), runs.n)


def _harm(
    given: VerdictInput,
    guard: Literal["success", "failed_runs", "wrong_runs"],
    before: Counts,
    after: Counts,
    what: str,
    tests: int = 1,
) -> Iterator[Finding]:
    if _rise(before, after) <= given.rules.tolerance_of(guard) or surprise(before, after) < _SUSPECT:
        return
    figure = _from_to(before, after)
    if shows_rise(compare_subset(given, Subset(before, after), block_alpha(given, guard) / tests)):
        yield Finding(BLOCK, f"The share of runs that {what} rose {figure}.", kind=guard)
    else:
        yield withheld(guard, f"the share of runs that {what} may have risen, {figure}. More runs will tell.")


def _changes(given: VerdictInput) -> Iterator[str]:
    (old, new), tolerance = given.runs, given.rules.tolerance_of
    if (moved(old.lengths, new.lengths) or 0) > tolerance("steps") and mixes_differ(
        old.lengths, new.lengths, is_ordered=True
    ):
        yield f"runs went from {old.steps:.2f} picks to {new.steps:.2f}"
    if _has_risen(given, "steps", old.pickless, new.pickless):
        yield f"the share of runs with no pick rose {_from_to(old.pickless, new.pickless)}"
    if _has_risen(given, "repeats", repeating(old), repeating(new)):
        yield f"the share of runs that repeat a call rose {_from_to(repeating(old), repeating(new))}"
    was, now = (
        {given.rules.new_names.get(name, name): n for name, n in runs.endings.items()} for runs in given.runs
    )
    share = (moved(was, now) or 0) * (1 - new.lengths.get(1, 0) / max(new.n, 1))
    if share > tolerance("endings") and mixes_differ(was, now):
        yield f"{percent(share)} of runs end on another pick"


def _stops_sooner(given: VerdictInput) -> bool:
    old, new = given.runs
    shorter = (
        _has_risen(given, "steps", *(_at_most(runs, length) for runs in (old, new))) for length in new.lengths
    )
    return _has_risen(given, "steps", old.pickless, new.pickless) or any(shorter)


def _holds(given: VerdictInput, guard: RunGuard, before: Counts, after: Counts) -> bool:
    rules = given.rules
    result = compare_unpaired(
        before, after, delta=rules.tolerance_of(guard), alpha=rules.alpha, mode=given.mode
    )
    return result.verdict is ALLOW


def _has_risen(given: VerdictInput, guard: RunGuard, before: Counts, after: Counts) -> bool:
    return _rise(before, after) > given.rules.tolerance_of(guard) and rates_differ(before, after)


def _at_least(runs: Mapping[int, int], least: int, n: int) -> Counts:
    return Counts(n, min(sum(count for size, count in runs.items() if size >= least), n))


def _at_most(runs: Runs, length: int) -> Counts:
    return Counts(runs.n, runs.n - _at_least(runs.lengths, length + 1, runs.n).wrong)


def _rise(before: Counts, after: Counts) -> float:
    return 0.0 if before.rate is None or after.rate is None else after.rate - before.rate


def _from_to(before: Counts, after: Counts) -> str:
    return f"from {percent(before.rate or 0.0)} to {percent(after.rate or 0.0)}"
