"""A status's further figures, each in a few words. One that says nothing is left out."""

from collections.abc import Iterator

from pickwatch.estimators.counts import Verdict
from pickwatch.monitor.verdicts.evidence import Example
from pickwatch.monitor.verdicts.status import SeriesStatus, WorseTarget
from pickwatch.monitor.verdicts.wording import moment, names, percent

_ABOUT_SKILLS = {"change", "worse_targets"}
# What a field is called. It is a share, or a count.
_SHARES = {
    "routed_accuracy": "Tasks that succeed",
    "wrong_pick_accuracy": "Tasks that succeed after a wrong pick",
    "forced_accuracy": "Tasks that succeed with the right pick forced",
    "shortlist_recall": "Shortlists that hold the target",
    "judge_eps": "Wrong, by the judge",
    "judge_recall": "Wrong picks that the judge finds",
    "judge_false_block": "Right picks that the judge calls wrong",
}
_COUNTS = {
    "violations": "Decisions that broke an invariant",
    "deferred": "Decisions deferred",
    "held": "Labels held for the label wait",
    "unmatched": "Targets that met no pick",
}
_RUN_SHARES = {
    "wrong": "Runs with a wrong step",
    "wrong_stop": "Runs that stop at the wrong time",
    "failed": "Runs that end in an error",
    "tool_error": "Runs in which a tool fails",
    "pickless": "Runs with no pick",
    "repeating": "Runs that repeat a call",
    "looping": "Runs that loop",
    "other_length": "Runs whose length has changed",
    "other_ending": "Runs whose last step has changed",
}


def in_short(status: SeriesStatus) -> str:
    """The reason, cut down to fit a row of the table."""
    if worse := blame(status):
        return f"Worse on {names([each.target for each in worse])}"
    if "worse_slices" in status.blocked_by:
        return f"Worse for {names(hurt(status))}"
    if status.blocked_by or status.withheld:
        kinds = ", ".join(status.blocked_by or status.withheld).replace("_", " ")
        return f"Blocked by the check on {kinds}" if status.blocked_by else f"Withheld: {kinds}"
    if status.decision is not Verdict.NEED_MORE_DATA:
        return ""
    if status.held:
        return f"{status.held:,} labels are held"
    if status.unanswered:
        return f"{status.unanswered:,} disagreements are open"
    if not status.labelled and not status.pairs:
        return "No gold labels" if status.selections else "No picks"
    more = (status.labels_needed or 0) + (status.baseline_labels_needed or 0)
    return f"About {more:,} more labels in all" if more else ""


def blame(status: SeriesStatus) -> tuple[WorseTarget, ...]:
    """The skills that got worse, if they are the cause of a BLOCK and no mere bystanders."""
    return status.worse_targets if _ABOUT_SKILLS.intersection(status.blocked_by) else ()


def hurt(status: SeriesStatus) -> list[str]:
    return [*status.regressed_slices, *(f"the agent {name}" for name in status.regressed_agents)]


def examples_by_mistake(status: SeriesStatus) -> dict[tuple[str, str], list[Example]]:
    """By the target and the pick, with those of the skills that got worse first."""
    thefts = {(each.target, each.lost_to) for each in status.worse_targets}
    found: dict[tuple[str, str], list[Example]] = {}
    for each in sorted(status.examples, key=lambda each: (each.target, each.chosen) not in thefts):
        found.setdefault((each.target, each.chosen), []).append(each)
    return found


def facts_of(status: SeriesStatus) -> Iterator[tuple[str, str]]:
    if status.pairs:
        yield "Queries that the two disagree on", f"{status.disagreements:,} of {status.pairs:,}"
        yield "Disagreements with no answer", f"{status.unanswered:,}"
    if status.drift_eps is not None and status.drift_since is not None:
        yield f"ε since it drifted, at {moment(status.drift_since)}", percent(status.drift_eps)
    yield from ((name, f"{n:,}") for field, name in _COUNTS.items() if (n := getattr(status, field)))
    for field, name in _SHARES.items():
        if (share := getattr(status, field)) is not None:
            yield name, percent(share)
    if (runs := status.runs) is not None and runs.steps and runs.steps > 1:
        yield "Picks in a run, on average", f"{runs.steps:.2f}"
    for field, name in _RUN_SHARES.items():
        # Where a run is one pick, the share with a wrong step is ε again.
        if (share := getattr(runs, field, None)) and (field != "wrong" or (runs and runs.steps != 1)):
            yield name, percent(share)
    if status.deferred and status.pick_coverage is not None:
        yield "Picks that are accepted", percent(status.pick_coverage)
    if status.shortlist_size is not None:
        yield "Names on a shortlist, on average", f"{status.shortlist_size:.1f}"
    if status.feedback:
        yield "Feedback that says wrong", f"{status.feedback_wrong:,} of {status.feedback:,}"
    if status.diagnosis and (status.forced_accuracy is not None):
        yield "Diagnosis", status.diagnosis.capitalize()
