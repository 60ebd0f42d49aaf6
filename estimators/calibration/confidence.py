"""A Dirichlet over five states for each combination of up to three five-level signals.

Level 0 is the most reassuring and level 4 the least. A level between two whole ones reads a blend of the
cells around it: five levels alone would tie picks that the signals tell apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import map_coordinates
from scipy.special import betaincinv, expit

from pickwatch.estimators.counts import check_alpha
from pickwatch.estimators.sequential.betting import Floats

LEVELS = 5
MOST_AXES = 3
STATES = ("CERTAIN", "HIGH", "MEDIUM", "LOW", "AMBIGUOUS")
_GOOD, _BAD = slice(0, 2), slice(2, None)
# Added to the log-odds of a good state, these give the log-odds of each state or a better one.
# CERTAIN overtakes HIGH where a good state has a chance of 84%.
_CUTS = np.array([-np.inf, -2, 0, 0.7, 1.4, np.inf])
# Before any label: 16% good in the worst cell and 90% in the best, on the strength of 13 observations.
_WORST_LOG_ODDS, _BEST_LOG_ODDS, _STRENGTH = -1.66, 2.2, 13.0
_WEIGHT_OF_WORST_SIGNAL = 0.75


@dataclass(frozen=True, slots=True)
class Resolution:
    """`confidence` is the chance of `state`, and `good_confidence` that of CERTAIN or HIGH.

    Each has its own interval. Gate on the second, which is the chance that the pick is right. `state` is the
    likelier of those two if that chance is over a half, and otherwise the likeliest of the other three.
    """

    state: str
    confidence: float
    credible_interval: tuple[float, float]
    good_confidence: float
    good_credible_interval: tuple[float, float]
    effective_sample_size: float
    levels: tuple[float, ...]


class Table:
    """`concentration` has an axis for each signal, and a last one for the states."""

    def __init__(self, concentration: ArrayLike) -> None:
        self.concentration = np.array(concentration, float)
        self.axes = self.concentration.ndim - 1
        if not 1 <= self.axes <= MOST_AXES or self.concentration.shape != (
            *[LEVELS] * self.axes,
            len(STATES),
        ):
            raise ValueError(
                f"a table has 1 to {MOST_AXES} axes of {LEVELS} levels, then {len(STATES)} states"
            )
        if not np.all(np.isfinite(self.concentration) & (self.concentration > 0)):
            raise ValueError("every concentration must be above 0")

    @classmethod
    def from_log_odds(cls, good: Floats, strength: float) -> Self:
        """The prior with these log-odds of a good state in each cell."""
        return cls(strength * np.diff(expit(good[..., None] + _CUTS)))

    @classmethod
    def prior(cls, axes: int = MOST_AXES) -> Self:
        """Monotone: a worse level on any axis moves weight to worse states.

        The worst signal weighs most, or answers that all differ would earn trust for not being refusals.
        """
        doubts = np.indices([LEVELS] * axes) / (LEVELS - 1)
        worst, mean = doubts.max(axis=0), doubts.mean(axis=0)
        doubt = mean + _WEIGHT_OF_WORST_SIGNAL * (worst - mean)
        return cls.from_log_odds(_BEST_LOG_ODDS + doubt * (_WORST_LOG_ODDS - _BEST_LOG_ODDS), _STRENGTH)

    def observe(self, levels: Sequence[float], outcome: str | bool) -> None:
        """Count a state, or whether the pick was right, in the nearest cell."""
        cell = self.concentration[tuple(round(level) for level in self._checked(levels))]
        if not isinstance(outcome, str):
            _share_out(cell, float(outcome), float(not outcome))
        elif outcome in STATES:
            cell[STATES.index(outcome)] += 1
        else:
            raise ValueError(f"a state is one of {', '.join(STATES)}, not {outcome!r}")

    def observe_counts(self, right: Floats, wrong: Floats) -> None:
        """Count the right and the wrong picks of every cell at once."""
        _share_out(self.concentration, right[..., None], wrong[..., None])

    def resolve_conflict(self, levels: Sequence[float], *, alpha: float = 0.05) -> Resolution:
        check_alpha(alpha)
        point = np.array([self._checked(levels)])
        size = float(self.effective_sample_size(point)[0])
        chances = np.array([_blend(self._chances[..., at], point)[0] for at in range(len(STATES))])
        good = float(chances[_GOOD].sum())
        side = _GOOD if good > 0.5 else _BAD
        state, likeliest = STATES[side][chances[side].argmax()], float(chances[side].max())
        lo, hi = credible_interval(np.array([likeliest, good]), size, alpha=alpha).tolist()
        return Resolution(state, likeliest, (lo[0], hi[0]), good, (lo[1], hi[1]), size, tuple(levels))

    def good_confidence(self, levels: Floats) -> Floats:
        """The chance of a right pick, for each row of levels."""
        return _blend(self._chances[..., _GOOD].sum(axis=-1), levels)

    def effective_sample_size(self, levels: Floats) -> Floats:
        return _blend(self.concentration.sum(axis=-1), levels)

    @property
    def _chances(self) -> Floats:
        return np.asarray(self.concentration / self.concentration.sum(axis=-1, keepdims=True))

    def _checked(self, levels: Sequence[float]) -> Sequence[float]:
        if len(levels) != self.axes or not all(0 <= level <= LEVELS - 1 for level in levels):
            raise ValueError(f"the table needs {self.axes} levels from 0 to {LEVELS - 1}, not {list(levels)}")
        return levels


def credible_interval(chance: Floats, size: Floats | float, *, alpha: float) -> Floats:
    """The lower and the upper ends. Any group of a Dirichlet's states has a beta distribution."""
    return np.asarray(betaincinv(chance * size, (1 - chance) * size, [[alpha / 2], [1 - alpha / 2]]))


def _share_out(concentration: Floats, right: Floats | float, wrong: Floats | float) -> None:
    # Right or wrong says nothing about the states within a group, so those keep their proportions.
    for group, count in ((_GOOD, right), (_BAD, wrong)):
        concentration[..., group] *= 1 + count / concentration[..., group].sum(axis=-1, keepdims=True)


def _blend(cells: Floats, levels: Floats) -> Floats:
    return np.asarray(map_coordinates(cells, levels.T, order=1, mode="nearest"))
