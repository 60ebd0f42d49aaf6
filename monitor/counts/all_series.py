"""The counters of every series."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Self

from pickwatch.monitor.counts.changes import Change, Changes, Milestones, SavedCounters
from pickwatch.monitor.counts.counters import NO_COUNTERS, Counters
from pickwatch.monitor.pipeline.outcome import Series
from pickwatch.monitor.times import DAY, HOUR, WEEK

Tags = Mapping[str, Counters]
# Seconds are told apart for twice the default wait for a label.
_FINE_SPAN = 2 * HOUR
_FEW = 10


class AllSeries:
    """It never changes. What a change leaves alone is shared with the next one, down to each timeline."""

    def __init__(self, selectors: Mapping[str, Tags], limits: tuple[int, int] = (0, 0)) -> None:
        self.selectors = selectors
        self.limits = limits  # the times up to which buckets are minutes wide, and hours

    @classmethod
    def restored(cls, saved: Iterable[SavedCounters]) -> Self:
        return cls({}).replaced({(each.selector, each.tag): Counters.restored(each) for each in saved})

    def __iter__(self) -> Iterator[tuple[Series, Counters]]:
        for selector, tags in self.selectors.items():
            yield from (((selector, tag), counters) for tag, counters in tags.items())

    def __getitem__(self, series: Series) -> Counters:
        """One that does not exist is empty."""
        return self.tags(series[0]).get(series[1], NO_COUNTERS)

    def tags(self, selector: str) -> Tags:
        return self.selectors.get(selector, {})

    def plus(self, journal: Iterable[Changes]) -> Self:
        by_series = defaultdict[Series, list[Change]](list)
        for changes in journal:
            for series, change in changes.items():
                by_series[series].append(change)
        return self.replaced(
            {series: self._changed(self[series], each) for series, each in by_series.items()}
        )

    def aged(self, limits: tuple[int, int]) -> Self:
        """With old buckets widened. The result depends on the clock alone, not on when the counts came."""
        # Counters that are all in the widest buckets stay the same object, and so are not saved again.
        aging = {series: each for series, each in self if each.marks.touched >= each.marks.hours_through}
        return type(self)(self.selectors, limits).replaced(
            {s: each.aged(*limits) for s, each in aging.items()}
        )

    def without_strays(self, before: float) -> Self:
        """Less the long idle tags of a few decisions each, as a careless client makes them."""
        kept = {
            selector: {
                tag: each
                for tag, each in tags.items()
                if each.marks.touched > before or not 0 < each.selections.total < _FEW or each.marks.promotion
            }
            for selector, tags in self.selectors.items()
        }
        return type(self)({selector: tags for selector, tags in kept.items() if tags}, self.limits)

    def replaced(self, changed: Mapping[Series, Counters]) -> Self:
        copies = {selector: dict(self.tags(selector)) for selector in {series[0] for series in changed}}
        for (selector, tag), counters in changed.items():
            copies[selector][tag] = counters
        return type(self)({**self.selectors, **copies}, self.limits) if changed else self

    def _changed(self, counters: Counters, changes: list[Change]) -> Counters:
        promotions = filter(None, [counters.marks.promotion, *(change.promotion for change in changes)])
        promotion = max(promotions, key=lambda each: each.at, default=None)
        if (epoch := max(change.epoch for change in changes)) > counters.marks.epoch:
            counters = Counters(Milestones(epoch=epoch), {})
        current = [change for change in changes if change.epoch == counters.marks.epoch]
        return counters.aged(*self.limits).plus(current).marked(promotion=promotion)


def bucket_limits(now: float, retention: float) -> tuple[int, int]:
    minutes_through = int(now - _FINE_SPAN) // HOUR * HOUR
    return minutes_through, int(minutes_through - max(retention, WEEK)) // DAY * DAY
