"""Did whole runs get worse, or change so much that ε measures something else?"""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from pickwatch.estimators.counts import Counts, rise
from pickwatch.estimators.fixed_sample.homogeneity import mixes_differ, rates_differ, surprise
from pickwatch.estimators.sequential.gate import compare_unpaired
from pickwatch.monitor.config import RunGuard
from pickwatch.monitor.verdicts.checks import ALLOW, BLOCK, Finding, block_alpha, withheld
from pickwatch.monitor.verdicts.estimates import Estimates, compare_subset, shows_rise
from pickwatch.monitor.verdicts.evidence import Runs, Subset, VerdictInput
from pickwatch.monitor.verdicts.evidence.designs import NEARLY_ALL
from pickwatch.monitor.verdicts.evidence.runs import has_uneven_gold
from pickwatch.monitor.verdicts.wording import names, percent

_HINT, _SUSPECT = 0.5, 2.0  # surprises of one standard error and of two
_LOOPS = (32, 16, 8)  # repeated picks in one run
_MOST_STATED = 0.9
_TESTS_OF_WRONG_RUNS = 3  # on stops, on all gold, and on sheets
_HOW = "Send `routed_ok` for both versions, or label sheets from `pickwatch sample --runs`."
_HOW_BY_SUCCESS = "Send `routed_ok` for both versions, to show that tasks still succeed."
_HOW_IF_PICKLESS = f"{_HOW} Send it by `trace_id`, so that runs with no pick have it too."


