"""The counts of one series. They only ever add and subtract, so the order of the input cannot matter."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from heapq import nlargest
from itertools import chain
from typing import Any, Self, TypeVar, cast

import numpy as np
from msgspec.structs import replace

from pickwatch.events.identity import hash_rank
from pickwatch.monitor.counts import keys
from pickwatch.monitor.counts.amounts import Amounts, add_amounts, by_family
from pickwatch.monitor.counts.buckets import (
    EMPTY,
    Ints,
    Timeline,
    summed,
    timeline_from,
)
from pickwatch.monitor.counts.changes import Change, Milestones, SavedCounters
from pickwatch.monitor.counts.keys import MAX_NAMES
from pickwatch.monitor.times import DAY, HOUR, MINUTE, rounded_up, tick_of

K = TypeVar("K", bound=keys.Key)
T = TypeVar("T")
Family = dict[Any, Timeline]
_EXAMPLES_KEPT = 8  # more than are shown, so that some are left after corrections
_EARLY_DECISIONS = 10
_MOST_DERIVED, _UNKNOWN = 32, object()


class Counters:
    """It never changes, so any thread may read it, and the same object always means the same counts."""

    def __init__(self, marks: Milestones, families: Mapping[type, Family]) -> None:
        self.marks = marks
        self._families = families
        self._derived: dict[Hashable, Any] = {}

    def family(self, kind: type[K]) -> list[tuple[K, Timeline]]:
        family = self._families.get(kind)
        return [entry for entry in family.items() if entry[1].total > 0] if family else []

    def derived(self, work: Callable[..., T], *arguments: Hashable) -> T:
        """`work(self, *arguments)`, remembered. Most reads ask what the last did, and many ask a baseline."""
        return self.remembered((work, *arguments), lambda: work(self, *arguments))

    def remembered(self, key: Hashable, work: Callable[[], T]) -> T:
        if (found := self._derived.get(key, _UNKNOWN)) is _UNKNOWN:
            if len(self._derived) >= _MOST_DERIVED:
                self._derived = {}
            found = self._derived[key] = work()
        return cast(T, found)

    def __getitem__(self, key: keys.Key) -> Timeline:
        return self._families.get(type(key), {}).get(key, EMPTY)

    def total(self, *names: str) -> int:
        return sum([self._totals.get(name, 0) for name in names])

    @cached_property
    def _totals(self) -> dict[str, int]:
        totals = self._families.get(keys.Total, {}).items()
        return {key.what: line.total for key, line in totals if key == keys.Total(key.what)}

    @cached_property
    def selections(self) -> Timeline:
        return self[keys.Selections()]

    @cached_property
    def span(self) -> tuple[float, float]:
        """When it began and ended, but for a few decisions long before the rest, as from a bad clock."""
        early = min(_EARLY_DECISIONS, self.selections.total // 100)
        first = self.selections.first_after_gap(HOUR, skipping=early) or math.inf
        return self._exact(self.marks.first, first), self._exact(self.marks.last, self.selections.last() or 0)

    @cached_property
    def has_delayed_labels(self) -> bool:
        return any(key.judge_delayed for key, _ in self.family(keys.Counted)) or any(
            key.delayed for key, _ in self.family(keys.Probed)
        )

    @cached_property
    def last_late_gold(self) -> int:
        """The time of the last decision whose gold label came after it, unasked."""
        late = (
            line for key, line in self.family(keys.Counted) if key.gold_delayed and not key.standing.asked
        )
        return max((line.last() or 0 for line in late), default=0)

    @cached_property
    def judge(self) -> str | None:
        """The judge of the latest score. The scores of an earlier judge say nothing of this one."""
        scored = (
            (line.last(), key.judge or "")
            for key, line in self.family(keys.Counted)
            if key.judge_level is not None
        )
        return max(scored, default=(0, ""))[1] or None

    @cached_property
    def names(self) -> frozenset[str] | None:
        """The candidates that were ever picked, a target or probed. None if there are too many to know."""
        kinds: list[type[keys.NamedKey]] = [keys.Picked, keys.Targeted, keys.Probed]
        if any(len(_names_in(self._families.get(kind, {}))) >= MAX_NAMES for kind in kinds):
            return None
        return frozenset(key.name for kind in kinds for key, _ in self.family(kind))

    @cached_property
    def examples(self) -> dict[tuple[str, str], list[keys.Example]]:
        return _by_confusion(self._families.get(keys.Example, {}))

    def bucket(self, tick: int, kind: type[keys.Key] = keys.Selections) -> int:
        """The end of the bucket that now holds a second."""
        if tick > self.marks.minutes_through:
            return tick
        widths = (width for through, width in _widths(self.marks, kind) if tick <= through)
        return rounded_up(tick, next(widths, 1))

    def bucket_end(self, time: float, kind: type[keys.Key] = keys.Selections) -> float:
        return time if time == math.inf else self.bucket(math.ceil(time), kind)

    def buckets(self, parts: Iterable[tuple[Ints, bool]]) -> tuple[Ints, Ints, Ints]:
        """Starts, counts and flagged counts, from the columns of timelines, each flagged or not."""
        rows = [np.vstack([columns, columns[1] * is_flagged]) for columns, is_flagged in parts]
        ends, n, flagged = summed(np.hstack([np.empty((3, 0), np.int64), *rows]))
        limits = np.array([self.marks.hours_through, self.marks.minutes_through])
        return ends - np.array([HOUR, MINUTE, 1])[limits.searchsorted(ends)], n, flagged

    def plus(self, changes: Sequence[Change]) -> Self:
        marks = self.marks
        for change in changes:
            first, last = min(marks.first, change.first), max(marks.last, change.last)
            marks = replace(marks, first=first, last=last, touched=max(marks.touched, change.touched))
        added = by_family(chain.from_iterable(change.entries() for change in changes))
        families = {kind: self._family_plus(kind, each) for kind, each in added.items()}
        families = {**self._families, **families}
        if keys.Example in added:
            families[keys.Example] = _pruned(families[keys.Example], families.get(keys.Confused, {}))
        return type(self)(marks, families)

    def marked(self, **marks: Any) -> Self:
        return type(self)(replace(self.marks, **marks), self._families)

    def aged(self, minutes_through: int, hours_through: int) -> Self:
        if minutes_through <= self.marks.minutes_through:
            return self
        hours_through = max(hours_through, self.marks.hours_through)
        marks = replace(self.marks, minutes_through=minutes_through, hours_through=hours_through)
        families = {
            kind: {key: _coarsened(timeline, marks, kind) for key, timeline in family.items()}
            for kind, family in self._families.items()
        }
        return type(self)(marks, families)

    def saved(self, selector: str, tag: str) -> SavedCounters:
        timelines = [(key, line.to_bytes()) for each in self._families.values() for key, line in each.items()]
        return SavedCounters(selector, tag, self.marks, timelines)

    @classmethod
    def restored(cls, saved: SavedCounters) -> Self:
        families = defaultdict[type, Family](dict)
        for key, packed in saved.entries():
            families[type(key)][key] = timeline_from(packed)
        return cls(saved.marks, dict(families))

    def _family_plus(self, kind: type[keys.Key], added: dict[Any, Amounts]) -> Family:
        family = dict(self._families.get(kind, {}))
        if issubclass(kind, keys.NamedKey) and len(family) + len(added) > kind.limit:
            added = _within_limit(added, family)
        for key, amounts in added.items():
            timeline = family.get(key, EMPTY).plus(amounts)
            is_old = min(amounts) <= self.marks.minutes_through
            family[key] = _coarsened(timeline, self.marks, kind) if is_old else timeline
        if kind is keys.Confused and len(family) > 2 * MAX_NAMES:
            return dict(nlargest(MAX_NAMES, family.items(), key=lambda entry: entry[1].total))
        return family

    def _exact(self, ts: float, bucket: float) -> float:
        # The exact time may be that of a decision that was retracted since.
        return ts if ts < math.inf and self.bucket(tick_of(ts)) == bucket else bucket - 1


NO_COUNTERS = Counters(Milestones(), {})


def _names_in(family: Family) -> set[str]:
    return {key.name for key in family} - {keys.UNNAMED}


def _by_confusion(examples: Family) -> dict[tuple[str, str], list[keys.Example]]:
    """In an order that is the same on every replica."""
    found = defaultdict[tuple[str, str], list[keys.Example]](list)
    standing = (key for key, line in examples.items() if line.total > 0)
    for key in sorted(standing, key=lambda key: (-key.day, hash_rank(key.event_id))):
        found[key.target, key.chosen].append(key)
    return dict(found)


def _pruned(examples: Family, confusions: Family) -> Family:
    if len(examples) <= 2 * _EXAMPLES_KEPT * len(confusions):
        return examples
    pairs = {(key.target, key.chosen) for key in confusions}
    kept = (each for pair, each in _by_confusion(examples).items() if pair in pairs)
    return {key: examples[key] for each in kept for key in each[:_EXAMPLES_KEPT]}


def _within_limit(added: dict[Any, Amounts], family: Family) -> dict[Any, Amounts]:
    """A name is never dropped, so one that was turned away stays out and has nothing to take back."""
    kept: dict[Any, Amounts] = {}
    names = {key.name: key.group for key in family if key.name != keys.UNNAMED}
    sizes = Counter(names.values())
    for key, amounts in added.items():
        has_room = (
            sizes[key.group] < key.limit and len(names) < MAX_NAMES
        )  # a log can name any number of groups
        if has_room and key.name != keys.UNNAMED and key.name not in names:
            names[key.name] = key.group
            sizes[key.group] += 1
        if key.name in names:
            kept[key] = amounts
        elif key.counts_unnamed:
            add_amounts(kept, replace(key, name=keys.UNNAMED), amounts)
    return kept


def _widths(marks: Milestones, kind: type[keys.Key]) -> list[tuple[int, int]]:
    """Up to which time buckets are how wide, the widest first."""
    widest, middling = (DAY, HOUR) if kind.is_coarse else (HOUR, MINUTE)
    return [(marks.hours_through, widest), (marks.minutes_through, middling)]


def _coarsened(timeline: Timeline, marks: Milestones, kind: type[keys.Key]) -> Timeline:
    for through, width in _widths(marks, kind):
        timeline = timeline.coarsened(through, width)
    return timeline
