"""A monitor on one node, with no clock and no sockets: it is handed its input and the time."""

import logging
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from random import Random
from typing import Any, TypeVar

from pickwatch.events.errors import UnavailableError
from pickwatch.monitor.backend import Backend, Health
from pickwatch.monitor.batch import Batch, Receipt
from pickwatch.monitor.config import Rules
from pickwatch.monitor.counts.changes import Changes, SavedCounters
from pickwatch.monitor.counts.deltas import Deltas
from pickwatch.monitor.counts.registry import after_resets
from pickwatch.monitor.pipeline.by_unit import series_key
from pickwatch.monitor.pipeline.context import Context
from pickwatch.monitor.pipeline.long_traces import LongTraces
from pickwatch.monitor.pipeline.outcome import Outcome, Series
from pickwatch.monitor.pipeline.records import StageInputs, UnitRecord
from pickwatch.monitor.pipeline.routing import add_batch, may_be_stale
from pickwatch.monitor.pipeline.small_requests import Request, SmallRequests, together
from pickwatch.monitor.pipeline.stages import QUERY_RETENTION, Pipeline
from pickwatch.monitor.refused_input import RefusedInput
from pickwatch.monitor.storage.integrity import DamagedError
from pickwatch.monitor.storage.sqlite import Store
from pickwatch.monitor.times import CLOCK_SLACK
from pickwatch.monitor.verdicts.read_model import CHECKPOINT_SECONDS, ReadModel

T = TypeVar("T")
FILE_NAME = "pickwatch.sqlite"
# Without a disk, the oldest records go early once they fill this much. It holds about a million decisions.
MEMORY_BUDGET = 512 * 2**20
# How long refused input is waited for: twice the longest that the Collector pauses between two tries.
RESEND_SECONDS = 60.0
_FORGOTTEN = b"forgotten"
_logger = logging.getLogger("pickwatch")


