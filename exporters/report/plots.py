"""Lays out rates and their intervals, in percent of a plot's width and height."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

Rate = Mapping[str, float]  # an estimate, with its lo and hi

_SIDE_MARGIN = 5.0
_LABEL_WIDTH = 7.0
_MOST_TICKS = 5


@dataclass(frozen=True)
class RateAxis:
    """From 0 to a round figure that is at least the highest rate."""

    step: float
    steps: int

    @classmethod
    def up_to(cls, highest: float) -> "RateAxis":
        highest = max(highest, 1e-4)
        magnitude = 10 ** math.floor(math.log10(highest / _MOST_TICKS))
        step = next(each * magnitude for each in (1, 2, 5, 10) if each * magnitude * _MOST_TICKS >= highest)
        return cls(step, math.ceil(round(highest / step, 9)))

    def place(self, rate: float) -> float:
        return round(100 * rate / (self.step * self.steps), 2)

    @property
    def ticks(self) -> dict[str, float]:
        return {f"{100 * self.step * at:g}%": self.place(self.step * at) for at in range(self.steps + 1)}


@dataclass(frozen=True)
class PoolAxis:
    """Pool sizes, rising, on a logarithmic scale."""

    sizes: Sequence[int]

    def place(self, size: float) -> float:
        share = math.log(size / self.sizes[0]) / math.log(self.sizes[-1] / self.sizes[0])
        return round(_SIDE_MARGIN + share * (100 - 2 * _SIDE_MARGIN), 2)

    @property
    def ticks(self) -> dict[str, float]:
        """The sizes that have room for a label."""
        ticks, last = {}, -math.inf
        for size in self.sizes:
            if self.place(size) - last >= _LABEL_WIDTH:
                ticks[f"{size:,}"] = last = self.place(size)
        return ticks


def trend_paths(curve: Sequence[tuple[float, Rate]], x: PoolAxis, y: RateAxis) -> tuple[str, str]:
    """The points of the fitted line, and of the band around it."""

    def along(edge: str) -> list[str]:
        return [f"{x.place(size)},{100 - y.place(rate[edge]):.2f}" for size, rate in curve]

    return " ".join(along("estimate")), " ".join(along("hi") + along("lo")[::-1])
