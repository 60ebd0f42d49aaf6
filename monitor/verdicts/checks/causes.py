"""Who is hurt, and what changed?"""

from collections.abc import Iterator

from pickwatch.estimators.sequential.targets import regressed_targets, regressed_targets_paired
from pickwatch.monitor.traces.facts import AGENT
from pickwatch.monitor.verdicts.checks import BLOCK, Finding, block_alpha, withheld
from pickwatch.monitor.verdicts.checks.targets import large_rises_between
from pickwatch.monitor.verdicts.estimates import Estimates
from pickwatch.monitor.verdicts.evidence import LARGE_RISE, ToolChange, VerdictInput
from pickwatch.monitor.verdicts.wording import moment, percent, points

AGENT_SLICE = f"{AGENT}="
_SHOWN = 3
_NOTABLE = 0.1  # of a rise
_VERBS = {"added": "is new", "removed": "is gone", "reworded": "was reworded"}


def regressed_slices(given: VerdictInput, alpha: float) -> list[str]:
    """The surest first. Agents are among them, and one α pays for all."""
    if given.baseline is None or not (given.candidate.slices or (given.pairing and given.pairing.slices)):
        return []
    if given.pairing is not None:
        found = regressed_targets_paired(given.pairing.slices, alpha=alpha)
    else:
        found = regressed_targets(given.baseline.slices, given.candidate.slices, alpha=alpha)
    known = {*given.candidate.slices, *(given.pairing.slices if given.pairing else ())}
    has_agents = sum(name.startswith(AGENT_SLICE) for name in known) > 1
    return [name for name in found if has_agents or not name.startswith(AGENT_SLICE)]


def worse_slices(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    if not (worse := regressed_slices(given, given.rules.alpha)):
        return
    for name in regressed_slices(given, block_alpha(given, "slices")):
        before, after = _rates(given, name) or (0.0, 0.0)
        if after - before >= LARGE_RISE:
            why = f"The rate of wrong picks rose by {points(LARGE_RISE)} or more for {_named(name)}."
            yield Finding(BLOCK, why, kind="slices")
    for name in worse[:_SHOWN]:
        rates = _rates(given, name)
        figure = ", from {} to {}".format(*map(percent, rates)) if rates else ""
        yield Finding(None, f"Worse for {_named(name)}{figure}.")


def suspect_slices(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    if given.baseline is None or (given.pairing is not None and given.pairing.sample is None):
        return
    rises = large_rises_between(given.baseline.slices, given.candidate.slices)
    if suspects := [name for name, is_suspect in rises.items() if is_suspect]:
        yield withheld(
            "slices", f"it may have got much worse for {_named(suspects[0])}. More labels will tell."
        )


def changed_tools(given: VerdictInput, found: Estimates) -> Iterator[Finding]:
    """Only beside something to explain. The status lists every change."""
    change = found.change.change if found.change else None
    has_risen = bool(found.regressed or (change and change.lo > 0))
    told = [
        each
        for each in given.tool_changes
        if (given.drift and each.since is not None) or (has_risen and (each.share_of_rise or 0) >= _NOTABLE)
    ]
    for each in told[:_SHOWN]:
        yield Finding(None, sentence_on(each))


def sentence_on(change: ToolChange) -> str:
    parts = [f"`{change.tool}` {_VERBS[change.change]}"]
    if change.since is not None:
        parts[0] += f" as of about {moment(change.since)}"
    if change.took:
        others = f" and {rest:,} more from other tools" if (rest := change.took - change.took_most) else ""
        parts.append(f"took {change.took_most:,} of `{change.took_from}`'s queries{others}")
    if change.lost:
        parts.append(f"lost {change.lost:,} of its own")
    share = f" That is {change.share_of_rise:.0%} of the rise." if change.share_of_rise else ""
    return f"{', and '.join(parts)}.{share}"


def _rates(given: VerdictInput, name: str) -> tuple[float, float] | None:
    """Answers to disagreements do not measure ε."""
    if given.baseline is None or (given.pairing is not None and given.pairing.sample is None):
        return None
    before, after = (arm.slices.get(name) for arm in (given.baseline, given.candidate))
    return (before.wrong / before.n, after.wrong / after.n) if before and after else None


def _named(name: str) -> str:
    return f"the agent {name.removeprefix(AGENT_SLICE)}" if name.startswith(AGENT_SLICE) else name
