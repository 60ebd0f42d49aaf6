"""A warning that needs no labels: the selector has begun to pick other things."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pickwatch.estimators.counts import check_alpha, check_share

_NAMES_SHOWN = 3


@dataclass(frozen=True, slots=True)
class MixShift:
    """The share of picks that went to other names, and the names that gained and lost the most."""

    distance: float
    gained: tuple[str, ...]
    lost: tuple[str, ...]


def mix_shift(
    earlier: Mapping[str, int], recent: Mapping[str, int], *, tolerance: float = 0.1, alpha: float = 0.05
) -> MixShift | None:
    """The shift, if the total variation distance exceeds `tolerance` by more than sampling could explain."""
    check_share("tolerance", tolerance)
    check_alpha(alpha)
    names = sorted(earlier.keys() | recent.keys())
    counts = np.array([[picks.get(name, 0) for name in names] for picks in (earlier, recent)], dtype=float)
    if (counts < 0).any():
        raise ValueError("a count of picks cannot be negative")
    totals = counts.sum(axis=1)
    if not totals.all():
        return None
    gain = counts[1] / totals[1] - counts[0] / totals[0]
    distance = float(np.abs(gain).sum() / 2)
    # Two samples of one mix are some way apart: on average by the first term, and rarely by the second more.
    pooled = counts.sum(axis=0) / totals.sum()
    noise = (np.sqrt(pooled).sum() / 2 + math.sqrt(-math.log(alpha) / 2)) * math.sqrt((1 / totals).sum())
    if distance - noise <= tolerance:
        return None
    gained, lost = (
        tuple(names[i] for i in np.argsort(-move, kind="stable")[:_NAMES_SHOWN] if move[i] > distance / 10)
        for move in (gain, -gain)
    )
    return MixShift(distance, gained, lost)
