"""The counts of one series. They only ever add and subtract, so the order of the input cannot matter."""

import math
from collections import defaultdict
from copy import copy
from heapq import nlargest
from itertools import product
from typing import Self

import numpy as np
from msgspec import Struct

from pickwatch.monitor.counts.buckets import Ints, Timeline, rounded_up
from pickwatch.monitor.counts.changes import UNNAMED, Change, Family, Key, Promotion
from pickwatch.monitor.times import tick_of

MINUTE, HOUR, DAY = 60, 3_600, 86_400
# Above any real tool library. A retriever's documents pass it, and their later names are not told apart.
MAX_NAMES = 2_000
_BY_NAME: tuple[Family, ...] = ("picks", "targets", "probes")
# These have many keys and are read only over long windows, so their old buckets are wider still.
_COARSE: tuple[Family, ...] = (*_BY_NAME, "delays", "sampling")
_WIDTHS: Ints = np.array([HOUR, MINUTE, 1])
_STRAY_DECISIONS = 10
_EMPTY = Timeline()


class Milestones(Struct, array_like=True):
    """What is known of a series besides its counts."""

    first: float = math.inf  # the times of its first and last decisions
    last: float = 0.0
    touched: float = 0.0
    epoch: float = 0.0  # when it was last reset
    promotion: Promotion | None = None
    minutes_through: int = 0  # buckets that end by these times are this wide
    hours_through: int = 0
    incumbent: tuple[str | None] | None = None  # kept once no decision can change it


class SavedCounters(Struct, array_like=True):
    selector: str
    tag: str
    marks: Milestones
    timelines: dict[Family, dict[Key, bytes]]


class Counters:
    def __init__(self, marks: Milestones | None = None) -> None:
        self.marks = marks or Milestones()
        self.revision = 0
        self._changed_at: defaultdict[Family, int] = defaultdict(int)
        self._span: tuple[float, float] | None = None
        self._families: defaultdict[Family, dict[Key, Timeline]] = defaultdict(dict)
        self._names: defaultdict[Family, set[str]] = defaultdict(set)

    def apply(self, change: Change) -> None:
        marks = self.marks
        marks.first, marks.last = min(marks.first, change.first), max(marks.last, change.last)
        marks.touched = max(marks.touched, change.touched)
        self.revision, self._span = self.revision + 1, None
        for (family, key, tick), count in change.counts.items():
            self._changed_at[family] = self.revision
            if family == "probes" and not self._admits(family, key, count):
                key = (UNNAMED, *key[1:])  # it is evidence for the verdict all the same
            timeline = self._families[family].get(key)
            if timeline is None and self._admits(family, key, count):
                timeline = self._families[family][key] = Timeline()
            if timeline is not None:
                timeline.add(tick if tick > marks.minutes_through else self.bucket(tick, family), count)
        if len(confusions := self._families["confusions"]) > 2 * MAX_NAMES:
            self._families["confusions"] = dict(nlargest(MAX_NAMES, confusions.items(), lambda c: c[1].total))

    def bucket(self, tick: int, family: Family = "selections") -> int:
        """The end of the bucket that now holds a second."""
        if tick > self.marks.minutes_through:
            return tick
        middling, widest = _widths(family)
        return rounded_up(tick, widest if tick <= self.marks.hours_through else middling)

    def starts(self, ends: Ints) -> Ints:
        limits = np.array([self.marks.hours_through, self.marks.minutes_through])
        return ends - _WIDTHS[limits.searchsorted(ends)]

    def coarsen(self, minutes_through: int, hours_through: int) -> None:
        marks = self.marks
        marks.minutes_through = max(marks.minutes_through, minutes_through)
        marks.hours_through = max(marks.hours_through, hours_through)
        self.revision, self._span = self.revision + 1, None
        for family, timelines in self._families.items():
            self._changed_at[family] = self.revision
            middling, widest = _widths(family)
            for timeline in timelines.values():
                timeline.coarsen(marks.hours_through, widest)
                timeline.coarsen(marks.minutes_through, middling)

    def family(self, family: Family) -> list[tuple[Key, Timeline]]:
        timelines = self._families[family]
        return [entry for entry in timelines.items() if entry[1].total > 0] if timelines else []

    def timeline(self, family: Family, *key: object) -> Timeline:
        return self._families[family].get(key, _EMPTY)

    def version(self, *families: Family) -> object:
        """Changes whenever one of the families does."""
        return self, sum(map(self._changed_at.__getitem__, families))

    def shown(self, what: str) -> int:
        return self._families["shown"].get((what,), _EMPTY).total

    def knows(self, name: str) -> bool:
        """Whether a candidate was ever picked, a target or probed, or may have been."""
        if name == UNNAMED or any(len(names) >= MAX_NAMES for names in self._names.values()):
            return True
        return self.timeline("picks", name).total > 0 or any(
            self.timeline("targets", name, *key).total or self.timeline("probes", name, *key).total
            for key in product((False, True), repeat=2)
        )

    def began(self) -> float:
        """The time of its first decision, but for a few long before the rest, as from a bad clock."""
        return (self._span or self._find_span())[0]

    def ended(self) -> float:
        return (self._span or self._find_span())[1]

    def _find_span(self) -> tuple[float, float]:
        selections = self.timeline("selections")
        unjoined = min(_STRAY_DECISIONS, selections.total // 100)
        first, last = selections.first_after_gap(HOUR, skipping=unjoined) or math.inf, selections.last() or 0
        self._span = self._within(self.marks.first, first), self._within(self.marks.last, last)
        return self._span

    def _within(self, ts: float, bucket: float) -> float:
        # The exact time may be that of a decision that was retracted since.
        return ts if ts < math.inf and self.bucket(tick_of(ts)) == bucket else bucket - 1

    def saved(self, selector: str, tag: str) -> SavedCounters:
        timelines = {
            family: {key: timeline.to_bytes() for key, timeline in timelines.items()}
            for family, timelines in self._families.items()
        }
        return SavedCounters(selector, tag, copy(self.marks), timelines)

    @classmethod
    def restored(cls, saved: SavedCounters) -> Self:
        tally = cls(saved.marks)
        for family, timelines in saved.timelines.items():
            tally._families[family] = {key: Timeline.from_bytes(packed) for key, packed in timelines.items()}
        tally._names.update(
            {family: {key[0] for key in tally._families[family]} - {UNNAMED} for family in _BY_NAME}
        )
        return tally

    def _admits(self, family: Family, key: Key, count: int) -> bool:
        # A name is never dropped, so one that was turned away stays out and has nothing to take back.
        if family in _BY_NAME and key[0] != UNNAMED and key[0] not in (names := self._names[family]):
            if len(names) >= MAX_NAMES:
                return False
            names.add(key[0])
        return count > 0 or family != "confusions"


def _widths(family: Family) -> tuple[int, int]:
    return (HOUR, DAY) if family in _COARSE else (MINUTE, HOUR)
