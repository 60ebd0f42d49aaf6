"""What the stages share while they take in one batch: the time, the ledger and the receipt."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct, field

from pickwatch.events.model import Decision, Label
from pickwatch.monitor.facts import Reading
from pickwatch.monitor.ledger import ANY_SELECTOR, Ledger, Series
from pickwatch.monitor.outcome import Filed, Outcome, Pick, Stray

# A record is read and written whole, so its size bounds the cost of a late arrival.
MAX_PER_RECORD = 10_000


class Batch(Struct, gc=False):
    reading: Reading | None = None
    decisions: Sequence[Decision] = ()
    labels: Sequence[Label] = ()
    logs: bool = False  # the reading is of log records, not spans
    unread: Sequence[tuple[str, str]] = ()  # the item and the cause, for each line that could not be parsed

    @property
    def size(self) -> int:
        spans = self.reading.items if self.reading else 0
        return spans + len(self.decisions) + len(self.labels) + len(self.unread)


class Receipt(Struct, gc=False):
    """What became of a batch. Whatever is not refused is stored."""

    size: int = 0
    refusals: list[str] = field(default_factory=list)
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)  # by item and outcome

    def refuse(self, item: str, cause: str) -> None:
        self.refusals.append(cause)
        self.counts[item, "refused"] += 1

    def account_for(self, reading: Reading, item: str) -> None:
        """Close the count, so that each span or log record has exactly one outcome."""
        for cause in reading.refusals:
            self.refuse(item, cause)
        others = sum(self.counts[item, outcome] for outcome in ("refused", "expired", "repeated"))
        self.counts[item, "accepted"] = max(reading.items - others, 0)
        self.counts.update({("gaps", gap): count for gap, count in reading.gaps.items()})


class Destination(Protocol):
    """What the ways in need of a monitor."""

    def ingest(self, batches: Sequence[Batch]) -> list[Receipt]: ...

    def count(self, item: str, outcome: str, amount: int = 1) -> None: ...


class Roster:
    """Which series are live, and when each was last reset."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.live: set[Series] = set()
        self.reset_at: dict[Series, float] = {}

    def admit(self, series: Series) -> bool:
        if len(self.live) < self.limit:
            self.live.add(series)
        return series in self.live

    def was_reset(self, series: Series, received: float) -> bool:
        return received <= self.reset_at.get(series, -math.inf)


class Step:
    def __init__(self, batch: Batch, now: float, horizon: float, roster: Roster, ledger: Ledger) -> None:
        self.now = now
        self.horizon = horizon  # nothing dated at or before it can still be told from a repeat
        self.ledger = ledger
        self.receipt = Receipt(batch.size)
        self.carrier = "log_records" if batch.logs else "spans"  # what facts are counted as
        self.regraded: list[tuple[Outcome | None, Outcome | None]] = []  # for the unit stage
        self._roster = roster

    def was_reset(self, pick: Pick) -> bool:
        return self._roster.was_reset((pick.selector, pick.tag), pick.received)

    def is_too_old(self, item: str, ts: float | None) -> bool:
        if not ts or ts > self.horizon:
            return False
        self.receipt.refusals.append(f"dated {(self.now - ts) / 86_400:.1f} days ago, beyond the retention")
        self.receipt.counts[item, "expired"] += 1
        return True

    def has_room(self, item: str, held: int) -> bool:
        if held >= MAX_PER_RECORD:
            self.receipt.refuse(item, f"more than {MAX_PER_RECORD} {item} for one trace or event id")
        return held < MAX_PER_RECORD

    def file(self, labels: list[Filed], arrivals: Sequence[Label]) -> None:
        """Add posted labels to a record's own. A repeat keeps the time at which it first came."""
        known = {filed.label for filed in labels}
        for label in arrivals:
            if label in known:
                self.receipt.counts["labels", "repeated"] += 1
            elif self.has_room("labels", len(labels)):
                known.add(label)
                labels.append(Filed(label, self.now))
                self.receipt.counts["labels", "accepted"] += 1

    def revise(self, old: Sequence[Outcome], new: Sequence[Outcome]) -> list[Outcome]:
        """Move the tallies from a record's old outcomes to its new ones, and return those that now stand."""
        previous = {_identity(outcome.pick): outcome for outcome in old if not self.was_reset(outcome.pick)}
        standing = []
        for outcome in new:
            pick = outcome.pick
            before = previous.pop(_identity(pick), None) if previous else None
            if before is None and not self._admits(pick):
                continue
            standing.append(outcome)
            if before != outcome:
                self._swap(before, outcome)
                if before is None or before.pick != pick:
                    self.receipt.counts["decisions", "accepted" if before is None else "revised"] += 1
        for retracted in previous.values():
            self._swap(retracted, None)
            self.receipt.counts["decisions", "retracted"] += 1
        return standing

    def restray(self, old: Sequence[Stray], new: Sequence[Stray]) -> list[Stray]:
        """The same for labels that belong to no decision."""
        for stray in old:
            if not self._is_forgotten(stray):
                self.ledger.stray(stray, -1)
        standing = [stray for stray in new if not self._is_forgotten(stray) and self._admits_stray(stray)]
        for stray in standing:
            self.ledger.stray(stray, +1)
        return standing

    def _swap(self, old: Outcome | None, new: Outcome | None) -> None:
        if old is not None:
            self.ledger.show(old, -1)
        if new is not None:
            self.ledger.show(new, +1)
        if (old and old.grade) or (new and new.grade):
            self.regraded.append((old, new))

    def _admits(self, pick: Pick) -> bool:
        return not self.was_reset(pick) and self._has_series("decisions", (pick.selector, pick.tag))

    def _admits_stray(self, stray: Stray) -> bool:
        return stray.state != "unmatched" or self._has_series("labels", (ANY_SELECTOR, stray.tag))

    def _has_series(self, item: str, series: Series) -> bool:
        if series in self._roster.live or self._roster.admit(series):
            return True
        self.receipt.refuse(item, f"tag {series[1]!r} would pass the limit of {self._roster.limit} series")
        return False

    def _is_forgotten(self, stray: Stray) -> bool:
        return stray.state == "unmatched" and self._roster.was_reset(
            (ANY_SELECTOR, stray.tag), stray.received
        )


def _identity(pick: Pick) -> tuple[str, str, str]:
    return pick.selector, pick.tag, pick.event_id
