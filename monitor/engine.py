"""A monitor on one node, with no clock and no sockets: it is handed its input and the time."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from random import Random
from typing import NamedTuple, Protocol

from pickwatch.events.model import Decision
from pickwatch.monitor.batch import Batch, Receipt
from pickwatch.monitor.config import Rules
from pickwatch.monitor.counts.changes import Changes
from pickwatch.monitor.counts.counters import SavedTally
from pickwatch.monitor.counts.deltas import Ledger
from pickwatch.monitor.pipeline.by_unit import series_key
from pickwatch.monitor.pipeline.context import CLOCK_SLACK, Step, after_resets
from pickwatch.monitor.pipeline.outcome import Outcome, Series
from pickwatch.monitor.pipeline.records import Inboxes, UnitRecord
from pickwatch.monitor.pipeline.routing import (
    add_batch,
)
from pickwatch.monitor.pipeline.stages import QUERY_RETENTION, Pipeline
from pickwatch.monitor.storage.sqlite import Store
from pickwatch.monitor.verdicts.read_model import CHECKPOINT_SECONDS, Board

FILE_NAME = "pickwatch.sqlite"
# Without a disk, the oldest records go early once they fill this much. It holds about a million decisions.
MEMORY_BUDGET = 512 * 2**20
_FORGOTTEN = b"forgotten"


class Health(NamedTuple):
    doubt: str | None = None  # why the board may be out of date
    is_ready: bool = True  # whether to send requests here
    lag: int | None = None  # records in Kafka that the board has yet to show


class Backend(Protocol):
    """What keeps a board up to date: one node's engine, or a replica's part in a cluster."""

    board: Board

    def ingest(self, batches: Sequence[Batch], now: float) -> list[Receipt]:
        """Store the batches, for good by the time that this returns."""

    def promote(self, changes: Changes, now: float) -> None: ...

    def reset(self, emptied: list[Series], now: float) -> None: ...

    def draw(self, share: float, rng: Random) -> list[tuple[Outcome, Decision]]: ...

    def maintain(self, now: float) -> bool:
        """Do a little upkeep, and say whether more is due at once."""

    def health(self) -> Health: ...

    def close(self) -> None: ...


class Engine(Backend):
    def __init__(self, rules: Rules, directory: Path | None = None, *, index_responses: bool = False) -> None:
        self._rules = rules
        self.store = Store(directory / FILE_NAME if directory else None)
        self.lock = threading.Lock()
        self.board = Board(rules, self)
        self._clock = self._checkpointed = 0.0
        with self.store.opening():
            self._pipeline = Pipeline(self.store, index_responses=index_responses)
            self._tallies = self.store.shelf("tallies", SavedTally)
            self._marks = self.store.shelf("marks", float)
            # Records saved by this time may be gone, so nothing older can be told from a repeat.
            self._forgotten_through = self._marks.load([_FORGOTTEN]).get(_FORGOTTEN, 0.0)
            self.board.load(self._tallies.scan().values(), position=0)
            for position, changes in self.store.journal(Changes):
                self.board.post(position, changes)
        self._roster = self.board.roster(now=0.0)

    def ingest(self, batches: Sequence[Batch], now: float) -> list[Receipt]:
        receipts = [batch.receipt() for batch in batches]
        with self.lock:
            now = self._time_of_receipt(now)
            horizon = max(now - self._rules.retention, self._forgotten_through)
            with self._recording(now) as ledger:
                for batch, receipt in zip(batches, receipts, strict=True):
                    inboxes, step = Inboxes(), Step(now, horizon, self._roster, ledger, receipt)
                    add_batch(inboxes, batch, receipt, now, horizon)
                    while inboxes:
                        inboxes = self._pipeline.run(inboxes, step, Inboxes())
                    receipt.close(batch.reading)
        for receipt in receipts:
            self.board.count(receipt.counts)
        return receipts

    def promote(self, changes: Changes, now: float) -> None:
        with self.lock, self._recording(now) as ledger:
            ledger.changes.update(changes)

    def reset(self, emptied: list[Series], now: float) -> None:
        with self.lock:
            now, epochs = self._time_of_receipt(now), self._roster.epochs.copy()
            try:
                with self._recording(now) as ledger:
                    for series in emptied:
                        self._roster.reset(series, now, ledger)
            except BaseException:
                self._roster.epochs = epochs
                raise

    def draw(self, share: float, rng: Random) -> list[tuple[Outcome, Decision]]:
        with self.lock, self.store.transaction():
            return list(self._pipeline.draw(share, rng))

    def probe_set(self, series: Series) -> dict[bytes, UnitRecord]:
        with self.lock, self.store.transaction():
            return self._pipeline.queries.scan(series_key(series))

    def probe_set_version(self, series: Series) -> int:
        return self._pipeline.query_versions[series_key(series)]

    def maintain(self, now: float) -> bool:
        self.board.catch_up(now)
        if abs(now - self._checkpointed) >= CHECKPOINT_SECONDS:
            self._checkpoint(now)
        with self.lock:
            return self._expire(now)

    def health(self) -> Health:
        return Health()

    def close(self) -> None:
        with self.lock:
            self.store.close()

    def _time_of_receipt(self, now: float) -> float:
        """It does not go back, unless the clock was so far ahead that it must have been wrong."""
        now = self._clock if now < self._clock < now + CLOCK_SLACK else now
        self._clock = after_resets(now, self._roster.epochs.values())
        return self._clock

    @contextmanager
    def _recording(self, now: float) -> Iterator[Ledger]:
        """A transaction whose ledger reaches the board only if it commits."""
        ledger = Ledger()
        with self.store.transaction():
            yield ledger
            changes = ledger.closed(now, self._roster.epochs)
            position = self.store.append(changes) if changes else None
        if position is not None:
            self.board.post(position, changes)

    def _checkpoint(self, now: float) -> None:
        checkpoint, live = self.board.checkpoint(now), self.board.roster(now).live
        with self.lock:
            with self.store.transaction():
                self._tallies.save(checkpoint.tallies, now)
                self.store.trim_journal(checkpoint.position)
            self._roster.live = live
        self.board.mark_saved(checkpoint)
        self._checkpointed = now

    def _expire(self, now: float) -> bool:
        retention = self._rules.retention
        horizons = now - retention, now - max(retention, QUERY_RETENTION)
        with self.store.transaction():
            if not self.store.durable and self.store.bytes_used() > MEMORY_BUDGET:
                oldest = self._pipeline.oldest() or now
                early = oldest + (now - oldest) / 100
                horizons = max(horizons[0], early), max(horizons[1], early)
            swept, newest = self._pipeline.sweep(*horizons)
            if newest > self._forgotten_through:
                self._forgotten_through = newest
                self._marks.save({_FORGOTTEN: newest}, now)
        return swept
