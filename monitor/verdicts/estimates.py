"""The intervals that the checks read."""

from collections.abc import Sequence

from msgspec import Struct

from pickwatch.estimators.counts import Counts, Interval, Pairs
from pickwatch.estimators.forgetting import forced_check, forced_check_paired
from pickwatch.estimators.sequential.gate import compare_paired, compare_unpaired
from pickwatch.estimators.sequential.judge import (
    Sample,
    compare_each_judged,
    gold_looks_random,
    judged_intervals,
)
from pickwatch.estimators.sequential.targets import regressed_targets, regressed_targets_paired
from pickwatch.estimators.verdict import Comparison
from pickwatch.monitor.verdicts.evidence import NO_JUDGE, Arm, VerdictInput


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
    own = [sample_of(given, given.candidate) for given in inputs]
    unpaired = {
        at: (sample_of(given, given.baseline), own[at])
        for at, given in enumerate(inputs)
        if given.baseline is not None and given.pairing is None and given.mode == "anytime"
    }
    changes = dict(
        zip(unpaired, compare_each_judged([*unpaired.values()], delta=delta, alpha=alpha), strict=True)
    )
    return [
        Estimates(
            rate,
            changes.get(at) or compare(given),
            _forced(given),
            _regressed(given),
            _method(given, unpaired.get(at) or [own[at]]),
        )
        for at, (given, rate) in enumerate(zip(inputs, judged_intervals(own, alpha=alpha), strict=True))
    ]


def sample_of(given: VerdictInput, arm: Arm, more_wrong: int = 0) -> Sample:
    uses_judge = given.mode == "anytime" and gold_looks_random(arm.judged, alpha=given.rules.alpha)
    return arm.gold + Counts(more_wrong, more_wrong), arm.judged if uses_judge else NO_JUDGE


def compare(given: VerdictInput, *, worst_case: bool = False) -> Comparison | None:
    """The change in ε. In the worst case, runs that show no pick and queries that were left out are wrong."""
    if given.baseline is None:
        return None
    delta, alpha, mode = given.rules.delta, given.rules.alpha, given.mode
    missing, excused = (given.candidate.unmatched, given.baseline.unmatched) if worst_case else (0, 0)
    if given.pairing is not None:
        skipped = given.pairing.skipped if worst_case else Counts()
        missing = max(missing, skipped.n)  # a query that shows no pick is both
        pairs = given.pairing.gold + Pairs(missing + excused, missing - skipped.wrong, excused)
        return compare_paired(pairs, delta=delta, alpha=alpha, mode=mode)
    before, after = sample_of(given, given.baseline, excused), sample_of(given, given.candidate, missing)
    if mode == "fixed":
        return compare_unpaired(before[0], after[0], delta=delta, alpha=alpha, mode=mode)
    return compare_each_judged([(before, after)], delta=delta, alpha=alpha)[0]


def _forced(given: VerdictInput) -> Comparison | None:
    tolerance, alpha = given.rules.forced_tol, given.rules.alpha
    if given.pairing is not None and given.pairing.probes.n:
        return forced_check_paired(given.pairing.probes, tolerance=tolerance, alpha=alpha, mode=given.mode)
    return forced_check(*given.probes, tolerance=tolerance, alpha=alpha, mode=given.mode)


def _regressed(given: VerdictInput) -> tuple[str, ...]:
    if given.pairing is not None:
        return tuple(regressed_targets_paired(given.pairing.targets, alpha=given.rules.alpha))
    if given.baseline is None:
        return ()
    return tuple(regressed_targets(given.baseline.targets, given.candidate.targets, alpha=given.rules.alpha))


def _method(given: VerdictInput, samples: Sequence[Sample]) -> str:
    if given.pairing is not None:
        return "paired"
    return "judge-assisted" if any(judged.gold.n for _, judged in samples) else "unpaired"
