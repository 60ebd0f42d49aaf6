"""An upper bound on the difference of two rates, neither of which is known.

To rule out `high − low ≥ d`, we bet that `low` is above its value under test and `high` below, and the wealth
must reach the threshold at every such pair of values. Inside one of the bands of `low` the log wealth is
convex in both rates, so a tangent plane bounds a whole cell of values at once: none between two grid points
is taken on trust.

At the true values the wealth is a martingale, however the two windows interleave, since a band's bets do not
depend on the data. The cells cover [0, 1], and the bound is at least the largest difference that is not
rejected. So it falls below the true one only if the wealth reaches the threshold at the true values.

For pairs, `low` and `high` are the chances of a flip each way. A bet pays 1 + u on the first kind, 1 + v on
the second and 1 otherwise, over 1 + u·low + v·high. That too is fair, and its logarithm is convex in both.

The cells of many comparisons are bounded together, and no comparison affects another.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pickwatch.estimators.sequential.betting import (
    TILTS,
    Bets,
    Books,
    Floats,
    Indices,
    crossing,
    log_threshold,
    log_weights,
    stretches,
)
from pickwatch.estimators.sequential.stakes import BAND_EDGES, Table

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
    """For each comparison, the error rates of two independent windows."""

    low: Books
    high: Books

    @property
    def low_counts(self) -> tuple[Floats, Floats]:
        return self.low.n, self.low.wrong

    def section(self, table: Table, owner: Indices, band: Indices, low: Floats) -> Section:
        wealth, derivative = self.low.bets(owner, table.low[band], +1).at(low)
        bets = self.high.bets(owner, table.high[band], -1).plus(wealth + self.low.log_weights(table.weights))
        return bets, lambda high: derivative


@dataclass(frozen=True, slots=True)
class Flips:
    """For each comparison, the shares of `n` paired queries that flip one way and the other."""

    n: Floats
    low: Floats
    high: Floats

    @property
    def low_counts(self) -> tuple[Floats, Floats]:
        return self.n, self.low

    def section(self, table: Table, owner: Indices, band: Indices, low: Floats) -> Section:
        n, lows, highs = self.n[owner, None], self.low[owner, None], self.high[owner, None]
        # A flip pays e^tilt and any other query 1, divided by the mean of that: 1 + up·low + down·high.
        up_tilt, down_tilt = TILTS[table.low[band]], -TILTS[table.high[band]]
        up, down = np.expm1(up_tilt), np.expm1(down_tilt)
        banked = lows * up_tilt + highs * down_tilt - n * np.log1p(up * low)
        bets = Bets(banked + log_weights(table.weights), n, down / (1 + up * low), np.zeros(1))
        return bets, lambda high: -n * up / (1 + up * low + down * high)


def highest_differences(rates: Windows | Flips, table: Table, alpha: float) -> Floats:
    """For each comparison, the most that `high − low` can be."""
    threshold = log_threshold(alpha)
    n, wrong = rates.low_counts
    centre = (wrong + 0.5) / (n + 1)
    error = np.sqrt(centre * (1 - centre) / (n + 1))
    near = np.clip(centre[:, None] + error[:, None] * _FIRST_EDGES, 0, 1)
    edges = np.sort(np.hstack([np.tile(BAND_EDGES, (len(n), 1)), near]))
    owner, left, right = _cells(np.arange(len(n)), edges)
    settled, reached = np.full((2, len(n)), -1.0)
    for rounds_left in reversed(range(_MAX_ROUNDS)):
        if not len(owner):
            break
        ceiling, at_middle = np.empty((2, len(owner), 1))
        for some in stretches(len(owner), len(table.weights)):
            cells = owner[some], left[some], right[some]
            ceiling[some], at_middle[some] = _bound_cells(rates, table, *cells, threshold)
        np.maximum.at(reached, owner, at_middle[:, 0])
        loose = (ceiling[:, 0] > (reached + _SLACK * error)[owner]) & (rounds_left > 0)
        np.maximum.at(settled, owner[~loose], ceiling[~loose, 0])
        edges = left[loose] * (1 - _SUBDIVISIONS) + right[loose] * _SUBDIVISIONS
        owner, left, right = _cells(owner[loose], edges)
    return np.asarray(settled)


def _cells(owners: Indices, edges: Floats) -> tuple[Indices, Floats, Floats]:
    """From a row of edges for each owner: every cell's owner, and columns of their left and right ends."""
    rows, at = np.nonzero(edges[:, :-1] != edges[:, 1:])
    return owners[rows], edges[rows, at, None], edges[rows, at + 1, None]


def _bound_cells(
    rates: Windows | Flips, table: Table, owner: Indices, left: Floats, right: Floats, threshold: float
) -> tuple[Floats, Floats]:
    """For each cell of values of `low`: a bound on the difference over all of it, and one at its middle."""
    middle, half = (left + right) / 2, (right - left) / 2
    band = np.searchsorted(BAND_EDGES[1:-1], left[:, 0], side="right")
    bets, low_derivative = rates.section(table, owner, band, middle)
    tangent = crossing(bets, threshold, start=0, end=1)
    # The plane meets the threshold in a line, along which `high` rises this fast with `low`.
    rise = -(tangent.shares * low_derivative(tangent.at)).sum(axis=-1, keepdims=True) / tangent.gradient
    ceiling = np.minimum(tangent.root - middle + np.abs(rise - 1) * half, 1 - left)
    return (
        np.where(tangent.root + rise * half < 0, -1, ceiling),
        np.where(tangent.root < 0, -1, np.minimum(tangent.root, 1) - middle),
    )
