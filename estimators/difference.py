"""An upper bound on the difference of two rates, neither of which is known.

To rule out `high − low ≥ d`, we bet that `low` is above its value under test and `high` below, and the wealth
must reach the threshold at every such pair of values. The best bets depend on `low`, so its range is cut into
fixed bands with a table of bets each. Inside a band the log wealth is convex in both rates, and a tangent
plane bounds a whole cell of values at once: no value between two grid points is taken on trust.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pickwatch.estimators.betting import (
    TILTS,
    Book,
    Floats,
    Indices,
    crossing,
    log_threshold,
)

_BAND_LOG_ODDS = np.arange(-8, 8.1, 0.5)
_BAND_EDGES = np.concatenate([[0], 1 / (1 + np.exp(-_BAND_LOG_ODDS)), [1]])
# A bet may stake this much of all that it could lose.
_BOLDEST = 0.98
_SPLITS = np.linspace(0, 1, 9)
_MAX_ROUNDS = 8


@dataclass(frozen=True, slots=True)
class Prior:
    """What to bet on: how far the true difference lies below the one tested, and how labels are split."""

    shifts: tuple[tuple[float, float], ...]  # (multiple of δ, weight)
    splits: tuple[tuple[float, float], ...]  # (the `high` window's share of the labels, weight)


@dataclass(frozen=True, slots=True)
class Table:
    """For each band (row) and bet (column), the position in TILTS of its tilt on each window."""

    low: Indices
    high: Indices
    weights: Floats


@lru_cache(maxsize=32)
def table_for(prior: Prior, *, tested: float, scale: float) -> Table:
    """The bets that would grow fastest against `high − low = tested`, were the prior's shifts true."""
    shifts, shift_weights = np.array(prior.shifts).T
    splits, split_weights = np.array(prior.splits).T
    shift, split = (grid.ravel() for grid in np.meshgrid(shifts * scale, splits))
    low = ((_BAND_EDGES[:-1] + _BAND_EDGES[1:]) / 2)[:, None]
    high = np.minimum(low + tested, low[-1])
    # Stakes in inverse proportion to the windows' sizes leave the wealth flat in the unknown rate.
    stake = shift / (split * low * (1 - low) + (1 - split) * high * (1 - high))
    stake = np.minimum(stake, _BOLDEST / np.maximum(split * low, (1 - split) * (1 - high)))
    return Table(
        _nearest_tilt(stake * split, low),
        _nearest_tilt(-stake * (1 - split), high),
        np.outer(split_weights, shift_weights).ravel(),
    )


def _nearest_tilt(stake: Floats, rate: Floats) -> Indices:
    """The tilt that pays most nearly 1 + stake·(x − rate)."""
    tilt = np.abs(np.log1p(stake / (1 - stake * rate)))
    return np.searchsorted(np.sqrt(TILTS[:-1] * TILTS[1:]), tilt)


def highest_difference(low: Book, high: Book, table: Table, alpha: float) -> float:
    """The most that `high − low` can be."""
    threshold = log_threshold(alpha)
    centre = (low.counts.wrong + 0.5) / (low.counts.n + 1)
    spread = math.sqrt(centre * (1 - centre) / (low.counts.n + 1))
    around = centre + spread * np.sinh(np.arange(-12, 12.1, 0.75))
    edges = np.unique(np.concatenate([_BAND_EDGES, np.clip(around, 0, 1)]))
    left, right = edges[:-1], edges[1:]
    settled = reached = -1.0
    for _ in range(_MAX_ROUNDS):
        ceilings, at_middle = _bound_cells(low, high, table, left, right, threshold)
        reached = max(reached, at_middle.max())
        loose = ceilings > reached + spread / 200
        settled = max(settled, ceilings[~loose].max(initial=-1))
        if not loose.any():
            break
        edges = left[loose, None] * (1 - _SPLITS) + right[loose, None] * _SPLITS
        left, right = edges[:, :-1].ravel(), edges[:, 1:].ravel()
    return float(max(settled, ceilings.max()))


def _bound_cells(
    low: Book, high: Book, table: Table, left: Floats, right: Floats, threshold: float
) -> tuple[Floats, Floats]:
    """For each cell of values of `low`: a bound on the difference over all of it, and one at its middle."""
    middle, half = (left + right)[:, None] / 2, (right - left)[:, None] / 2
    band = np.searchsorted(_BAND_EDGES, middle[:, 0]) - 1
    low_wealth, low_derivative = low.up.pick(table.low[band]).at(middle)
    both = high.down.pick(table.high[band]).plus(low_wealth + low.log_weights(table.weights))
    tangent = crossing(both, threshold, start=0, end=1)
    rise = -(tangent.shares * low_derivative).sum(axis=-1, keepdims=True) / tangent.gradient
    ceiling = np.minimum(tangent.root - middle + np.abs(rise - 1) * half, 1 - middle + half)
    ceiling = np.where(tangent.root + rise * half < 0, -1, ceiling)
    at_middle = np.where(tangent.root < 0, -1, np.minimum(tangent.root, 1) - middle)
    return ceiling[:, 0], at_middle[:, 0]
