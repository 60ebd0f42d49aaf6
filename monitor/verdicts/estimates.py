"""The intervals that the checks read."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from pickwatch.estimators.counts import Counts, Interval, Pairs
from pickwatch.estimators.forgetting import forced_check, forced_check_paired
from pickwatch.estimators.sequential.disagreements import Bracket, bracket, compare_first_parts
from pickwatch.estimators.sequential.gate import compare_unpaired
from pickwatch.estimators.sequential.judge import (
    Sample,
    compare_each_judged,
    compare_judged,
    gold_looks_random,
    judged_intervals,
)
from pickwatch.estimators.sequential.targets import regressed_targets, regressed_targets_paired
from pickwatch.estimators.verdict import Comparison
from pickwatch.monitor.config import Objection
from pickwatch.monitor.verdicts.evidence import NO_JUDGE, Arm, FirstPart, Pairing, Subset, VerdictInput

Fill = Literal["worst", "best"] | None
_NONE = Counts()
# A check asks for these one at a time, which is slow, and mostly asks what it did at the last read.
_compare_unpaired, _compare_judged = lru_cache(4096)(compare_unpaired), lru_cache(4096)(compare_judged)


class Estimates(Struct, frozen=True, gc=False):
    rate: Interval | None
    change: Comparison | None  # None without a baseline
    forced: Comparison | None
    regressed: tuple[str, ...]
    method: str


def estimate_each(inputs: Sequence[VerdictInput]) -> list[Estimates]:
    """For inputs that share their rules and mode. Together, the intervals are far cheaper than one by one."""
    if not inputs:
        return []
    delta, alpha = inputs[0].rules.delta, inputs[0].rules.alpha
    own = [sample_of(given, given.own) for given in inputs]
    unpaired = {
        at: (sample_of(given, given.baseline), sample_of(given, given.candidate))
        for at, given in enumerate(inputs)
        if given.baseline is not None and given.pairing is None and given.mode == "anytime"
    }
    # Small tags often have the very same counts.
    pairs, singles = list(dict.fromkeys(unpaired.values())), list(dict.fromkeys(own))
    changes = dict(zip(pairs, compare_each_judged(pairs, delta=delta, alpha=alpha), strict=True))
    rates = dict(zip(singles, judged_intervals(singles, alpha=alpha), strict=True))
    return [
        Estimates(
            rates[own[at]],
            changes[unpaired[at]] if at in unpaired else compare(given),
            forced_of(given, alpha),
            regressed_of(given, alpha),
            _method(given, unpaired.get(at) or [own[at]]),
        )
        for at, given in enumerate(inputs)
    ]


def sample_of(given: VerdictInput, arm: Arm, more: Counts = _NONE) -> Sample:
    uses_judge = given.mode == "anytime" and gold_looks_random(arm.judged, alpha=given.rules.alpha)
    return arm.gold + more, arm.judged if uses_judge else NO_JUDGE


def gaps_of(given: VerdictInput, arm: Arm) -> dict[Objection, int]:
    """How much of each kind of evidence is missing, unless the user has said that it does not matter."""
    gaps: dict[Objection, int] = {
        "unlabelled": arm.missing,
        "names": sum(arm.set_aside.values()),
        "unmatched": arm.unmatched,
    }
    return {kind: 0 if given.rules.trusts(given.selector, kind) else n for kind, n in gaps.items()}


def lacking_labels(given: VerdictInput) -> tuple[int, int]:
    """The labels that may undo a rise: wrong ones that the baseline lacks, and right ones of the candidate.

    Each is what one tag lacks of nearly complete labels, beyond the share that the other does.
    """
    old, new = given.baseline, given.candidate
    if old is None or given.pairing is not None or given.rules.trusts(given.selector, "unlabelled"):
        return 0, 0

    def excess(arm: Arm, other: Arm) -> int:
        usual = (other.missing - other.unanswered) * arm.gold.n / max(other.gold.n, 1)
        return max(arm.missing - arm.unanswered - round(usual), 0)

    # A few that are missing by chance would hide any rise, so it takes a sign that the wrong ones are late.
    return 0 if old.gold.wrong else excess(old, new), excess(new, old)


def compare(given: VerdictInput, *, alpha: float | None = None, fill: Fill = None) -> Comparison | None:
    """The change in ε. `fill` takes what is missing at its worst for the candidate, or at its best."""
    if given.baseline is None:
        return None
    alpha, delta = alpha or given.rules.alpha, given.rules.delta
    if (pairing := given.pairing) is not None:
        # One look allows only one part.
        parts = (
            [pairing.sample or pairing.whole]
            if given.mode == "fixed"
            else [pairing.whole, *pairing.first_parts]
        )
        brackets = [_bracket(given, pairing, part, fill) for part in parts]
        return compare_first_parts(brackets, pairing.answered, delta=delta, alpha=alpha, mode=given.mode)
    old, new = _filled(given, given.baseline, fill)
    before, after = sample_of(given, given.baseline, old), sample_of(given, given.candidate, new)
    if given.mode == "fixed":
        return compare_subset(given, Subset(before[0], after[0]), alpha)
    return _compare_judged(*before, *after, delta=delta, alpha=alpha)


def compare_subset(given: VerdictInput, gold: Subset, alpha: float | None = None) -> Comparison:
    rules = given.rules
    return _compare_unpaired(
        gold.before, gold.after, delta=rules.delta, alpha=alpha or rules.alpha, mode=given.mode
    )


def shows_rise(comparison: Comparison) -> bool:
    return comparison.change is not None and comparison.change.lo > 0


def forced_of(given: VerdictInput, alpha: float) -> Comparison | None:
    tolerance = given.rules.forced_tol
    if given.pairing is not None and given.pairing.probes.n:
        return forced_check_paired(given.pairing.probes, tolerance=tolerance, alpha=alpha, mode=given.mode)
    return forced_check(*given.probes, tolerance=tolerance, alpha=alpha, mode=given.mode)


def regressed_of(given: VerdictInput, alpha: float) -> tuple[str, ...]:
    if given.pairing is not None:
        return tuple(regressed_targets_paired(given.pairing.targets, alpha=alpha))
    if given.baseline is None:
        return ()
    return tuple(regressed_targets(given.baseline.targets, given.candidate.targets, alpha=alpha))


def _bracket(given: VerdictInput, pairing: Pairing, part: FirstPart, fill: Fill) -> Bracket:
    """Open disagreements always count against the verdict, and `fill` adds what else is missing."""
    assert given.baseline is not None
    best, worst = bracket(part.pairs, part.unanswered)
    if fill == "best":
        asked = sum(arm.unanswered for arm in given.arms) * part.relies_on_sample
        return best + Pairs(asked, 0, asked), worst + Pairs(asked, 0, asked)
    if fill is None:
        return best, worst
    old, new = (gaps_of(given, arm) for arm in given.arms[::-1])
    skipped, all_skipped = part.skipped, pairing.whole.skipped
    if given.rules.trusts(given.selector, "skipped"):
        skipped = all_skipped = _NONE
    broken = skipped.n + max(new["unmatched"] - all_skipped.n, 0)  # a query that shows no pick is both
    broken += new["names"] + max(old["unlabelled"], new["unlabelled"]) * part.relies_on_sample
    excused = _filled(given, given.baseline, fill)[0].wrong * (skipped == all_skipped)
    more = Pairs(broken + excused, broken - skipped.wrong, excused)
    return best + more, worst + more


def _filled(given: VerdictInput, baseline: Arm, fill: Fill) -> tuple[Counts, Counts]:
    """What is added to the baseline's gold labels, and to the candidate's."""
    if fill == "best":
        wrong, right = lacking_labels(given)
        wrong += baseline.unanswered
        return Counts(wrong, wrong), Counts(right + given.candidate.unanswered)
    if fill is None:
        return _NONE, _NONE
    old, missing = gaps_of(given, baseline), sum(gaps_of(given, given.candidate).values())
    # A run that shows no pick is wrong in either version, but excuses only the same fault in the candidate.
    excused = min(
        old["unmatched"],
        math.ceil(given.candidate.unmatched * baseline.gold.n / max(given.candidate.gold.n, 1)),
    )
    return Counts(old["unlabelled"] + old["names"] + excused, excused), Counts(missing, missing)


def _method(given: VerdictInput, samples: Sequence[Sample]) -> str:
    if given.pairing is not None:
        return "paired"
    return "judge-assisted" if any(judged.gold.n for _, judged in samples) else "unpaired"
