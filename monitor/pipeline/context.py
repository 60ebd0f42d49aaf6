"""What the stages share while they take in one batch: the time, the deltas and the receipt."""

import math
from collections.abc import Container, Iterable, Sequence
from typing import Final

from msgspec.structs import replace

from pickwatch.events.model import Label
from pickwatch.monitor.batch import Receipt
from pickwatch.monitor.counts.changes import ANY_SELECTOR, NO_SERIES, Changes
from pickwatch.monitor.counts.deltas import Deltas
from pickwatch.monitor.pipeline.outcome import Outcome, Pick, ReceivedLabel, Series, UnjoinedLabel, meant_for

# A record is read and written whole, so its size bounds the cost of a late arrival.
MAX_PER_RECORD: Final = 10_000
# Clocks may differ or step back by this many seconds. A time that is further ahead is wrong.
CLOCK_SLACK: Final = 3_600


class SeriesRegistry:
    """Which series are live, and when each was last reset. That time is its epoch."""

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


class Context:
    def __init__(
        self, now: float, horizon: float, registry: SeriesRegistry, deltas: Deltas, receipt: Receipt
    ) -> None:
        self.now = now
        self.horizon = horizon  # what was received by then is beyond the retention
        self.deltas = deltas
        self.receipt = receipt
        self._registry = registry
        self._relabelled: list[tuple[Outcome, int]] = []

    def count(self, item: str, outcome: str, amount: int = 1) -> None:
        self.receipt.counts[item, outcome] += amount

    def epoch(self, series: Series) -> float:
        epochs = self._registry.epochs
        return epochs.get(series, 0.0) if epochs else 0.0

    def was_reset(self, pick: Pick) -> bool:
        return pick.received <= self.epoch(pick.series)

    def last_reset(self, tags: Container[str | None]) -> float:
        """What came by then and comes again is new, since a reset may have made us forget it."""
        return max((epoch for (_, tag), epoch in self._registry.epochs.items() if tag in tags), default=0.0)

    def has_room(self, item: str, held: int) -> bool:
        if held >= MAX_PER_RECORD:
            self.receipt.refuse(item, f"more than {MAX_PER_RECORD:,} {item} for one trace or event id")
        return held < MAX_PER_RECORD

    def file(
        self, labels: list[ReceivedLabel], arrivals: Sequence[Label], last_reset: float
    ) -> list[ReceivedLabel]:
        """A record's labels with the posted ones. A repeat keeps the time at which it first came."""
        known = {entry.label: entry for entry in labels}
        for label in arrivals:
            if label in known and known[label].received > last_reset:
                self.count("labels", "repeated")
            elif self.has_room("labels", len(known)):
                known[label] = ReceivedLabel(label, self.now)
                self.count("labels", "accepted")
        return list(known.values())

    def revise(self, old: list[Outcome], new: list[Outcome]) -> list[Outcome]:
        """Move the tallies from a record's old outcomes to its new ones, and return those that now stand."""
        previous = {_identity(each.pick): each for each in old if self._is_open(each)}
        standing = []
        for outcome in new:
            pick = outcome.pick
            series = pick.selector, pick.tag
            epoch = self.epoch(series)
            before = previous.pop(_identity(pick), None) if previous else None
            if before is None and (
                pick.received <= max(epoch, self.horizon) or not self._admits("decisions", series)
            ):
                continue
            outcome = replace(outcome, epoch=epoch) if epoch else outcome
            standing.append(outcome)
            if before is None:
                self.count("decisions", "accepted")
            elif before == outcome:
                continue
            else:
                self._enter(before, -1)
                self.count("decisions", "revised", int(before.pick != pick))
            self._enter(outcome, +1)
        for retracted in previous.values():
            self._enter(retracted, -1)
            self.count("decisions", "retracted")
        return standing

    def revise_unjoined(
        self, old: Sequence[UnjoinedLabel], new: Sequence[UnjoinedLabel]
    ) -> list[UnjoinedLabel]:
        """The same for labels that belong to no decision."""
        for loose in old:
            if loose.epoch == self.epoch(_home(loose)):
                self.deltas.loose(loose, _home(loose), -1)
        standing = []
        for loose in new:
            home = _home(loose)
            if loose.received > self.epoch(home) and self._admits_loose(loose):
                standing.append(replace(loose, epoch=self.epoch(home)))
                self.deltas.loose(loose, home, +1)
        return standing

    def take_relabelled(self) -> list[tuple[Outcome, int]]:
        """The labelled outcomes that were entered or taken back since the last call, for the unit stage."""
        relabelled, self._relabelled = self._relabelled, []
        return relabelled

    def _is_open(self, outcome: Outcome) -> bool:
        """Whether it can be taken back: neither did it go with a reset, nor is it final by the retention."""
        return outcome.epoch == self.epoch(outcome.pick.series) and outcome.pick.received > self.horizon

    def _enter(self, outcome: Outcome, sign: int) -> None:
        self.deltas.show(outcome, sign)
        if outcome.labels is not None:
            self._relabelled.append((outcome, sign))

    def _admits_loose(self, loose: UnjoinedLabel) -> bool:
        shown_as = meant_for(loose.selector, loose.service, loose.kind), loose.tag
        return loose.state != "unmatched" or self._admits("labels", shown_as)

    def _admits(self, item: str, series: Series) -> bool:
        if series in self._registry.live or self._registry.admit(series):
            return True
        self.receipt.refuse(
            item, f"tag {series[1]!r} would pass the limit of {self._registry.limit:.0f} series"
        )
        return False


def after_resets(now: float, epochs: Iterable[float]) -> float:
    """Input that follows a reset is dated after it, even by a clock that is a little behind."""
    return max(
        (math.nextafter(each, math.inf) for each in epochs if now <= each < now + CLOCK_SLACK), default=now
    )


def _identity(pick: Pick) -> tuple[str, str, str]:
    return pick.selector, pick.tag, pick.event_id


def _home(loose: UnjoinedLabel) -> Series:
    return (ANY_SELECTOR, loose.tag) if loose.state in ("unmatched", "diverted") else NO_SERIES
