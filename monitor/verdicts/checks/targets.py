"""Did any one target get worse, or any one tool lose its picks?"""

import math
from collections.abc import Iterator, Mapping

from pickwatch.estimators.counts import Counts, rise
from pickwatch.estimators.fixed_sample.homogeneity import surprise
from pickwatch.events.names import is_spelling_of
from pickwatch.monitor.verdicts.checks import BLOCK, Finding, block_alpha, withheld
from pickwatch.monitor.verdicts.checks.runs import runs_hold
from pickwatch.monitor.verdicts.estimates import (
    Estimates,
    regressed_of,
)
from pickwatch.monitor.verdicts.evidence import LARGE_RISE, Arm, VerdictInput
from pickwatch.monitor.verdicts.wording import (
    names,
    percent,
    points,
)

_SUSPECT = 5.0  # a surprise that one target in a thousand reaches by chance
_SUSPECT_FLIPS = 5
_CLEARED_AT = 0.05


def worse_targets(given: VerdictInput, found: Estimates) -> Iterator[Finding]:
    rises = _large_rises(given)
    shown = regressed_of(given, block_alpha(given, "targets")) if found.regressed else ()
    if found.regressed and given.rules.block_regressed_targets:
        yield Finding(BLOCK, "A target that gets worse is set to block.")
    elif large := [name for name in shown if name in rises]:
        yield Finding(
            BLOCK,
            f"The rate of wrong picks rose by {points(LARGE_RISE)} or more for {names(large)}.",
            kind="targets",
        )
    elif suspects := [name for name, is_suspect in rises.items() if is_suspect]:
        yield withheld("targets", f"{names(suspects)} may have got much worse. More labels will tell.")
    if found.regressed:
        yield Finding(None, f"Worse on {names(found.regressed)}.")


def lost_picks(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    if (baseline := given.baseline) is None:
        return
    lost = given.lost_picks
    if (pairing := given.pairing) is not None:
        lost = {name: lost[name] for name in pairing.at_risk if name in lost and pairing.sample}
    open_ = [name for name in lost if not _is_cleared(name, lost[name], baseline, given.candidate)]
    if open_ and runs_hold(given):  # then only a tool that few runs need could be broken unseen
        open_ = [name for name in open_ if given.lost_per_run[name] < 2 * given.rules.delta]
    if open_:
        yield withheld(
            "lost_picks",
            f"{names(open_)} lost {percent(lost[open_[0]])} of its picks, and the labels do not yet show"
            " that it still gets the queries that need it. Label more decisions of both versions, with their"
            " targets.",
        )


def _large_rises(given: VerdictInput) -> dict[str, bool]:
    """The targets that look much worse, and whether that is more than chance is likely to give."""
    if given.pairing is not None:
        net = {name: (pairs.broken - pairs.fixed, pairs) for name, pairs in given.pairing.targets.items()}
        return {
            name: flips**2 >= _SUSPECT_FLIPS * (pairs.broken + pairs.fixed)
            for name, (flips, pairs) in net.items()
            if flips >= LARGE_RISE * pairs.n
        }
    return large_rises_between(given.baseline.targets if given.baseline else {}, given.candidate.targets)


def large_rises_between(before: Mapping[str, Counts], after: Mapping[str, Counts]) -> dict[str, bool]:
    return {
        name: surprise(old, new) >= _SUSPECT
        for name, new in after.items()
        if (old := before.get(name)) and rise(old, new) >= LARGE_RISE
    }


def _is_cleared(tool: str, lost: float, before: Arm, after: Arm) -> bool:
    """Whether the candidate misses the tool too seldom for its lost picks to have been mistakes."""
    scale = after.gold.n / max(before.gold.n, 1)
    if_broken = scale * (_misses(tool, before) + lost * before.labelled_picks.get(tool, 0))
    seen = _misses(tool, after)
    # Chernoff's bound on a Poisson count that low.
    return seen < if_broken and seen - if_broken + seen * math.log(if_broken / max(seen, 1)) < math.log(
        _CLEARED_AT
    )


def _misses(tool: str, arm: Arm) -> int:
    """The wrong picks that may have needed the tool: by their target, or because they have none."""
    unnamed = max(arm.gold.wrong - sum(each.wrong for each in arm.targets.values()), 0)
    return unnamed + sum(
        each.wrong
        for target, each in arm.targets.items()
        if each.wrong and any(is_spelling_of(name, tool) for name in target.split(" | "))
    )
