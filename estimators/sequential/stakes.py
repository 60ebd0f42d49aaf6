"""Which bets to place on two rates. These choices set the speed of a verdict, never its validity.

The best bet against `high − low = d` depends on `low`, which is unknown. So its range is cut into fixed
bands, and each value under test is met with the bets of its own band.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pickwatch.estimators.sequential.betting import TILTS, Floats, Indices

BAND_EDGES: Floats = np.concatenate([[0], 1 / (1 + np.exp(-np.arange(-8, 8.1, 0.4))), [1]])

# Bets are sized to δ, and to this when δ is smaller still.
_LEAST_SCALE = 1e-3
# A bet may stake this much of all that it could lose.
_BOLDEST = 0.98

# Each of these maps a value to its relative weight.
Weights = dict[float, float]
# How far the truth lies from what is to be ruled out, in multiples of δ. Most candidates change nothing, and
# so lie δ from what ALLOW rules out; a regression may be of any size. The tails keep any interval narrow.
_TAILS: Weights = {1 / 64: 0.1, 1 / 12: 0.2, 0.3: 0.4, 30: 0.4}
_ALLOW_SHIFTS: Weights = {**_TAILS, 0.75: 16, 1.1: 50, 2: 27, 4.5: 5, 11: 1}
_BLOCK_SHIFTS: Weights = {**_TAILS, 0.7: 2, 1.4: 42, 2.5: 35, 5: 14, 11: 6}
# The share of the labels that is `high`'s: mostly a half, or lopsided by a baseline that has run for long.
_ALLOW_SPLITS: Weights = {
    0.001: 7,
    0.02: 11,
    0.07: 8,
    0.2: 6,
    0.5: 60,
    0.72: 4,
    0.93: 2.5,
    0.98: 1,
    0.999: 0.5,
}
_BLOCK_SPLITS: Weights = {0.001: 1, 0.02: 3, 0.08: 5, 0.3: 5, 0.5: 37, 0.8: 12, 0.93: 9, 0.98: 23, 0.999: 5}
# Pairs are always split evenly. The other bets serve to rule out a share of flips far from the true one.
_PAIR_SPLITS: Weights = {0.03: 8, 0.3: 8, 0.5: 80, 0.7: 3.5, 0.97: 0.5}
# Equal and opposite stakes, the same in every band, suit a change in proportion to the rate.
_STEADY_STAKES: Weights = {0.12: 5, 0.27: 36, 0.5: 40, 0.73: 15, 0.92: 4}
# Pairs often show a rise in a dozen flips, and there one more flip costs a tenth more labels.
_PAIR_BLOCK_STAKES: Weights = {0.12: 5, 0.27: 37, 0.5: 31, 0.73: 22, 0.92: 5}


@dataclass(frozen=True, slots=True)
class Table:
    """For each band (row) and bet (column), the position in TILTS of its tilt on each rate."""

    low: Indices
    high: Indices
    weights: Floats


@lru_cache(maxsize=16)
def tables(delta: float, *, paired: bool) -> tuple[Table, Table]:
    """The bets for a rise's upper bound, where `high` is the candidate, and for its lower, where `low` is."""
    scale = max(delta, _LEAST_SCALE)
    allow = _fitted(_ALLOW_SHIFTS, _PAIR_SPLITS if paired else _ALLOW_SPLITS, delta, scale, paired)
    block = _fitted(_BLOCK_SHIFTS, _PAIR_SPLITS if paired else _BLOCK_SPLITS, 0, scale, paired)
    stakes, share = (_PAIR_BLOCK_STAKES, 0.65) if paired else (_STEADY_STAKES, 0.45)
    return _with_steady(allow, _STEADY_STAKES, 0.06), _with_steady(block, stakes, share)


def _fitted(shifts: Weights, splits: Weights, tested: float, scale: float, paired: bool) -> Table:
    """The bets that grow fastest against `high − low = tested` under each shift and split."""
    shift, split = (grid.ravel() for grid in np.meshgrid(list(shifts), list(splits)))
    low = ((BAND_EDGES[:-1] + BAND_EDGES[1:]) / 2)[:, None]
    high = np.minimum(low + tested, low[-1])
    # A window's bet is centred on its rate. Broken and fixed queries are set against each other instead.
    low_centre, high_centre = (0 * low, 0 * high) if paired else (low, high)
    # Stakes in inverse proportion to the windows' sizes leave the wealth flat in the unknown rate.
    stake = shift * scale / (split * low * (1 - low_centre) + (1 - split) * high * (1 - high_centre))
    stake = np.minimum(stake, _BOLDEST / np.maximum(split * low_centre, (1 - split) * (1 - high_centre)))
    return Table(
        _nearest_tilt(stake * split, low_centre),
        _nearest_tilt(-stake * (1 - split), high_centre),
        np.outer(_shares(splits), _shares(shifts)).ravel(),
    )


def _with_steady(table: Table, stakes: Weights, share: float) -> Table:
    stake = np.tile(list(stakes), (len(table.low), 1))
    return Table(
        np.hstack([table.low, _nearest_tilt(stake, 0)]),
        np.hstack([table.high, _nearest_tilt(-stake, 0)]),
        np.append((1 - share) * table.weights, share * _shares(stakes)),
    )


def _nearest_tilt(stake: Floats, centre: Floats | float) -> Indices:
    """The tilt that pays most nearly in proportion to 1 + stake·(x − centre)."""
    tilt = np.abs(np.log1p(stake / (1 - stake * centre)))
    return np.searchsorted(np.sqrt(TILTS[:-1] * TILTS[1:]), tilt)


def _shares(weights: Weights) -> Floats:
    return np.divide(list(weights.values()), sum(weights.values()), dtype=float)
