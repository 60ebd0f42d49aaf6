"""Lays out an interval over time, in percent of the plot's width and height."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pickwatch.exporters.history import Points

# The first intervals are nearly 0 to 1. They run off the plot, which is scaled to the newest.
_ROOM_IN_WIDTHS = 0.6
_MARGIN = 0.12
_LABEL_HEIGHT = 13.0


@dataclass(frozen=True)
class Mark:
    label: str | None  # None where it would overprint another
    y: float
    is_zero: bool


@dataclass(frozen=True)
class Chart:
    line: str
    band: str
    end_y: float
    marks: list[Mark]
    seconds: float


def chart(rows: Points, marks: Mapping[str, float], *, floor: float = -1.0) -> Chart | None:
    """Rows hold a time, an estimate and its two bounds. Marks are levels to rule, the chief one first."""
    if np.isnan(rows[-1]).any():
        return None
    times, estimates, lows, highs = rows[~np.isnan(rows).any(axis=1)].T
    if (seconds := times[-1] - times[0]) > 0:
        xs = 100 * (times - times[0]) / seconds
    else:
        xs, (estimates, lows, highs) = np.array([0.0, 100.0]), rows[[-1, -1], 1:].T

    room = _ROOM_IN_WIDTHS * (highs[-1] - lows[-1])
    recent = estimates[len(estimates) // 3 :]
    bottom = min(max(lows[-1] - room, floor), recent.min(), *marks.values())
    top = max(min(highs[-1] + room, 1.0), recent.max(), *marks.values())

    def ys(values: Points) -> Points:
        shares: Points = (top - values) / (top - bottom or 1.0)
        return 100 * (_MARGIN + shares * (1 - 2 * _MARGIN))

    return Chart(
        line=_path(xs, ys(estimates)),
        band=f"{_path(xs, ys(highs))} {_path(xs[::-1], ys(lows)[::-1])}",
        end_y=round(ys(estimates)[-1], 1),
        marks=_labelled(dict(zip(marks, ys(np.array(list(marks.values()))), strict=True))),
        seconds=seconds,
    )


def _labelled(levels: Mapping[str, float]) -> list[Mark]:
    marks: list[Mark] = []
    for label, y in levels.items():
        has_room = all(abs(y - other.y) >= _LABEL_HEIGHT for other in marks if other.label)
        marks.append(Mark(label if has_room else None, round(y, 1), label == "0"))
    return marks


def _path(xs: Points, ys: Points) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