class Engine(Backend):
    """With `gathers`, the spans of small requests are counted in bulk, and their receipts have no counts."""

    def __init__(
        self,
        rules: Rules,
        directory: Path | None = None,
        *,
        index_responses: bool = False,
        gathers: bool = False,
    ) -> None:
        self._gathers = gathers
        self._rules = rules
        self.store = Store(directory / FILE_NAME if directory else None)
        self.lock = threading.Lock()
        self.read_model = ReadModel(rules, self)
        self._clock = self._checkpointed = 0.0
        self._is_behind = False
        self._refused = RefusedInput(RESEND_SECONDS)
        with self.store.opening():
            self._long_traces = LongTraces(self.store)
            self._small_requests = SmallRequests(self.store)
            self._pipeline = Pipeline(
                self.store, index_responses=index_responses, long_traces=self._long_traces
            )
            self._counters = self.store.table("tallies", SavedCounters)
            self._marks = self.store.table("marks", float)
            self.store.check_whole("tallies", "marks")
            # Records saved by this time may be gone, so nothing older can be told from a repeat.
            self._forgotten_through = self._marks.load([_FORGOTTEN]).get(_FORGOTTEN, 0.0)
            self.read_model.load(self._counters.scan().values(), position=0)
            for position, changes in self.store.journal(Changes):
                self.read_model.post(position, changes)
        self._registry = self.read_model.registry(now=0.0)

    def ingest(self, batches: Sequence[Batch], now: float) -> list[Receipt]:
        receipts = [batch.receipt() for batch in batches]
        size = sum([receipt.size for receipt in receipts])
        with self.lock:
            now = self._time_of_receipt(now)
            with self._refused.storing(batches):
                # Near the limit of series, those that came first must get the last places.
                may_fill = self._small_requests.spans + size >= self._registry.spare
                if may_fill or self._small_requests.are_due(now):
                    self._count_small_requests()
                with self._recording(now) as deltas:
                    for batch, receipt in zip(batches, receipts, strict=True):
                        if may_fill or not self._put_off(batch, now):
                            self._take(batch, self._context(now, deltas, receipt))
        for receipt in receipts:
            self.read_model.count(receipt.counts)
        return receipts

    def catch_up(self, now: float) -> None:
        if not (self._small_requests or self._long_traces.has_waiting) or self.store.damage:
            self._is_behind = False
            return
        with self.lock:
            try:
                self._count_waiting(now)
                self._is_behind = False
            except UnavailableError:
                self._is_behind = True  # so that `health` withholds the verdicts

    def promote(self, changes: Changes, now: float) -> None:
        with self.lock, self._recording(now) as deltas:
            deltas.changes.update(changes)

    def reset(self, emptied: list[Series], now: float) -> None:
        with self.lock:
            self._count_waiting(now)  # which came before the reset, and so must go with it
            now, epochs = self._time_of_receipt(now), self._registry.epochs.copy()
            try:
                with self._recording(now) as deltas:
                    for series in emptied:
                        self._registry.reset(series, now, deltas)
            except BaseException:
                self._registry.epochs = epochs
                raise

    def sample(self, tag: str, share: float, rng: Random) -> list[Outcome]:
        return [
            each for part in self._between_writes(self._pipeline.sample(tag, share, rng)) for each in part
        ]

    def records(self, tag: str | None) -> Iterator[dict[bytes, Any]]:
        return self._between_writes(self._pipeline.records(tag))

    def held(self, event_ids: list[str]) -> list[str]:
        with self.lock, self.store.transaction():
            return self._pipeline.held(event_ids)

    def _between_writes(self, parts: Iterator[T]) -> Iterator[T]:
        while True:
            with self.lock, self.store.transaction():
                if (part := next(parts, None)) is None:
                    return
            yield part
            time.sleep(0)  # a lock is not fair, so a waiting writer needs this chance to take it

    def queries(self, series: Series) -> Iterable[UnitRecord]:
        with suppress(DamagedError), self.lock, self.store.transaction():
            return self._pipeline.queries.scan(series_key(series)).values()
        return ()  # so that there is still a status, whose verdict `health` withholds

    def queries_version(self, series: Series) -> int:
        return self._pipeline.query_versions[series_key(series)]

    def maintain(self, now: float) -> bool:
        if self._small_requests.are_due(now):
            self.catch_up(now)
        self.read_model.counts(now)
        if self.store.damage:
            return False
        with self.lock:
            if self._refused.has_stored_since:  # or the disk may be as full as it was
                self._refused.lapse(now)
        if abs(now - self._checkpointed) >= CHECKPOINT_SECONDS:
            self.catch_up(now)
            self._checkpoint(now)
        with self.lock:
            return self._expire(now)

    def health(self) -> Health:
        if self.store.damage:
            return Health(f"the state cannot be used: {self.store.advice()}", is_ready=False)
        if self._is_behind:
            return Health("some spans are stored, but cannot be counted yet")
        return Health(self._refused.doubt)  # still ready, or the refused input could not come again

    def close(self) -> None:
        with self.lock:
            self.store.close()

    def _take(self, batch: Batch, context: Context) -> None:
        inputs = StageInputs()
        add_batch(inputs, batch, context.receipt, context.now, context.horizon)
        self._long_traces.hold_back(inputs, context)
        self._run(inputs, context)
        context.receipt.close(batch.reading)

    def _put_off(self, batch: Batch, now: float) -> bool:
        """Only spans wait, and only if their sender need not hear of a refusal."""
        reading = batch.reading
        if not self._gathers or reading is None or not batch.is_only_spans or reading.refusals:
            return False
        horizon = self._horizon(now)
        for facts in reading.traces:
            if may_be_stale(facts, horizon) or facts.trace_id in self._long_traces:
                return False
        return self._small_requests.add(reading, now, room=self._registry.spare)

    def _count_waiting(self, now: float) -> None:
        self._count_small_requests()
        if self._long_traces.has_waiting:
            receipt, inputs = Receipt(), StageInputs()
            with self._recording(now := self._time_of_receipt(now)) as deltas:
                self._long_traces.release(inputs)
                self._run(inputs, self._context(now, deltas, receipt))
            self._long_traces.has_waiting = False
            self.read_model.count({key: n for key, n in receipt.counts.items() if key[0] != receipt.carrier})

    def _count_small_requests(self) -> None:
        if self._small_requests:
            with self.store.transaction():
                waiting = self._small_requests.waiting()
            if waiting:
                self._count_together(waiting)
            self._small_requests.mark_empty()

    def _count_together(self, requests: dict[bytes, Request]) -> None:
        batch, now = Batch(together(requests.values())), max(each.received for each in requests.values())
        receipt = batch.receipt()
        try:
            with self._recording(now) as deltas:
                self._take(batch, self._context(now, deltas, receipt))
                self._small_requests.remove(requests)
        except UnavailableError:
            raise
        except Exception:
            if len(requests) > 1:  # one request must not fail its neighbours
                for key, request in requests.items():
                    self._count_together({key: request})
                return
            _logger.exception("a request failed")
            with self.store.transaction():
                self._small_requests.remove(requests)
            receipt = Receipt(counts={("spans", "refused"): batch.size})
        self.read_model.count(receipt.counts)

    def _horizon(self, now: float) -> float:
        return max(now - self._rules.retention, self._forgotten_through)

    def _context(self, now: float, deltas: Deltas, receipt: Receipt) -> Context:
        return Context(now, self._horizon(now), self._registry, deltas, receipt, self._rules.pairs)

    def _run(self, inputs: StageInputs, context: Context) -> None:
        while inputs:
            inputs = self._pipeline.run(inputs, context, StageInputs())

    def _time_of_receipt(self, now: float) -> float:
        """It does not go back, unless the clock was so far ahead that it must have been wrong."""
        now = self._clock if now < self._clock < now + CLOCK_SLACK else now
        self._clock = after_resets(now, self._registry.epochs.values())
        return self._clock

    @contextmanager
    def _recording(self, now: float) -> Iterator[Deltas]:
        """A transaction whose deltas reach the read model only if it commits."""
        deltas = Deltas()
        try:
            with self.store.transaction():
                yield deltas
                changes = deltas.closed(now, self._registry.epochs)
                position = self.store.append(changes) if changes else None
        except BaseException:
            self._long_traces.forget()
            raise
        if position is not None:
            self.read_model.post(position, changes)

    def _checkpoint(self, now: float) -> None:
        checkpoint, live = self.read_model.checkpoint(now), self.read_model.registry(now).live
        with self.lock:
            with self.store.transaction():
                self._counters.save(checkpoint.changed, now)
                self.store.trim_journal(checkpoint.position)
            self._registry.keep_only(live)
        self.read_model.mark_saved(checkpoint)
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
                self._long_traces.forget(through=newest)
                self._marks.save({_FORGOTTEN: newest}, now)
            if not swept:
                self.store.check_some()
        return swept
