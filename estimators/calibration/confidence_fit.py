"""Learns, from picks known to be right or wrong, how signals map to levels and what each cell is worth."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from pickwatch.estimators.calibration.confidence import LEVELS, MOST_AXES, Table
from pickwatch.estimators.calibration.metrics import Forecasts
from pickwatch.estimators.sequential.betting import Floats

Flags = NDArray[np.bool]

_CENTRES = (np.arange(LEVELS) + 0.5) / LEVELS
_RIDGE = 0.5
_NEWTON_STEPS = 50
# The fitted prior rests on the same labels as the counts, so it claims far fewer than it saw.
_LABELS_PER_STRENGTH, _LEAST_STRENGTH, _MOST_STRENGTH = 25, 2, 100


@dataclass(frozen=True, slots=True)
class Axis:
    """A weighted sum of the signals that grows with doubt, and its value at the centre of each level."""

    weights: tuple[float, ...]
    centres: tuple[float, ...]

    def __post_init__(self) -> None:
        if len(self.centres) != LEVELS or list(self.centres) != sorted(self.centres):
            raise ValueError(f"an axis needs {LEVELS} centres in rising order")

    def levels(self, signals: Floats) -> Floats:
        # A signal with few values gives levels that coincide, and these share their mean.
        centres, first, copies = np.unique(self.centres, return_index=True, return_counts=True)
        return np.asarray(np.interp(signals @ self.weights, centres, first + (copies - 1) / 2))


def levels_of(axes: tuple[Axis, ...], signals: Floats) -> Floats:
    return np.column_stack([axis.levels(signals) for axis in axes])


def plain_axes(signals: Floats, right: Flags) -> tuple[Axis, ...]:
    """One axis for each of the first three signals."""
    return tuple(_axis(weights, signals, right) for weights in np.eye(signals.shape[1])[:MOST_AXES])


def latent_axes(signals: Floats, right: Flags) -> tuple[tuple[Axis, ...], float | None]:
    """The first three principal components of the standardised signals, and the share of variance in them."""
    scale = np.where(np.ptp(signals, axis=0) > 0, signals.std(axis=0), np.inf)
    _, singular, components = np.linalg.svd((signals - signals.mean(axis=0)) / scale, full_matrices=False)
    axes = tuple(_axis(component / scale, signals, right) for component in components[:MOST_AXES])
    variance = singular**2
    return axes, float(variance[:MOST_AXES].sum() / variance.sum()) if variance.any() else None


def reassurance(values: Floats, right: Flags) -> int:
    """+1 if higher values go with right picks, and −1 if lower ones do."""
    auroc = Forecasts(values, right).auroc()
    return -1 if auroc is not None and auroc < 0.5 else 1


def cell_counts(levels: Floats) -> Floats:
    return np.histogramdd(np.rint(levels), [np.arange(LEVELS + 1) - 0.5] * levels.shape[1])[0]


def fitted_table(levels: Floats, right: Flags) -> Table:
    """The counts, on a monotone prior that all of them shape, so that an empty cell follows the rest."""
    hits, misses = cell_counts(levels[right]), cell_counts(levels[~right])
    strength = min(max(len(right) / _LABELS_PER_STRENGTH, _LEAST_STRENGTH), _MOST_STRENGTH)
    table = Table.from_log_odds(_monotone_log_odds(hits, misses), strength)
    table.observe_counts(hits, misses)
    return table


def _axis(weights: Floats, signals: Floats, right: Flags) -> Axis:
    weights = -reassurance(signals @ weights, right) * weights
    # Wrong picks are rare. Weighted as much as the right ones, they get the levels where doubt begins.
    balance = np.where(right, 1 / max(right.sum(), 1), 1 / max((~right).sum(), 1))
    centres = np.quantile(signals @ weights, _CENTRES, weights=balance, method="inverted_cdf")
    return Axis(tuple(weights.tolist()), tuple(centres.tolist()))


def _monotone_log_odds(hits: Floats, misses: Floats) -> Floats:
    """A logistic model in which each step to a worse level costs some log-odds, and never gains any."""
    cells = np.indices(hits.shape).reshape(hits.ndim, -1)
    steps = [-1.0 * (axis > level) for axis in cells for level in range(LEVELS - 1)]
    design = np.column_stack([np.ones(hits.size), *steps])
    while True:
        effects = _logistic(design, hits.ravel(), (hits + misses).ravel())
        if not (effects[1:] < 0).any():
            return np.asarray(design @ effects).reshape(hits.shape)
        design = np.delete(design, 1 + effects[1:].argmin(), axis=1)  # the two levels are pooled


def _logistic(design: Floats, hits: Floats, sizes: Floats) -> Floats:
    ridge = np.diag([_RIDGE / 10, *[_RIDGE] * (design.shape[1] - 1)])
    effects = np.zeros(design.shape[1])
    for _ in range(_NEWTON_STEPS):
        chance = expit(design @ effects)
        curvature = (design.T * sizes * chance * (1 - chance)) @ design + ridge
        step = np.linalg.solve(curvature, design.T @ (hits - sizes * chance) - ridge @ effects)
        effects += step / max(1, np.abs(step).max())  # a full step can overshoot when a cell is all one way
    return effects
