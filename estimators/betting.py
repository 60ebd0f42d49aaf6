"""Mixtures of fixed bets against a mean: the one tool behind every confidence sequence here.

A bet with slope s pays (1 + s·x) / (1 + s·m) on each outcome x. That is fair if x has mean m, so by Ville's
inequality an average of such bets ever reaches 1/a with probability at most a. Two facts do the rest:

- the wealth depends on counts alone, not on their order;
- its logarithm is convex in m, so a tangent can only understate it. Each bound is read off a tangent, and is
  therefore safe however far the search for it has converged.
"""

import math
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

    def pick(self, tilts: Indices) -> "Bets":
        """From a row for each tilt and a column for each style, every style of the given tilts in one row."""
        columns = (self.banked, self.n, self.slope, self.linear)
        return Bets(*(column.take(tilts, axis=0).reshape(*tilts.shape[:-1], -1) for column in columns))

    def plus(self, log_factor: Floats) -> "Bets":
        return Bets(self.banked + log_factor, self.n, self.slope, self.linear)

    def at(self, mean: Floats | float) -> tuple[Floats, Floats]:
        """Each bet's log wealth, and its derivative in the mean."""
        stake = self.slope * mean
        wealth = self.banked - self.n * np.log1p(stake) - self.linear * mean
        return wealth, -self.n * self.slope / (1 + stake) - self.linear


def tilted(counts: Counts, direction: int) -> Bets:
    """A row for each of TILTS, betting that the rate is above (+1) or below (−1) the mean under test."""
    tilt = direction * TILTS[:, None]
    return Bets(counts.wrong * tilt, np.full_like(tilt, counts.n), np.expm1(tilt), np.zeros_like(tilt))


@dataclass(frozen=True, slots=True)
class Book:
    """All the bets on one window's rate: a row for each tilt, and a column for each style of betting."""

    estimate: float
    counts: Counts
    up: Bets
    down: Bets
    style_weights: tuple[float, ...] = (1.0,)

    def log_weights(self, tilt_weights: Floats) -> Floats:
        """The weights of the bets that `Bets.pick` gives for tilts with these weights."""
        return log_weights(np.outer(tilt_weights, self.style_weights).ravel())


def gold_book(counts: Counts) -> Book | None:
    return Book(counts.wrong / counts.n, counts, tilted(counts, +1), tilted(counts, -1)) if counts.n else None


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


def bound(bets: Bets, alpha: float, *, start: float, end: float) -> float:
    """The mean beyond which, on the way from `start` to `end`, the weighted bets reject every other."""
    root = crossing(bets, log_threshold(alpha), start=start, end=end).root
    return float(sorted((start, root.item(), end))[1])


def interval_around(estimate: float, lo: float, hi: float) -> Interval:
    # Bounds cross only when a judge contradicts the gold labels; the span between them claims the least.
    lo, hi = sorted((lo, hi))
    return Interval(min(max(estimate, lo), hi), lo, hi)