def outcomes(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    """These need no gold on any pick."""
    old, new = given.runs
    yield from _success(given)
    yield from _harm(given, "failed_runs", old.failed, new.failed, "ended in an error")
    yield from _wrong_runs(given)


def tool_errors(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    """A right pick can fail too, so only success clears it."""
    old, new = given.runs
    if _has_risen(given, "tool_errors", old.tool_errors, new.tool_errors) and not _tasks_hold(given):
        yield withheld(
            "tool_errors",
            f"the share of runs with a tool error rose {_from_to(old.tool_errors, new.tool_errors)}."
            f" {_HOW_BY_SUCCESS}",
        )


def shape(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    if (changes := list(_changes(given))) and not runs_hold(given):
        old, new = given.runs
        how = _HOW_IF_PICKLESS if _has_risen(given, "steps", old.pickless, new.pickless) else _HOW
        yield withheld("runs", f"{', and '.join(changes)}, so ε no longer measures the same thing. {how}")


def silent_selectors(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    """A selector that makes no decision has no verdict of its own."""
    if given.silent and not _tasks_hold(given):
        yield withheld(
            "runs",
            f"its baseline makes decisions from {names(given.silent)}, and it makes none. {_HOW_BY_SUCCESS}",
        )


def conversations(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    """Without traces, this is all that shows an agent to stop sooner, or to pad its work with easy calls."""
    if (split := given.split) and not split.may_be_routing and not _tasks_hold(given):
        yield withheld(
            "runs",
            f"conversations went from {split.before:.1f} runs to {split.after:.1f}, so ε no longer"
            f" measures the same thing. {_HOW_BY_SUCCESS}",
        )


def loops(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    """One pick stands for a run, so a rare long loop hardly moves ε. Its tolerance is in picks instead."""
    old, new = given.runs
    for least in _LOOPS if old.n and new.n else ():
        before, after = _at_least(old.loops, least, old.n), _at_least(new.loops, least, new.n)
        is_clear = surprise(before, after) >= (2 * _SUSPECT if before.wrong else 0.0)
        if is_clear and rise(before, after) * least > given.rules.tolerance_of("loops"):
            yield withheld(
                "loops",
                f"the share of runs that repeat {least} calls or more rose {_from_to(before, after)}."
                " Look at those runs, and label them right if the calls were needed.",
            )
            return


def runs_hold(given: VerdictInput) -> bool:
    """Whether evidence on whole runs shows that they are no worse."""
    old, new = given.runs
    if _tasks_hold(given) and _covers_pickless(given, new.tasks.n, new.pickless_tasks.n):
        return True
    if _is_partly_labelled(new):
        return False
    before, after = old.gold + Counts(old.missing), _at_worst(new.gold, new.missing)
    # Gold on every pick cannot see the pick that was never made.
    sees_stops = _judges_stops(new) or _holds(given, "wrong_runs", old.stops, new.stops)
    sees_all = (sees_stops or not _stops_sooner(given)) and _covers_pickless(
        given, new.gold.n, new.pickless_gold
    )
    if sees_all and not has_uneven_gold(old, new) and _holds(given, "wrong_runs", before, after):
        return True
    rows = _at_worst(new.sheet, new.open_rows)
    return (
        not _judges_stops(new)
        and _covers_pickless(given, new.sheet.n, new.pickless_rows)
        and _holds(given, "wrong_runs", old.sheet + Counts(old.open_rows) if old.sheet.n else before, rows)
    )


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


def _success(given: VerdictInput) -> Iterator[Finding]:
    old, new = given.runs
    lacking = _lacking_outcomes(old, new)
    if harm := list(_harm(given, "success", old.tasks, new.tasks + Counts(lacking), "did not do their task")):
        yield from harm
    elif lacking and rise(old.tasks, _at_worst(new.tasks, lacking)) > given.rules.tolerance_of("success"):
        yield withheld(
            "success",
            f"the share of runs with no `routed_ok` rose {_from_to(_unreported(old), _unreported(new))}, and"
            " those may have failed. Send it for every run.",
        )


def _wrong_runs(given: VerdictInput) -> Iterator[Finding]:
    """The open rows of a sheet are taken at their best for the candidate."""
    old, new = given.runs
    tests = [(old.stops, new.stops, "stopped too soon")]
    if given.basis != "whole" and (old.stated or new.stated or max([1, *old.lengths, *new.lengths]) > 1):
        before, after = _at_worst(old.gold, old.unanswered), new.gold + Counts(new.unanswered)
        if _judges_stops(old) or not _judges_stops(new):
            tests.append((before, after, "had a wrong step"))
    if not (_judges_stops(old) and _judges_stops(new)):
        # A sheet is a sample of its own. Among the runs with gold on every pick, it would be lost.
        if (judged := _judged(old)).n:
            tests.append(
                (_at_worst(judged, old.open_rows), _judged(new) + Counts(new.open_rows), "went wrong")
            )
        else:
            yield from _against_picks(given, old.gold, _judged(new) + Counts(new.open_rows))
    for before, after, what in tests:
        yield from _harm(given, "wrong_runs", before, after, what, _TESTS_OF_WRONG_RUNS)


def _against_picks(given: VerdictInput, before: Counts, after: Counts) -> Iterator[Finding]:
    """The baseline's gold cannot show its own early stops, so a rise proves nothing."""
    if _is_suspect(given, "wrong_runs", before, after):
        yield withheld(
            "wrong_runs",
            f"{percent(after.rate or 0.0)} of the runs went wrong, and the baseline has gold only on its"
            " picks. Label a sheet of its runs too, from `pickwatch sample --runs`.",
        )


def _judges_stops(runs: Runs) -> bool:
    return runs.stated >= _MOST_STATED * runs.gold.n > 0


def _judged(runs: Runs) -> Counts:
    """A fair sample of labels on the runs themselves."""
    return runs.gold if _judges_stops(runs) else runs.sheet


def _tasks_hold(given: VerdictInput) -> bool:
    old, new = given.runs
    if _is_partly_labelled(new):
        return False
    if _reports_most(old):
        return _holds(given, "success", old.tasks, _at_worst(new.tasks, _lacking_outcomes(old, new)))
    # Among few outcomes a late one is not missed. If all say the same, no other kind may be sent.
    before, after = old.settled_tasks, new.settled_tasks
    return 0 < before.wrong < before.n and _holds(given, "success", before, after)


def _is_partly_labelled(runs: Runs) -> bool:
    """A sub-agent that did well says nothing of what the run left undone."""
    return runs.of_part > (1 - _MOST_STATED) * max(runs.tasks.n, runs.stated)


def _lacking_outcomes(old: Runs, new: Runs) -> int:
    """How many more it would have at the baseline's rate. Failures are often told late or never."""
    before, after = _unreported(old), _unreported(new)
    is_short = _reports_most(old) and rates_differ(before, after)
    return max(round(rise(before, after) * after.n), 0) if is_short else 0


def _reports_most(runs: Runs) -> bool:
    return 2 * runs.tasks.n > runs.due


def _unreported(runs: Runs) -> Counts:
    return Counts(runs.due, max(runs.due - runs.tasks.n, 0))


def _covers_pickless(given: VerdictInput, labels: int, on_pickless: int) -> bool:
    """Whether runs with no pick have their share of some labels, if there are more such runs than before."""
    old, new = given.runs
    due = (new.pickless.rate or 0.0) * labels
    return on_pickless >= NEARLY_ALL * due or not _has_risen(given, "steps", old.pickless, new.pickless)


def _at_worst(known: Counts, unknown: int) -> Counts:
    return known + Counts(unknown, unknown)


def _is_suspect(
    given: VerdictInput, guard: RunGuard, before: Counts, after: Counts, least: float = _SUSPECT
) -> bool:
    return rise(before, after) > given.rules.tolerance_of(guard) and surprise(before, after) >= least


def _harm(
    given: VerdictInput,
    guard: Literal["success", "failed_runs", "wrong_runs"],
    before: Counts,
    after: Counts,
    what: str,
    tests: int = 1,
) -> Iterator[Finding]:
    # Where nearly every run tells, the doubt costs no label and soon passes, so less of it is enough.
    is_free = guard != "wrong_runs" and 2 * after.n > given.runs[1].n
    if not _is_suspect(given, guard, before, after, _HINT if is_free else _SUSPECT):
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
    if not (before.n and after.n):
        return False
    rules = given.rules
    result = compare_unpaired(
        before, after, delta=rules.tolerance_of(guard), alpha=rules.alpha, mode=given.mode
    )
    return result.verdict is ALLOW


def _has_risen(given: VerdictInput, guard: RunGuard, before: Counts, after: Counts) -> bool:
    return rise(before, after) > given.rules.tolerance_of(guard) and rates_differ(before, after)


def _at_least(runs: Mapping[int, int], least: int, n: int) -> Counts:
    return Counts(n, min(sum(count for size, count in runs.items() if size >= least), n))


def _at_most(runs: Runs, length: int) -> Counts:
    return Counts(runs.n, runs.n - _at_least(runs.lengths, length + 1, runs.n).wrong)


def _from_to(before: Counts, after: Counts) -> str:
    return f"from {percent(before.rate or 0.0)} to {percent(after.rate or 0.0)}"
