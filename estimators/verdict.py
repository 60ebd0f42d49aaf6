"""From an interval on the change in ε to a verdict, by one rule for every test."""

import math
from dataclasses import dataclass

from pickwatch.estimators.counts import Counts, Interval, Pairs, Verdict

# What averaging over bets costs at a typical verdict, in log wealth. It only enters `labels_needed`.
_MIXTURE_COST = 1.3
# With nothing labelled yet, plan for a rate that is common among selectors.
_PLANNING_RATE = 0.05
# An estimate on the very edge would need labels without end, so plan for one at least this far from it.
_LEAST_GAP = 1e-4


@dataclass(frozen=True, slots=True)
class Comparison:
    """A verdict and the interval that it was read from.

    `labels_needed` comes with NEED MORE DATA: about how many more labels the candidate needs, if the rates
    stay as they are and a baseline gains labels in proportion.
    """

    verdict: Verdict
    change: Interval | None
    labels_needed: int | None


def verdict_of(change: Interval | None, delta: float) -> Verdict:
    if change is None:
        return Verdict.NEED_MORE_DATA
    if change.hi < delta:
        return Verdict.ALLOW
    return Verdict.BLOCK if change.lo > 0 else Verdict.NEED_MORE_DATA


@dataclass(frozen=True, slots=True)
class Outlook:
    """The candidate's `n` labels, how far the estimate is from what must be ruled out, and n × variance."""

    n: int
    gap: float
    variance: float


def conclude(verdict: Verdict, change: Interval | None, outlook: Outlook, alpha: float) -> Comparison:
    if verdict is not Verdict.NEED_MORE_DATA:
        return Comparison(verdict, change, None)
    gap = max(outlook.gap, _LEAST_GAP)
    # Bernstein's bound, whose second term is what remains when no error has been seen.
    total = (math.log(2 / alpha) + _MIXTURE_COST) * (2 * outlook.variance + gap) / gap**2
    return Comparison(verdict, change, math.ceil(max(total - outlook.n, outlook.n / 20, 1)))


def decide(change: Interval | None, *, delta: float, alpha: float, n: int, variance: float) -> Comparison:
    estimate = change.estimate if change else 0.0
    outlook = Outlook(n, max(delta - estimate, estimate), variance)
    return conclude(verdict_of(change, delta), change, outlook, alpha)


def planning_variance(counts: Counts) -> float:
    rate = (counts.wrong + _PLANNING_RATE) / (counts.n + 1)
    return rate * (1 - rate)


def unpaired_variance(before: Counts, after: Counts) -> float:
    size_ratio = after.n / before.n if before.n and after.n else 1.0
    return planning_variance(after if after.n else before) + planning_variance(before) * size_ratio


def paired_variance(pairs: Pairs) -> float:
    flips = (pairs.broken + pairs.fixed + _PLANNING_RATE) / (pairs.n + 1)
    return flips - ((pairs.broken - pairs.fixed) / (pairs.n + 1)) ** 2
