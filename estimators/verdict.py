"""From an interval to a verdict, by one rule for every test, and the labels that a verdict still needs."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Literal

from pickwatch.estimators.counts import Counts, Interval, Pairs, Verdict
from pickwatch.estimators.fixed_sample.intervals import z_score

Mode = Literal["anytime", "fixed"]

# What averaging over bets costs at a typical verdict, in log wealth.
_MIXTURE_COST = 1.0
# With nothing labelled yet, plan for a rate that is common among selectors.
_PLANNING_RATE = 0.05
# An estimate on the very edge would need labels without end, so plan for one at least this far from it.
_LEAST_GAP = 1e-4
# A verdict that is overdue is still not likely to come with the very next label.
_LEAST_GROWTH = 0.05


@dataclass(frozen=True, slots=True)
class Comparison:
    """A verdict and the interval that it was read from.

    `labels_needed` comes with NEED MORE DATA: about how many more gold labels each window needs if the rates
    stay as they are. It is a planning figure, with no guarantee.
    """

    verdict: Verdict
    change: Interval | None
    labels_needed: int | None


@dataclass(frozen=True, slots=True)
class Spread:
    """The size of a sample, and the variance of one of its labels."""

    n: int
    variance: float


def decide(
    change: Interval | None,
    spreads: list[Spread],
    *,
    allow_below: float,
    block_above: float,
    alpha: float,
    mode: Mode = "anytime",
) -> Comparison:
    """The verdict on a change that was measured on samples with these spreads, the candidate's last."""
    if change is not None and change.hi < allow_below:
        return Comparison(Verdict.ALLOW, change, None)
    if change is not None and change.lo > block_above:
        return Comparison(Verdict.BLOCK, change, None)
    gap = max(allow_below - change.estimate, change.estimate - block_above) if change else allow_below
    needed = _labels_needed(spreads, max(gap, _LEAST_GAP), alpha, mode)
    return Comparison(Verdict.NEED_MORE_DATA, change, needed)


def _labels_needed(spreads: list[Spread], gap: float, alpha: float, mode: Mode) -> int:
    z_squared = 2 * (math.log(2 / alpha) + _MIXTURE_COST) if mode == "anytime" else z_score(alpha) ** 2
    # Ruling out a rate of `gap` takes labels even when no error is seen.
    least_variance = gap / 2 if mode == "anytime" else gap

    def is_enough(more: int) -> bool:
        noise = 0.0
        for each in spreads:
            noise += each.variance / (each.n + more)
        return gap**2 >= z_squared * (noise + least_variance / (spreads[-1].n + more))

    least = int(_LEAST_GROWTH * min(each.n for each in spreads)) + 1
    from_nothing = z_squared * (sum(each.variance for each in spreads) + least_variance) / gap**2
    return bisect_left(range(int(from_nothing) + 2), True, lo=least, key=is_enough)


def window_spreads(*windows: Counts) -> list[Spread]:
    pooled = sum(windows, Counts())
    usual = (pooled.wrong + _PLANNING_RATE) / (pooled.n + 1)
    rates = [(window.wrong + usual) / (window.n + 1) for window in windows]
    return [Spread(window.n, rate * (1 - rate)) for window, rate in zip(windows, rates, strict=True)]


def pair_spreads(pairs: Pairs) -> list[Spread]:
    flips = (pairs.broken + pairs.fixed + _PLANNING_RATE) / (pairs.n + 1)
    return [Spread(pairs.n, flips - ((pairs.broken - pairs.fixed) / (pairs.n + 1)) ** 2)]
