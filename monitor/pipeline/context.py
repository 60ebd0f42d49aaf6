"""What the stages share while they take in one batch: the time, the deltas and the receipt."""

import math
import sys
from collections.abc import Callable, Container, Sequence
from typing import Final

from msgspec.structs import replace

from pickwatch.events.model import Label
from pickwatch.monitor.batch import Receipt
from pickwatch.monitor.counts.changes import ANY_SELECTOR, NO_SERIES
from pickwatch.monitor.counts.deltas import Deltas
from pickwatch.monitor.counts.registry import SeriesRegistry
from pickwatch.monitor.pipeline.outcome import (
    Outcome,
    Pick,
    ReceivedLabel,
    Series,
    UnjoinedLabel,
    meant_for,
    standing_like,
)
from pickwatch.monitor.pipeline.records import StageInputs

# A record is read and written whole, so its size bounds the cost of a late arrival.
MAX_PER_RECORD: Final = 10_000
# When a file counts as received: after any real date, so that its result does not depend on today's.
END_OF_TIME: Final = 2.0**37


class Context:
    """`watches` tells the selectors whose counted decisions are to be noted in `counted`."""

    def __init__(
        self,
        now: float,
        horizon: float,
        registry: SeriesRegistry,
        deltas: Deltas,
        receipt: Receipt,
        watches: Callable[[str], bool] | None = None,
    ) -> None:
        self.now = now
        self.horizon = horizon  # what was received by then is beyond the retention
        self.deltas = deltas
        self.receipt = receipt
        self.limit = MAX_PER_RECORD
        self.label_spacing = 0.0  # the labels of one request all come at once
        self.entered: list[tuple[Outcome, int]] = []  # with their signs, for the unit stage
        self.counted: list[tuple[Outcome, int, bool]] = []  # with their signs, and whether as a forced run
        self._watches = watches
        self._registry = registry

    def count_unit(self, outcome: Outcome, sign: int, is_probe: bool, crowded: bool = False) -> None:
        """Enter the decision that stands for its unit."""
        if is_probe:
            self.deltas.count_probe(outcome, sign)
        else:
            self.deltas.count(outcome, sign, crowded)
        if self._watches is not None and self._watches(outcome.pick.selector):
            self.counted.append((outcome, sign, is_probe))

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

    def expect(self, inputs: StageInputs) -> None:
        registry = self._registry
        if len(registry.live) + len(inputs.traces) + len(inputs.decisions) > registry.limit:
            registry.expect(inputs.tags())

    def has_room(self, item: str, held: int) -> bool:
        if held >= self.limit:
            self.receipt.refuse(item, f"more than {self.limit:,} {item} for one trace or event id")
        return held < self.limit

    def receive(
        self, labels: list[ReceivedLabel], arrivals: Sequence[Label], last_reset: float
    ) -> list[ReceivedLabel]:
        """A record's labels with the posted ones. A repeat keeps the time at which it first came."""
        known = {entry.label: entry for entry in labels}
        for at, label in enumerate(arrivals, 1):
            if label in known and known[label].received > last_reset:
                self.count("labels", "repeated")
            elif self.has_room("labels", len(known)):
                known[label] = ReceivedLabel(label, self.now + at * self.label_spacing)
                self.count("labels", "accepted", not (label.asked or label.withdrawn))
        return list(known.values())

    def revise(self, old: list[Outcome], new: list[Outcome]) -> list[Outcome]:
        """Move the counts from a record's old outcomes to its new ones, and return those that now stand."""
        previous = {each.pick.identity: each for each in old if self._is_open(each)}
        standing = []
        for outcome in new:
            pick = outcome.pick
            series = pick.selector, pick.tag
            epoch = self.epoch(series)
            before = previous.pop(pick.identity, None) if previous else None
            if pick.is_pickless and not self._has_place(series):
                continue
            if before is None and (
                pick.received <= max(epoch, self.horizon) or not self._admits("decisions", series)
            ):
                continue
            outcome = replace(outcome, epoch=epoch) if epoch else outcome
            standing.append(outcome)
            if before is None:
                self.count("decisions", "accepted", int(not pick.is_pickless))
            elif before == outcome:
                continue
            else:
                self.enter(before, -1)
                self.count("decisions", "revised", int(standing_like(before.pick, pick) != pick))
            self.enter(outcome, +1)
        for retracted in previous.values():
            self.enter(retracted, -1)
            self.count("decisions", "retracted", int(not retracted.pick.is_pickless))
        return standing

    def revise_unjoined(
        self, old: Sequence[UnjoinedLabel], new: Sequence[UnjoinedLabel]
    ) -> list[UnjoinedLabel]:
        """The same for labels that belong to no decision."""
        for label in old:
            if label.epoch == self.epoch(_home(label)):
                self.deltas.unjoined(label, _home(label), -1)
        standing = []
        for label in new:
            home = _home(label)
            if label.received > self.epoch(home) and self._admits_unjoined(label):
                standing.append(replace(label, epoch=self.epoch(home)))
                self.deltas.unjoined(label, home, +1)
        return standing

    def _is_open(self, outcome: Outcome) -> bool:
        """Whether it can be taken back: neither did it go with a reset, nor is it final by the retention."""
        return outcome.epoch == self.epoch(outcome.pick.series) and outcome.pick.received > self.horizon

    def enter(self, outcome: Outcome, sign: int) -> None:
        self.deltas.show(outcome, sign)
        self.entered.append((outcome, sign))

    def _has_place(self, series: Series) -> bool:
        """For what is no decision, and so must not be refused."""
        return series in self._registry.live or len(self._registry.live) < self._registry.limit / 2

    def _admits_unjoined(self, label: UnjoinedLabel) -> bool:
        shown_as = meant_for(label.selector, label.service, label.kind), label.tag
        return label.state != "unmatched" or self._admits("labels", shown_as)

    def _admits(self, item: str, series: Series) -> bool:
        if series in self._registry.live or self._registry.admit(series):
            return True
        if self._registry.has_tag(series[1]):
            self.deltas.refused(series)
        self.receipt.refuse(
            item, f"tag {series[1]!r} would pass the limit of {self._registry.limit:.0f} series"
        )
        return False


def file_context(watches: Callable[[str], bool] | None = None) -> Context:
    """For input that is all there at once: nothing expires, and nothing has to be bounded."""
    context = Context(END_OF_TIME, 0.0, SeriesRegistry(math.inf, set(), {}), Deltas(), Receipt(), watches)
    context.limit, context.label_spacing = sys.maxsize, 0.001  # a later line is a later label
    return context


def _home(label: UnjoinedLabel) -> Series:
    return (ANY_SELECTOR, label.tag) if label.state in ("unmatched", "diverted") else NO_SERIES
