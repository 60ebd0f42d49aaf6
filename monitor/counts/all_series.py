"""The tallies of every series, and the baselines."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from pickwatch.monitor.config import WEEK, Rules
from pickwatch.monitor.counts.changes import Changes, Promotion
from pickwatch.monitor.counts.counters import DAY, HOUR, Counters, Milestones, SavedCounters
from pickwatch.monitor.pipeline.outcome import Series
from pickwatch.monitor.verdicts.baseline import Incumbents
from pickwatch.monitor.verdicts.turns import in_turns

# Seconds are told apart for twice the default wait for a label.
_FINE_SPAN = 2 * HOUR


class AllSeries:
    def __init__(self, rules: Rules, saved: Iterable[SavedCounters]) -> None:
        self._rules = rules
        self._selectors: defaultdict[str, dict[str, Counters]] = defaultdict(dict)
        self._incumbents: dict[str, Incumbents] = {}
        self._promoted: dict[str, str] = {}
        self._unsaved: dict[Series, int] = {}  # the revision at which each last changed
        self.revision = 0
        self._changed_at: dict[str, int] = {}  # likewise for each selector
        self._minutes_through = self._hours_through = 0
        for each in saved:
            self._selectors[each.selector][each.tag] = Counters.restored(each)
            self._promote(each.selector, each.tag, each.marks.promotion)

    def __iter__(self) -> Iterator[tuple[Series, Counters]]:
        for selector, tags in self._selectors.items():
            yield from (((selector, tag), tally) for tag, tally in tags.items())

    def of_tag(self, tag: str | None) -> Iterable[tuple[Series, Counters]]:
        """The tag's series, or with no tag, all of them."""
        if tag is None:
            return self
        return (((selector, tag), tags[tag]) for selector, tags in self._selectors.items() if tag in tags)

    def selectors(self) -> Iterable[str]:
        return self._selectors.keys()

    def tags(self, selector: str) -> dict[str, Counters]:
        return self._selectors.get(selector, {})

    def get(self, selector: str, tag: str) -> Counters | None:
        tags = self._selectors.get(selector)
        return tags.get(tag) if tags else None

    def apply(self, changes: Changes) -> None:
        self.revision += 1
        for (selector, tag), change in in_turns(changes.items()):
            tags = self._selectors[selector]
            earliest = min(
                (tick for family, _, tick in change.counts if family == "selections"), default=math.inf
            )
            if tag not in tags or change.epoch > tags[tag].marks.epoch:
                earliest, promotion = (0, tags[tag].marks.promotion) if tag in tags else (earliest, None)
                tags[tag] = Counters(Milestones(epoch=change.epoch, promotion=promotion))
                tags[tag].coarsen(self._minutes_through, self._hours_through)
            if change.epoch == tags[tag].marks.epoch:
                tags[tag].apply(change)
            self._promote(selector, tag, change.promotion)
            if selector in self._incumbents:
                self._incumbents[selector].note_change(earliest)
            self._unsaved[selector, tag] = self._changed_at[selector] = self.revision

    def version(self, selector: str) -> object:
        """Changes whenever one of the selector's tallies does."""
        return self._changed_at.get(selector), self._minutes_through

    def baseline(self, selector: str) -> str | None:
        """The baseline setting, or the tag that was last promoted over it."""
        promotion = self._promotion(selector)
        is_current = promotion is not None and promotion.over == self._rules.baseline
        return self._promoted[selector] if is_current else self._rules.baseline

    def promoted_at(self, selector: str) -> float:
        promotion = self._promotion(selector)
        return promotion.at if promotion else 0.0

    def _promotion(self, selector: str) -> Promotion | None:
        tag = self._promoted.get(selector)
        return None if tag is None else self._selectors[selector][tag].marks.promotion

    def _promote(self, selector: str, tag: str, promotion: Promotion | None) -> None:
        if promotion is not None and promotion.at > self.promoted_at(selector):
            self._promoted[selector] = tag
            self._selectors[selector][tag].marks.promotion = promotion

    def age(self, now: float) -> None:
        """Widen old buckets. The result depends on the clock alone, not on when the counts came."""
        minutes_through = int(now - _FINE_SPAN) // HOUR * HOUR
        if minutes_through <= self._minutes_through:
            return
        hours_through = int(minutes_through - max(self._rules.retention, WEEK)) // DAY * DAY
        for (selector, tag), tally in self:
            if selector and tally.marks.incumbent is None and tally.began() <= hours_through + HOUR:
                tally.marks.incumbent = (self.incumbent(selector, tag),)
                self._unsaved[selector, tag] = self.revision = self.revision + 1
        for _, tally in in_turns(self):
            tally.coarsen(minutes_through, hours_through)
        self._incumbents.clear()
        self._minutes_through, self._hours_through = minutes_through, hours_through

    def unsaved(self) -> list[SavedCounters]:
        return [
            self._selectors[selector][tag].saved(selector, tag) for selector, tag in in_turns(self._unsaved)
        ]

    def mark_saved(self, revision: int) -> None:
        self._unsaved = {series: changed for series, changed in self._unsaved.items() if changed > revision}

    def incumbent(self, selector: str, tag: str) -> str | None:
        tags = self.tags(selector)
        if (settled := tags[tag].marks.incumbent) is not None:
            return settled[0]
        if selector not in self._incumbents:
            self._incumbents[selector] = Incumbents(tags)
        return self._incumbents[selector].of(tag)
