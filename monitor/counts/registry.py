"""Which series are live, and when each was last reset. That time is its epoch."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Final

from pickwatch.monitor.counts.changes import Changes
from pickwatch.monitor.counts.deltas import Deltas
from pickwatch.monitor.pipeline.outcome import Series
from pickwatch.monitor.times import CLOCK_SLACK

# Past the limit there are a fifth as many places again, for tags that keep coming. A stray one does not.
_RESERVE_PARTS: Final = 5
_STEADY_SIGHTINGS: Final = 20
_SHARES_OF_RESERVE: Final = 4  # no one selector or tag gets more than one
_MOST_SIGHTED: Final = 100_000


class SeriesRegistry:
    def __init__(self, limit: float, live: set[Series], epochs: dict[Series, float]) -> None:
        self.limit = limit
        self.live = live
        self.epochs = epochs
        self._sightings = Counter[str | None]()
        self._reserved = Counter[tuple[int, str]]()  # by selector, and by tag
        self._tags: set[str] | None = None

    @property
    def spare(self) -> float:
        """How many more series are sure of a place."""
        return self.limit - len(self.live)

    def with_own_epochs(self) -> "SeriesRegistry":
        """For resets that may yet be rolled back."""
        twin = SeriesRegistry(self.limit, self.live, self.epochs.copy())
        twin._sightings, twin._reserved = self._sightings, self._reserved
        return twin

    def keep_only(self, live: set[Series]) -> None:
        self.live.intersection_update(live)
        self._tags = None
        if len(self.live) < self.limit:
            self._reserved.clear()

    def expect(self, tags: Iterable[str | None]) -> None:
        """Note the tag of each decision that is about to ask for a place."""
        if len(self._sightings) > _MOST_SIGHTED:
            self._sightings.clear()
        self._sightings.update(tags)

    def admit(self, series: Series) -> bool:
        if len(self.live) >= self.limit:
            reserve, parts = self.limit // _RESERVE_PARTS, list(enumerate(series))
            if len(self.live) >= self.limit + reserve or self._sightings[series[1]] < _STEADY_SIGHTINGS:
                return False
            if any(self._reserved[part] >= reserve / _SHARES_OF_RESERVE for part in parts):
                return False
            self._reserved.update(parts)
        self._add(series)
        return True

    def has_tag(self, tag: str) -> bool:
        if self._tags is None:
            self._tags = {each for _, each in self.live}
        return tag in self._tags

    def _add(self, series: Series) -> None:
        self.live.add(series)
        if self._tags is not None:
            self._tags.add(series[1])

    def follow(self, changes: Changes) -> None:
        """Take in what another partition has done."""
        for series, change in changes.items():
            if change.epoch > self.epochs.get(series, 0.0):
                self.epochs[series] = change.epoch
                self.live.discard(series)
            if change.first < math.inf:
                self._add(series)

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
