"""Mixtures of fixed bets against a mean: the one tool behind every confidence sequence here.

A bet with slope s pays (1 + s·x) / (1 + s·m) on each outcome x. That is fair if x has mean m, so by Ville's
inequality an average of such bets ever reaches 1/a with probability at most a. Two facts do the rest:

- the wealth depends on counts alone, not on their order;
- its logarithm is convex in m, so a tangent can only understate it. Each bound is read off a tangent, and is
  therefore safe however far the search for it has converged.

After k errors in n labels the wealth is M(m) = Σ_j w_j (1 + s_j)^k / (1 + s_j·m)^n, a nonnegative martingale
at the true m. With every s_j < 0 it rises with m, and the upper bound is where it reaches the threshold
T = 1/(0.495 α). With every s_j > 0 it gives the lower bound.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pickwatch.estimators.counts import Counts, Interval, check_alpha

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

# The bets on a rate: shifts of its log-odds, ten to a doubling, from what a billion labels can resolve to
# what a handful can.
TILTS: Floats = 2.0 ** (np.arange(-140, 31) / 10)

# The share of α kept back for each window's false alarm in `gold_looks_random`, which switches the test.
RESERVED_SHARE = 1 / 400
_NEWTON_STEPS = 4
# Arrays of about this many bets are worth a call to numpy, and still fit the processor's cache.
_BETS_AT_ONCE = 24_000


def log_threshold(alpha: float) -> float:
    """The log wealth at which one side of an interval rejects a mean."""
    check_alpha(alpha)
    return -math.log(alpha * (1 / 2 - 2 * RESERVED_SHARE))


@dataclass(frozen=True, slots=True)
class Bets:
    """Bets along the last axis, whose log wealth at mean m is `banked − n·log(1 + slope·m) − linear·m`."""

    banked: Floats
    n: Floats
    slope: Floats
    linear: Floats

    def plus(self, log_factor: Floats) -> "Bets":
        return Bets(self.banked + log_factor, self.n, self.slope, self.linear)

    def at(self, mean: Floats | float) -> tuple[Floats, Floats]:
        """Each bet's log wealth, and its derivative in the mean."""
        stake = self.slope * mean
        wealth = self.banked - self.n * np.log1p(stake) - self.linear * mean
        return wealth, -self.n * self.slope / (1 + stake) - self.linear


def tilted(n: Floats, wrong: Floats, tilts: Floats) -> Bets:
    """Bets that a rate is above the mean under test, or with negative tilts below it."""
    return Bets(wrong * tilts, n, np.expm1(tilts), np.zeros(1))


class Books:
    """All the bets on the rates of several windows, none of them empty. These are on gold labels alone."""

    style_weights: tuple[float, ...] = (1.0,)

    def __init__(self, windows: Sequence[Counts]) -> None:
        self.n, self.wrong = np.array([(each.n, each.wrong) for each in windows], float).reshape(-1, 2).T
        self.estimates: list[float] = (self.wrong / self.n).tolist()

    def bets(self, windows: Indices, tilts: Indices, direction: int) -> Bets:
        """A row for each of `windows`, with every style at its row of TILTS, upward (+1) or downward (−1)."""
        return tilted(self.n[windows, None], self.wrong[windows, None], (direction * TILTS).take(tilts))

    def log_weights(self, tilt_weights: Floats) -> Floats:
        """The weights of the bets in a row, for tilts with these weights."""
        return log_weights(np.outer(tilt_weights, self.style_weights).ravel())


def stretches(rows: int, bets_in_each: int) -> Iterator[slice]:
    """The rows to work on at one time."""
    step = _BETS_AT_ONCE // bets_in_each
    return (slice(start, start + step) for start in range(0, rows, step))


def mix(log_wealth: Floats) -> tuple[Floats, Floats]:
    """The log of the total wealth along the last axis, and each bet's share of it."""
    top = log_wealth.max(axis=-1, keepdims=True)
    # The floor keeps exp away from subnormal numbers, which are a hundred times slower.
    shares = np.exp(np.maximum(log_wealth - top, -200.0))
    total = shares.sum(axis=-1, keepdims=True)
    return top + np.log(total), shares / total


def log_weights(weights: Floats) -> Floats:
    return np.log(weights) - math.log(weights.sum())


@dataclass(frozen=True, slots=True)
class Tangent:
    """A tangent to the mixture's log wealth, and the mean at which it meets the threshold."""

    at: Floats
    root: Floats
    gradient: Floats
    shares: Floats


def crossing(bets: Bets, threshold: float, *, start: float, end: float) -> Tangent:
    """Where the wealth, which rises from `start` to `end`, reaches the threshold: at `root` or before it."""
    low, high = sorted((start, end))
    # Start where the first bet would get there alone, ignoring its linear term, which has no closed form.
    exponent = np.clip((bets.banked - threshold) / np.maximum(bets.n, 1e-9), -50, 50)
    alone = np.where(bets.linear == 0, np.expm1(exponent) / bets.slope, end)
    root = alone.min(axis=-1, keepdims=True) if start < end else alone.max(axis=-1, keepdims=True)
    for _ in range(_NEWTON_STEPS):
        mean = np.clip(root, low, high)
        wealth, derivative = bets.at(mean)
        total, shares = mix(wealth)
        gradient = (shares * derivative).sum(axis=-1, keepdims=True)
        root = mean + (threshold - total) / gradient
    return Tangent(mean, root, gradient, shares)


def bounds(bets: Bets, alpha: float, *, start: float, end: float) -> list[float]:
    """For each row, the mean beyond which, on the way from `start` to `end`, its bets reject every other."""
    roots = crossing(bets, log_threshold(alpha), start=start, end=end).root
    return [sorted((start, root, end))[1] for root in roots[:, 0].tolist()]


def interval_around(estimate: float, lo: float, hi: float) -> Interval:
    # Bounds cross only when a judge contradicts the gold labels; the span between them claims the least.
    lo, hi = sorted((lo, hi))
    return Interval(min(max(estimate, lo), hi), lo, hi)
