"""The tallies of every series, and which tag each new one took over from."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from pickwatch.events.model import UNTAGGED
from pickwatch.monitor.ledger import Change, Series
from pickwatch.monitor.rules import WEEK, Rules
from pickwatch.monitor.tally import HOUR, Milestones, SavedTally, Tally
from pickwatch.monitor.timeline import tick_of

# Seconds are told apart for twice the default wait for a label.
_FINE_SPAN = 2 * HOUR


class Book:
    def __init__(self, rules: Rules, saved: Iterable[SavedTally]) -> None:
        self._rules = rules
        self._selectors: defaultdict[str, dict[str, Tally]] = defaultdict(dict)
        self._incumbents: defaultdict[str, dict[str, str | None]] = defaultdict(dict)
        self._earliest_change: dict[str, float] = {}
        self._unsaved: set[Series] = set()
        self._minutes_through = self._hours_through = 0
        for each in saved:
            self._selectors[each.selector][each.tag] = Tally.restored(each)

    def __iter__(self) -> Iterator[tuple[Series, Tally]]:
        for selector, tags in self._selectors.items():
            yield from (((selector, tag), tally) for tag, tally in tags.items())

    def tags(self, selector: str) -> dict[str, Tally]:
        return self._selectors.get(selector, {})

    def get(self, selector: str, tag: str) -> Tally | None:
        return self.tags(selector).get(tag)

    def apply(self, changes: dict[Series, Change]) -> None:
        for (selector, tag), change in changes.items():
            tags = self._selectors[selector]
            if change.reset or tag not in tags:
                tags[tag] = Tally(Milestones(reset_at=change.touched if change.reset else -math.inf))
                tags[tag].coarsen(self._minutes_through, self._hours_through)
            tags[tag].apply(change)
            ticks = [tick for family, _, tick in change.counts if family == "selections"]
            earliest = 0 if change.reset else min(ticks, default=math.inf)
            self._earliest_change[selector] = min(earliest, self._earliest_change.get(selector, math.inf))
        self._unsaved.update(changes)

    def age(self, now: float) -> None:
        """Widen old buckets. The result depends on the clock alone, not on when the counts came."""
        minutes_through = int(now - _FINE_SPAN) // HOUR * HOUR
        if minutes_through <= self._minutes_through:
            return
        hours_through = minutes_through - math.ceil(max(self._rules.retention, WEEK) / HOUR) * HOUR
        for (selector, tag), tally in self:
            if selector and tally.marks.incumbent is None and tally.marks.first <= hours_through + HOUR:
                tally.marks.incumbent = (self.incumbent(selector, tag),)
                self._unsaved.add((selector, tag))
        for _, tally in self:
            tally.coarsen(minutes_through, hours_through)
        self._incumbents.clear()
        self._minutes_through, self._hours_through = minutes_through, hours_through

    def unsaved(self) -> list[SavedTally]:
        return [self._selectors[selector][tag].saved(selector, tag) for selector, tag in self._unsaved]

    def mark_saved(self) -> None:
        self._unsaved.clear()

    def incumbent(self, selector: str, tag: str) -> str | None:
        """The tag that made the most decisions in the last hour of traffic before this one's first."""
        tags, known = self.tags(selector), self._incumbents[selector]
        if (settled := tags[tag].marks.incumbent) is not None:
            return settled[0]
        # Only a decision dated before a tag began can change whom it took over from.
        if (earliest := self._earliest_change.pop(selector, None)) is not None:
            for stale in [other for other in known if _first_bucket(tags[other]) >= earliest]:
                del known[stale]
        if tag not in known:
            known[tag] = _busiest_before(tags[tag], tags)
        return known[tag]


def _first_bucket(tally: Tally) -> float:
    return tally.timeline("selections").first() or math.inf


def began(tally: Tally) -> float:
    """The time of the first decision that still stands."""
    first, bucket = tally.marks.first, _first_bucket(tally)
    return first if first < math.inf and tally.bucket(tick_of(first)) == bucket else bucket - 1


def _busiest_before(newcomer: Tally, tags: dict[str, Tally]) -> str | None:
    start, through = began(newcomer), _first_bucket(newcomer)
    rivals = {
        tag: tally.timeline("selections")
        for tag, tally in tags.items()
        if tally.marks.first < start and tag != UNTAGGED and began(tally) < start
    }
    if not rivals:
        return None
    end = max(timeline.last(through) or 0 for timeline in rivals.values())
    # A tie goes to the tag that has run the longest.
    return min(rivals, key=lambda tag: (-rivals[tag].between(end - HOUR, end), began(tags[tag]), tag))
