"""Which series are live, and when each was last reset. That time is its epoch."""

import math
from collections.abc import Iterable

from pickwatch.monitor.counts.changes import Changes
from pickwatch.monitor.counts.deltas import Deltas
from pickwatch.monitor.pipeline.outcome import Series
from pickwatch.monitor.times import CLOCK_SLACK


class SeriesRegistry:
    def __init__(self, limit: float, live: set[Series], epochs: dict[Series, float]) -> None:
        self.limit = limit
        self.live = live
        self.epochs = epochs

    def admit(self, series: Series) -> bool:
        if len(self.live) < self.limit:
            self.live.add(series)
        return series in self.live

    def follow(self, changes: Changes) -> None:
        """Take in what another partition has done."""
        for series, change in changes.items():
            if change.epoch > self.epochs.get(series, 0.0):
                self.epochs[series] = change.epoch
                self.live.discard(series)
            if change.first < math.inf:
                self.live.add(series)

    def reset(self, series: Series, epoch: float, deltas: Deltas) -> None:
        if epoch > self.epochs.get(series, 0.0):
            self.epochs[series] = epoch
            self.live.discard(series)
            deltas.restart(series)


def after_resets(now: float, epochs: Iterable[float]) -> float:
    """Input that follows a reset is dated after it, even by a clock that is a little behind."""
    return max(
        (math.nextafter(each, math.inf) for each in epochs if now <= each < now + CLOCK_SLACK), default=now
    )
