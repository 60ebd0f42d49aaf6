"""One count, spread over event time."""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.int64]  # stated, since the build compiles this without numpy installed
_FEW = 64  # below this, numpy costs more to call than it saves


class Timeline:
    """Sparse buckets, each named by its end, so "all of it is older than t" holds at any bucket width.

    It never changes, so any thread may read it.
    """

    def __init__(self, ticks: "array[int]", counts: "array[int]", total: int) -> None:
        self._ticks = ticks
        self._counts = counts
        self.total = total

    def plus(self, amounts: Mapping[int, int]) -> "Timeline":
        if len(amounts) > _FEW:
            more = np.array([list(amounts), list(amounts.values())], np.int64)
            return _timeline(summed(np.hstack([self.columns(), more])))
        ticks, counts = self._ticks[:], self._counts[:]
        for tick, count in amounts.items():
            at = bisect_left(ticks, tick)
            if at == len(ticks) or ticks[at] != tick:
                ticks.insert(at, tick)
                counts.insert(at, 0)
            counts[at] += count
            if not counts[at]:
                del ticks[at], counts[at]
        return Timeline(ticks, counts, self.total + sum(amounts.values()))

    def between(self, after: float, through: float = math.inf) -> int:
        """The count in the buckets that end after one time, up to and including another."""
        ticks = self._ticks
        if not ticks or (after < ticks[0] and ticks[-1] <= through):
            return self.total
        start, stop = bisect_right(ticks, after), bisect_right(ticks, through)
        if stop - start < _FEW:
            return sum(self._counts[start:stop])
        return int(np.frombuffer(self._counts, np.int64)[start:stop].sum())

    def first(self, after: float = -math.inf) -> int | None:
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
        at = bisect_right(self._ticks, through)
        return self._ticks[at - 1] if at else None

    def columns(self, after: float = -math.inf, through: float = math.inf) -> Ints:
        """A row of the buckets' ends, and a row of their counts."""
        span = slice(bisect_right(self._ticks, after), bisect_right(self._ticks, through))
        return np.frombuffer(self._ticks[span] + self._counts[span], np.int64).reshape(2, -1)

    def coarsened(self, through: int, width: int) -> "Timeline":
        """With the buckets that end by a time merged into ones `width` seconds wide."""
        if not self.last(through):
            return self
        table = self.columns()
        old = table[0, : bisect_right(self._ticks, through)]
        if not (old % width).any():
            return self
        old += -old % width
        return _timeline(summed(table))

    def to_bytes(self) -> bytes:
        return self.columns().astype("<i8").tobytes()


def timeline_from(packed: bytes) -> Timeline:
    return _timeline(np.frombuffer(packed, "<i8").reshape(2, -1).astype(np.int64))


def summed(table: Ints) -> Ints:
    """The columns in order of the first row, with those that agree in it added up."""
    table = table.take(table[0].argsort(kind="stable"), axis=1)  # which merges sorted runs
    is_first = np.ones(table.shape[1], bool)
    is_first[1:] = table[0, 1:] != table[0, :-1]
    (firsts,) = is_first.nonzero()
    return np.vstack([table[0, firsts], np.add.reduceat(table[1:], firsts, axis=1)])


def _timeline(table: Ints) -> Timeline:
    ticks, counts = table[:, table[1] != 0]
    return Timeline(array("q", ticks.tobytes()), array("q", counts.tobytes()), int(counts.sum()))


EMPTY = Timeline(array("q"), array("q"), 0)
