"""One count, spread over event time."""

import math
from array import array
from bisect import bisect_left, bisect_right
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]


def rounded_up(tick: float, width: int) -> int:
    return math.ceil(tick / width) * width


class Timeline:
    """Sparse buckets, each named by its end, so "all of it is older than t" holds at any bucket width."""

    def __init__(self) -> None:
        self._ticks = array("q")
        self._counts = array("q")
        self.total = 0

    def add(self, tick: int, count: int) -> None:
        self.total += count
        at = bisect_left(self._ticks, tick)
        if at == len(self._ticks) or self._ticks[at] != tick:
            self._ticks.insert(at, tick)
            self._counts.insert(at, count)
        elif self._counts[at] == -count:
            del self._ticks[at], self._counts[at]
        else:
            self._counts[at] += count

    def between(self, after: float, through: float = math.inf) -> int:
        """The count in the buckets that end after one time, up to and including another."""
        ticks = self._ticks
        if not ticks or (after < ticks[0] and ticks[-1] <= through):
            return self.total
        start, stop = bisect_right(ticks, after), bisect_right(ticks, through)
        if stop - start < 64:  # below this, numpy costs more to call than it saves
            return sum(self._counts[start:stop])
        return int(np.frombuffer(self._counts, np.int64)[start:stop].sum())

    def first(self) -> int | None:
        return self._ticks[0] if self._ticks else None

    def next(self, after: float) -> int | None:
        at = bisect_right(self._ticks, after)
        return self._ticks[at] if at < len(self._ticks) else None

    def first_after_gap(self, gap: int, *, skipping: int) -> int | None:
        """The first bucket, or a later one if a longer gap precedes it and at most `skipping` counts."""
        found, passed = self.first(), 0
        for (earlier, later), count in zip(pairwise(self._ticks), self._counts, strict=False):
            if (passed := passed + count) > skipping:
                break
            found = later if later - earlier > gap else found
        return found

    def last(self, through: float = math.inf) -> int | None:
        ticks = self._ticks
        at = len(ticks) if ticks and ticks[-1] <= through else bisect_right(ticks, through)
        return ticks[at - 1] if at else None

    def columns(self, through: float = math.inf) -> "tuple[array[int], array[int]]":
        """Copies of the buckets' ends and counts."""
        stop = bisect_right(self._ticks, through)
        return self._ticks[:stop], self._counts[:stop]

    def coarsen(self, through: int, width: int) -> None:
        """Merge the buckets that end by a time into ones `width` seconds wide."""
        if self.last(through) is None:
            return
        ticks, counts = map(np.asarray, self.columns(through))
        if (ticks % width).any():
            merged, starts = np.unique(-(-ticks // width) * width, return_index=True)
            self._ticks[: len(ticks)] = array("q", merged.tobytes())
            self._counts[: len(ticks)] = array("q", np.add.reduceat(counts, starts).tobytes())

    def to_bytes(self) -> bytes:
        return np.array([self._ticks, self._counts], "<i8").tobytes()

    @classmethod
    def from_bytes(cls, packed: bytes) -> Self:
        timeline = cls()
        ticks, counts = np.frombuffer(packed, "<i8").reshape(2, -1)
        timeline._ticks.fromlist(ticks.tolist())
        timeline._counts.fromlist(counts.tolist())
        timeline.total = int(counts.sum())
        return timeline
