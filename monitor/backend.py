"""What the sidecar and `Monitor` need of a monitor, whether it is one node or a cluster."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import Any, NamedTuple, Protocol

from pickwatch.monitor.batch import Batch, Receipt
from pickwatch.monitor.counts.changes import Changes
from pickwatch.monitor.pipeline.outcome import Outcome, Series
from pickwatch.monitor.verdicts.read_model import ReadModel


class Health(NamedTuple):
    doubt: str | None = None  # why the read model may be wrong or out of date
    is_ready: bool = True  # whether to send requests here
    lag: int | None = None  # records in Kafka that the read model has yet to show


class Backend(Protocol):
    """What keeps a read model up to date: one node's engine, or a replica's part in a cluster."""

    read_model: ReadModel

    def ingest(self, batches: Sequence[Batch], now: float) -> list[Receipt]:
        """Store the batches, for good by the time that this returns."""

    def catch_up(self, now: float) -> None:
        """Count whatever was stored and put off, before the counts are read."""
        return

    def promote(self, changes: Changes, now: float) -> None: ...

    def reset(self, emptied: list[Series], now: float) -> None: ...

    def sample(self, tag: str, share: float, rng: Random) -> list[Outcome]: ...

    def records(self, tag: str | None) -> Iterator[dict[bytes, Any]]:
        """In parts, the stored records that an export of a tag, or of all tags, needs.

        Any other text may stand for the tag, and finds the records that hold it.
        """

    def held(self, event_ids: list[str]) -> list[str]:
        """Those that have a record, as far as that can be told at once."""
        return []

    def maintain(self, now: float) -> bool:
        """Do a little upkeep, and say whether more is due at once."""

    def health(self) -> Health: ...

    def close(self) -> None: ...
