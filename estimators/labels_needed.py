"""How many more labels a verdict takes, and the cheapest way to split them between two versions.

These are planning figures. They suppose that the rates stay as they are, and have no guarantee.
"""

import math
from typing import Literal, NamedTuple

from pickwatch.estimators.counts import Counts, Pairs
from pickwatch.estimators.fixed_sample.intervals import z_score

Mode = Literal["anytime", "fixed"]

# What averaging over bets costs, in log wealth. The stakes are tuned to allow a version that is just as good
# as its baseline, from windows of like size, and all else costs more.
_COST_TO_ALLOW, _COST_TO_BLOCK = 1.4, 2.3
_COST_OF_UNLIKE_SIZES, _COST_OF_A_SMALL_RISE = 1.7, 3.2
_MOST_UNLIKE = math.log(3)
# With nothing labelled yet, plan for a rate that is common among selectors.
_PLANNING_RATE = 0.05
# An estimate on the very edge would need labels without end, so plan for one at least this far from it.
_LEAST_GAP = 1e-4
# A verdict that is overdue is still not likely to come with the very next label.
_LEAST_GROWTH = 1.1


class Spread(NamedTuple):
    """The size of a sample, and the variance of one of its labels."""

    n: int
    variance: float


class Needed(NamedTuple):
    """More gold labels for the candidate, and for its baseline."""

    own: int
    baseline: int = 0


class Shortfall(NamedTuple):
    """How far samples are from a verdict. The candidate's spread is the last."""

    spreads: list[Spread]
    to_allow: float  # how far the estimate lies below the limit that allows
    to_block: float  # and above the one that blocks
    alpha: float
    mode: Mode

    def cheapest(self) -> Needed:
        needed = self.within(math.inf, math.inf)
        assert needed is not None
        return needed

    def within(self, most_own: float, most_baseline: float) -> Needed | None:
        """The fewest labels that give the nearer verdict. None if that takes more than can be had."""
        is_allow, is_anytime = self.to_allow >= self.to_block, self.mode == "anytime"
        gap, spreads = max(self.to_allow, self.to_block, _LEAST_GAP), list(self.spreads)
        # Ruling out that a rate is higher by `gap` takes labels even when no error is seen.
        higher = -1 if is_allow else 0
        spreads[higher] = Spread(spreads[higher].n, spreads[higher].variance + gap / (1 + is_anytime))
        noise = sum(each.variance / each.n if each.n else math.inf for each in spreads)

        def goal(cost: float) -> float:
            z_squared = 2 * (math.log(2 / self.alpha) + cost) if is_anytime else z_score(self.alpha) ** 2
            return min(gap**2 / z_squared, noise / _LEAST_GROWTH)

        cost = _COST_TO_ALLOW if is_allow else _COST_TO_BLOCK
        if (between := self.to_allow + self.to_block) > 0:
            from_middle = abs(self.to_block / between - 0.5)
            cost += _COST_OF_A_SMALL_RISE * max(1 - from_middle / (0.5 if is_allow else 1), 0)
        if len(spreads) == 1:
            own = _more(spreads[0], goal(cost))
            return Needed(int(own)) if own <= most_own else None
        old, new = spreads
        plan = _split(old, new, goal(cost), most_own, most_baseline)
        if plan is None or not is_allow:
            return plan
        unlike = abs(math.log((old.n + plan.baseline) / (new.n + plan.own))) / _MOST_UNLIKE
        return _split(old, new, goal(cost + _COST_OF_UNLIKE_SIZES * min(unlike, 1)), most_own, most_baseline)


def window_spreads(*windows: Counts) -> list[Spread]:
    usual = (sum(each.wrong for each in windows) + _PLANNING_RATE) / (sum(each.n for each in windows) + 1)
    rates = [(window.wrong + usual) / (window.n + 1) for window in windows]
    return [Spread(window.n, rate * (1 - rate)) for window, rate in zip(windows, rates, strict=True)]


def pair_spreads(pairs: Pairs) -> list[Spread]:
    flips = (pairs.broken + pairs.fixed + _PLANNING_RATE) / (pairs.n + 1)
    return [Spread(pairs.n, flips - ((pairs.broken - pairs.fixed) / (pairs.n + 1)) ** 2)]


def _split(old: Spread, new: Spread, goal: float, most_own: float, most_baseline: float) -> Needed | None:
    """Neyman's allocation: sizes in proportion to the deviations, as far as the labels at hand allow."""
    best = math.ceil((old.variance + math.sqrt(old.variance * new.variance)) / goal)
    if not (size := min(max(best, old.n), old.n + most_baseline)):
        return None
    own = min(_more(new, goal - old.variance / size), most_own)
    if not 0 < new.n + own < math.inf:
        return None
    baseline = _more(old, goal - new.variance / (new.n + own))
    return Needed(int(own), int(baseline)) if baseline <= most_baseline and baseline < math.inf else None


def _more(spread: Spread, goal: float) -> float:
    """The labels that bring the variance of a mean down to the goal."""
    return max(math.ceil(spread.variance / goal - 1e-6) - spread.n, 0) if goal > 0 else math.inf
