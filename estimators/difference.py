"""An upper bound on the difference of two rates, neither of which is known.

To rule out `high − low ≥ d`, we bet that `low` is above its value under test and `high` below, and the wealth
must reach the threshold at every such pair of values. Inside one of the bands of `low` the log wealth is
convex in both rates, so a tangent plane bounds a whole cell of values at once: none between two grid points
is taken on trust.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pickwatch.estimators.betting import (
    TILTS,
    Bets,
    Book,
    Floats,
    Indices,
    crossing,
    log_threshold,
    log_weights,
)
from pickwatch.estimators.counts import Counts
from pickwatch.estimators.stakes import BAND_EDGES, Table

# The first cells, in standard errors from the estimate of `low`: narrow near it, and ever wider further off.
_FIRST_EDGES = np.sinh(np.arange(-12, 12.1, 0.75))
_SUBDIVISIONS = np.linspace(0, 1, 9)
# Cells are split until their bounds are this close to being reached, in standard errors. Any bound is safe.
_SLACK = 0.005
_MAX_ROUNDS = 8

# At given values of `low`: the bets as they vary with `high`, and each one's derivative in `low` at a `high`.
Section = tuple[Bets, Callable[[Floats], Floats]]


@dataclass(frozen=True, slots=True)
class Windows:
    """The error rates of two independent windows."""

    low: Book
    high: Book

    @property
    def low_counts(self) -> Counts:
        return self.low.counts

    def section(self, table: Table, band: Indices, low: Floats) -> Section:
        wealth, derivative = self.low.up.pick(table.low[band]).at(low)
        bets = self.high.down.pick(table.high[band]).plus(wealth + self.low.log_weights(table.weights))
        return bets, lambda high: derivative


@dataclass(frozen=True, slots=True)
class Flips:
    """The shares of `n` paired queries that flip one way and the other."""

    n: int
    low: int
    high: int

    @property
    def low_counts(self) -> Counts:
        return Counts(self.n, self.low)

    def section(self, table: Table, band: Indices, low: Floats) -> Section:
        # A flip pays e^tilt and any other query 1, divided by the mean of that: 1 + up·low + down·high.
        up_tilt, down_tilt = TILTS[table.low[band]], -TILTS[table.high[band]]
        up, down = np.expm1(up_tilt), np.expm1(down_tilt)
        banked = self.low * up_tilt + self.high * down_tilt - self.n * np.log1p(up * low)
        bets = Bets(
            banked + log_weights(table.weights), np.full_like(up, self.n), down / (1 + up * low), 0 * up
        )
        return bets, lambda high: -self.n * up / (1 + up * low + down * high)


def highest_difference(rates: Windows | Flips, table: Table, alpha: float) -> float:
    """The most that `high − low` can be."""
    threshold = log_threshold(alpha)
    counts = rates.low_counts
    centre = (counts.wrong + 0.5) / (counts.n + 1)
    error = math.sqrt(centre * (1 - centre) / (counts.n + 1))
    edges = np.union1d(BAND_EDGES, np.clip(centre + error * _FIRST_EDGES, 0, 1))
    left, right = edges[:-1, None], edges[1:, None]
    settled = reached = -1.0
    for _ in range(_MAX_ROUNDS):
        ceiling, at_middle = _bound_cells(rates, table, left, right, threshold)
        reached = max(reached, at_middle.max())
        loose = ceiling[:, 0] > reached + _SLACK * error
        settled = max(settled, ceiling[~loose].max(initial=-1))
        if not loose.any():
            break
        edges = left[loose] * (1 - _SUBDIVISIONS) + right[loose] * _SUBDIVISIONS
        left, right = edges[:, :-1].reshape(-1, 1), edges[:, 1:].reshape(-1, 1)
    return float(max(settled, ceiling.max()))


def _bound_cells(
    rates: Windows | Flips, table: Table, left: Floats, right: Floats, threshold: float
) -> tuple[Floats, Floats]:
    """For each cell of values of `low`: a bound on the difference over all of it, and one at its middle."""
    middle, half = (left + right) / 2, (right - left) / 2
    band = np.searchsorted(BAND_EDGES[1:-1], left[:, 0], side="right")
    bets, low_derivative = rates.section(table, band, middle)
    tangent = crossing(bets, threshold, start=0, end=1)
    # The plane meets the threshold in a line, along which `high` rises this fast with `low`.
    rise = -(tangent.shares * low_derivative(tangent.at)).sum(axis=-1, keepdims=True) / tangent.gradient
    ceiling = np.minimum(tangent.root - middle + np.abs(rise - 1) * half, 1 - left)
    return (
        np.where(tangent.root + rise * half < 0, -1, ceiling),
        np.where(tangent.root < 0, -1, np.minimum(tangent.root, 1) - middle),
    )
