"""The counts of one series. They only ever add and subtract, so the order of the input cannot matter."""

import math
from collections import Counter, defaultdict
from copy import copy
from heapq import nlargest
from itertools import product
from typing import Self

import numpy as np
from msgspec import Struct

from pickwatch.monitor.ledger import UNNAMED, Change, Family, Key, Promotion
from pickwatch.monitor.timeline import Ints, Timeline, rounded_up, tick_of

MINUTE, HOUR, DAY = 60, 3_600, 86_400
# Above any real tool library. A retriever's documents pass it, and their later names are not told apart.
MAX_NAMES = 2_000
_BY_NAME: tuple[Family, ...] = ("picks", "targets", "probes")
# These have many keys and are read only over long windows, so their old buckets are wider still.
_COARSE: tuple[Family, ...] = (*_BY_NAME, "delays", "sampling")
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


class SavedTally(Struct, array_like=True):
    selector: str
    tag: str
    marks: Milestones
    timelines: dict[Family, dict[Key, bytes]]


class Tally:
    def __init__(self, marks: Milestones | None = None) -> None:
        self.marks = marks or Milestones()
        self._versions = Counter[Family]()
        self._families: defaultdict[Family, dict[Key, Timeline]] = defaultdict(dict)
        self._names: defaultdict[Family, set[str]] = defaultdict(set)

    def apply(self, change: Change) -> None:
        marks = self.marks
        marks.first, marks.last = min(marks.first, change.first), max(marks.last, change.last)
        marks.touched = max(marks.touched, change.touched)
        for (family, key, tick), count in change.counts.items():
            if family == "probes" and not self._admits(family, key, count):
                key = (UNNAMED, *key[1:])  # it is evidence for the verdict all the same
            timeline = self._families[family].get(key)
            if timeline is None and self._admits(family, key, count):
                timeline = self._families[family][key] = Timeline()
            if timeline is not None:
                timeline.add(tick if tick > marks.minutes_through else self.bucket(tick, family), count)
        self._versions.update({family for family, _, _ in change.counts})
        if len(confusions := self._families["confusions"]) > 2 * MAX_NAMES:
            self._families["confusions"] = dict(nlargest(MAX_NAMES, confusions.items(), lambda c: c[1].total))

    def bucket(self, tick: int, family: Family = "selections") -> int:
        """The end of the bucket that now holds a second."""
        if tick > self.marks.minutes_through:
            return tick
        middling, widest = _widths(family)
        return rounded_up(tick, widest if tick <= self.marks.hours_through else middling)

    def starts(self, ends: Ints) -> Ints:
        marks = self.marks
        widths: Ints = np.select(
            [ends <= marks.hours_through, ends <= marks.minutes_through], [HOUR, MINUTE], 1
        )
        return ends - widths

    def coarsen(self, minutes_through: int, hours_through: int) -> None:
        marks = self.marks
        marks.minutes_through = max(marks.minutes_through, minutes_through)
        marks.hours_through = max(marks.hours_through, hours_through)
        for family, timelines in self._families.items():
            self._versions[family] += 1
            middling, widest = _widths(family)
            for timeline in timelines.values():
                timeline.coarsen(marks.hours_through, widest)
                timeline.coarsen(marks.minutes_through, middling)

    def family(self, family: Family) -> list[tuple[Key, Timeline]]:
        return [(key, timeline) for key, timeline in self._families[family].items() if timeline.total > 0]

    def timeline(self, family: Family, *key: object) -> Timeline:
        return self._families[family].get(key, _EMPTY)

    def version(self, *families: Family) -> object:
        """Changes whenever one of the families does, or with none named, whenever anything does."""
        return self, sum(map(self._versions.__getitem__, families)) if families else self._versions.total()

    def shown(self, what: str) -> int:
        return self.timeline("shown", what).total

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
        selections = self.timeline("selections")
        strays = min(_STRAY_DECISIONS, selections.total // 100)
        return self._within(self.marks.first, selections.first_after_gap(HOUR, skipping=strays) or math.inf)

    def ended(self) -> float:
        return self._within(self.marks.last, self.timeline("selections").last() or 0)

    def _within(self, ts: float, bucket: float) -> float:
        # The exact time may be that of a decision that was retracted since.
        return ts if ts < math.inf and self.bucket(tick_of(ts)) == bucket else bucket - 1

    def saved(self, selector: str, tag: str) -> SavedTally:
        timelines = {
            family: {key: timeline.to_bytes() for key, timeline in timelines.items()}
            for family, timelines in self._families.items()
        }
        return SavedTally(selector, tag, copy(self.marks), timelines)

    @classmethod
    def restored(cls, saved: SavedTally) -> Self:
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
