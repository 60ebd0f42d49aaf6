"""What the ways in hand to a monitor, and what they get back."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Protocol

from msgspec import Struct, field

from pickwatch.events.model import Decision, Label
from pickwatch.monitor.traces.facts import Reading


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

    @property
    def is_only_spans(self) -> bool:
        has_labels = self.labels or (self.reading and self.reading.labels)
        return not (self.logs or self.decisions or self.unread or has_labels)

    def receipt(self) -> "Receipt":
        return Receipt(self.size, "log_records" if self.logs else "spans")


class Receipt(Struct, gc=False):
    """What became of a batch. Whatever is not refused is stored."""

    size: int = 0
    carrier: str = "spans"  # what the batch's facts are counted as
    refusals: list[str] = field(default_factory=list)
    # By item and outcome. A Counter would cost more to make than a small request can spare.
    counts: dict[tuple[str, str], int] = field(default_factory=partial(defaultdict, int))

    def refuse(self, item: str, cause: str, outcome: str = "refused") -> None:
        self.refusals.append(cause)
        self.counts[item, outcome] += 1

    def close(self, reading: Reading | None) -> None:
        """Count the rest, so that each span or log record has exactly one outcome."""
        if reading is None:
            return
        for cause in reading.refusals:
            self.refuse(self.carrier, cause)
        others = sum(
            self.counts.get((self.carrier, outcome), 0) for outcome in ("refused", "expired", "repeated")
        )
        self.counts[self.carrier, "accepted"] = max(reading.items - others, 0)
        self.counts.update({("gaps", gap): count for gap, count in reading.gaps.items()})


class Destination(Protocol):
    """What the ways in need of a monitor."""

    def ingest(self, batches: Sequence[Batch]) -> list[Receipt]: ...

    def count(self, item: str, outcome: str, amount: int = 1) -> None: ...
