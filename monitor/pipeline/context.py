"""What the stages share while they take in one batch: the time, the ledger and the receipt."""

import math
from collections.abc import Container, Iterable, Sequence
from typing import Final

from msgspec.structs import replace

from pickwatch.events.model import Label
from pickwatch.monitor.batch import Receipt
from pickwatch.monitor.counts.changes import ANY_SELECTOR, NO_SERIES, Changes
from pickwatch.monitor.counts.deltas import Ledger
from pickwatch.monitor.pipeline.outcome import Filed, Outcome, Pick, Series, Stray, meant_for

# A record is read and written whole, so its size bounds the cost of a late arrival.
MAX_PER_RECORD: Final = 10_000
# Clocks may differ or step back by this many seconds. A time that is further ahead is wrong.
CLOCK_SLACK: Final = 3_600


class Roster:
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

    def reset(self, series: Series, epoch: float, ledger: Ledger) -> None:
        if epoch > self.epochs.get(series, 0.0):
            self.epochs[series] = epoch
            self.live.discard(series)
            ledger.restart(series)


class Step:
    def __init__(self, now: float, horizon: float, roster: Roster, ledger: Ledger, receipt: Receipt) -> None:
        self.now = now
        self.horizon = horizon  # what was received by then is beyond the retention
        self.ledger = ledger
        self.receipt = receipt
        self._roster = roster
        self._regraded: list[tuple[Outcome, int]] = []

    def count(self, item: str, outcome: str, amount: int = 1) -> None:
        self.receipt.counts[item, outcome] += amount

    def epoch(self, series: Series) -> float:
        epochs = self._roster.epochs
        return epochs.get(series, 0.0) if epochs else 0.0

    def was_reset(self, pick: Pick) -> bool:
        return pick.received <= self.epoch(pick.series)

    def last_reset(self, tags: Container[str | None]) -> float:
        """What came by then and comes again is new, since a reset may have made us forget it."""
        return max((epoch for (_, tag), epoch in self._roster.epochs.items() if tag in tags), default=0.0)

    def has_room(self, item: str, held: int) -> bool:
        if held >= MAX_PER_RECORD:
            self.receipt.refuse(item, f"more than {MAX_PER_RECORD:,} {item} for one trace or event id")
        return held < MAX_PER_RECORD

    def file(self, labels: list[Filed], arrivals: Sequence[Label], last_reset: float) -> list[Filed]:
        """A record's labels with the posted ones. A repeat keeps the time at which it first came."""
        known = {filed.label: filed for filed in labels}
        for label in arrivals:
            if label in known and known[label].received > last_reset:
                self.count("labels", "repeated")
            elif self.has_room("labels", len(known)):
                known[label] = Filed(label, self.now)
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

    def restray(self, old: Sequence[Stray], new: Sequence[Stray]) -> list[Stray]:
        """The same for labels that belong to no decision."""
        for stray in old:
            if stray.epoch == self.epoch(_home(stray)):
                self.ledger.stray(stray, _home(stray), -1)
        standing = []
        for stray in new:
            home = _home(stray)
            if stray.received > self.epoch(home) and self._admits_stray(stray):
                standing.append(replace(stray, epoch=self.epoch(home)))
                self.ledger.stray(stray, home, +1)
        return standing

    def take_regraded(self) -> list[tuple[Outcome, int]]:
        """The labelled outcomes that were entered or taken back since the last call, for the unit stage."""
        regraded, self._regraded = self._regraded, []
        return regraded

    def _is_open(self, outcome: Outcome) -> bool:
        """Whether it can be taken back: neither did it go with a reset, nor is it final by the retention."""
        return outcome.epoch == self.epoch(outcome.pick.series) and outcome.pick.received > self.horizon

    def _enter(self, outcome: Outcome, sign: int) -> None:
        self.ledger.show(outcome, sign)
        if outcome.grade is not None:
            self._regraded.append((outcome, sign))

    def _admits_stray(self, stray: Stray) -> bool:
        shown_as = meant_for(stray.selector, stray.service, stray.kind), stray.tag
        return stray.state != "unmatched" or self._admits("labels", shown_as)

    def _admits(self, item: str, series: Series) -> bool:
        if series in self._roster.live or self._roster.admit(series):
            return True
        self.receipt.refuse(
            item, f"tag {series[1]!r} would pass the limit of {self._roster.limit:.0f} series"
        )
        return False


def after_resets(now: float, epochs: Iterable[float]) -> float:
    """Input that follows a reset is dated after it, even by a clock that is a little behind."""
    return max(
        (math.nextafter(each, math.inf) for each in epochs if now <= each < now + CLOCK_SLACK), default=now
    )


def _identity(pick: Pick) -> tuple[str, str, str]:
    return pick.selector, pick.tag, pick.event_id


def _home(stray: Stray) -> Series:
    return (ANY_SELECTOR, stray.tag) if stray.state in ("unmatched", "diverted") else NO_SERIES
