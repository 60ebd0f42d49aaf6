"""A warning that needs no labels: the selector has begun to pick other things."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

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
    if min([0, *earlier.values(), *recent.values()]) < 0:
        raise ValueError("a count of picks cannot be negative")
    before, now = sum(earlier.values()), sum(recent.values())
    if not (before and now):
        return None
    # Most selectors have few names, and for those numpy costs more to call than it saves.
    names = sorted({**earlier, **recent})
    gains = [recent.get(name, 0) / now - earlier.get(name, 0) / before for name in names]
    distance = math.fsum(map(abs, gains)) / 2
    if distance <= tolerance:
        return None
    # Two samples of one mix are some way apart: on average by the first term, and rarely by the second more.
    pooled = [earlier.get(name, 0) + recent.get(name, 0) for name in names]
    usual = sum(map(math.sqrt, pooled)) / math.sqrt(before + now) / 2
    noise = (usual + math.sqrt(-math.log(alpha) / 2)) * math.sqrt(1 / before + 1 / now)
    if distance - noise <= tolerance:
        return None

    def most(sign: int) -> tuple[str, ...]:
        moves = sorted((-sign * gain, name) for gain, name in zip(gains, names, strict=True))
        return tuple(name for move, name in moves[:_NAMES_SHOWN] if -move > distance / 10)

    return MixShift(distance, most(+1), most(-1))
