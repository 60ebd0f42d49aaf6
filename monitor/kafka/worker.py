"""The owner of one partition.

Each round is one Kafka transaction: the records that changed, the work that goes on to other partitions, and
an entry in the journal with the changes to the counts and the new offset. All of it happens or none does.
Every partition has its own transactional id, so a new owner fences the old, even one that was only paused.
"""

import asyncio
import logging
import time
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

from aiokafka import AIOKafkaProducer, ConsumerRecord, TopicPartition

from pickwatch.events.errors import BadInputError, UnavailableError
from pickwatch.monitor.batch import Receipt
from pickwatch.monitor.counts.deltas import Deltas
from pickwatch.monitor.counts.registry import after_resets
from pickwatch.monitor.kafka import clients
from pickwatch.monitor.kafka.changelog import Changelog
from pickwatch.monitor.kafka.checkpoints import Checkpoints
from pickwatch.monitor.kafka.follower import Follower
from pickwatch.monitor.kafka.joining import Arrival, joined
from pickwatch.monitor.kafka.messages import (
    Work,
    journal_entries,
    unpack,
    work_by_partition,
)
from pickwatch.monitor.kafka.publisher import Message, transact
from pickwatch.monitor.kafka.settings import Kafka
from pickwatch.monitor.kafka.topics import INPUT, JOURNAL
from pickwatch.monitor.pipeline.context import Context
from pickwatch.monitor.pipeline.outcome import Outcome, Series
from pickwatch.monitor.pipeline.records import StageInputs
from pickwatch.monitor.pipeline.stages import QUERY_RETENTION, Pipeline
from pickwatch.monitor.storage.sqlite import Store

# A round has a fixed cost of several requests, which input that gathers for this long shares. Input passes
# through five rounds at the most, and must show within 2 s.
_GATHER_MILLIS = 250
# Records outlast the retention by this much, for replicas whose clocks differ.
_SKEW_SECONDS = 600
_SWEEP_SECONDS = 5.0
_SWEEPS_PER_ROUND = 8  # about as many records as the largest round can add
_logger = logging.getLogger("pickwatch")


class _PoisonError(Exception):
    """The stages cannot take a message that could be decoded."""


class _Tools(NamedTuple):
    producer: AIOKafkaProducer
    store: Store
    pipeline: Pipeline
    changelog: Changelog


class Worker:
    def __init__(
        self,
        kafka: Kafka,
        partition: int,
        partitions: int,
        follower: Follower,
        directory: Path,
        *,
        index_responses: bool,
    ) -> None:
        self._kafka = kafka
        self._partition, self._partitions = partition, partitions
        self._follower, self._read_model = follower, follower.read_model
        self._path = directory / f"{kafka.prefix}-{partition}.sqlite"
        self._index_responses = index_responses
        self._pipeline: Pipeline | None = None
        self._resets: dict[Series, float] = {}  # those that came in line with the input
        self._next_sweep = 0.0
        self._checkpoints = Checkpoints(kafka, follower)

    async def sample(self, tag: str, share: float, rng: Random) -> list[Outcome]:
        drawn: list[Outcome] = []
        for part in self._pipeline.sample(tag, share, rng) if self._pipeline else ():
            drawn += part
            await asyncio.sleep(0)
            if self._pipeline is None:
                raise UnavailableError("a partition moved to another replica during the draw: ask again")
        return drawn

    async def run(self) -> None:
        store = Store(self._path, is_copy=True)
        try:
            pipeline = Pipeline(store, index_responses=self._index_responses)
            changelog = Changelog(self._kafka, self._partition, store)
            transactional_id = self._kafka.name(f"worker-{self._partition}")
            async with clients.producer(self._kafka, transactional_id) as producer:
                # The last owner is fenced, so what is read from here on is final.
                await self._follower.reach()
                offset = self._follower.progress.get(self._partition, 0)
                await changelog.restore()
                self._pipeline = pipeline
                await self._work(_Tools(producer, store, pipeline, changelog), offset)
        finally:
            self._pipeline = None
            store.close()

    async def _work(self, tools: _Tools, offset: int) -> None:
        place = TopicPartition(self._kafka.name(INPUT), self._partition)
        options = {"max_partition_fetch_bytes": clients.FETCH_BYTES, **clients.gathering(_GATHER_MILLIS)}
        async with clients.consumer(self._kafka, auto_offset_reset="none", **options) as consumer:
            consumer.assign([place])
            first = (await consumer.beginning_offsets([place]))[place]
            if first > offset:
                _logger.error(
                    "%s: offsets %d to %d were deleted before they were read", place, offset, first - 1
                )
                self._read_model.count({("kafka_records", "expired"): first - offset})
            consumer.seek(place, max(first, offset))
            while True:
                records = (await consumer.getmany(timeout_ms=clients.POLL_MILLIS)).get(place, [])
                if (reached := await consumer.position(place)) != offset:
                    await self._commit(tools, records, reached)
                    offset = reached
                self._expire(tools, records[0].timestamp / 1000 if records else time.time())
                if self._partition == 0:
                    await self._checkpoints.take_if_due(tools.producer)

    async def _commit(self, tools: _Tools, records: list[ConsumerRecord], reached: int) -> None:
        may_join, resets = True, self._resets.copy()
        while True:
            receipt = Receipt()
            try:
                # If Kafka commits and SQLite then does not, the next start restores the difference.
                with tools.store.transaction():
                    messages = self._process(tools.pipeline, records, reached, receipt, may_join=may_join)
                    rows = tools.changelog.messages()
                    offsets = await transact(tools.producer, [*rows, *messages])
                    tools.changelog.note_sent(rows, offsets)
            except _PoisonError as poison:
                if not may_join:  # or the fault may be that of a message that was joined to it
                    self._read_model.count({clients.poison(records.pop(poison.args[0]), poison.__cause__): 1})
                # With this round's resets already known, the input before them would be dated after them.
                may_join, self._resets = False, resets.copy()
            else:
                break
        receipt.counts["spans", "repeated"] = 0  # the replica that took them has counted them as accepted
        self._read_model.count(receipt.counts)

    def _process(
        self,
        pipeline: Pipeline,
        records: list[ConsumerRecord],
        reached: int,
        receipt: Receipt,
        *,
        may_join: bool,
    ) -> list[Message]:
        deltas, onward, rules = Deltas(), StageInputs(), self._read_model.rules
        registry = self._follower.registry.with_own_epochs()
        for series, epoch in self._resets.items():  # until the journal shows them
            registry.reset(series, epoch, deltas)
        now, at, arrivals = 0.0, 0, _decoded(records, receipt)
        try:
            for at, received, work in joined(arrivals, registry.epochs) if may_join else arrivals:  # noqa: B007
                for series, epoch in work.resets.items():
                    self._resets[series] = max(epoch, self._resets.get(series, 0.0))
                    registry.reset(series, epoch, deltas)
                now = after_resets(received, self._resets.values())
                pipeline.run(
                    work.inputs,
                    Context(now, now - rules.retention, registry, deltas, receipt, rules.pairs),
                    onward,
                )
            # If what they pass on cannot be sent, the largest is the likeliest cause.
            at = max(range(len(records)), key=lambda each: records[each].serialized_value_size, default=0)
            passed_on = work_by_partition(onward, self._partitions)
        except (BadInputError, AssertionError, OverflowError, LookupError) as error:
            raise _PoisonError(at) from error
        entries = journal_entries(deltas.closed(now, registry.epochs), {self._partition: reached})
        return [
            *((self._kafka.name(INPUT), partition, None, value) for partition, value in passed_on),
            *((self._kafka.name(JOURNAL), 0, None, entry) for entry in entries),
        ]

    def _expire(self, tools: _Tools, now: float) -> None:
        """By the time of the input, since a partition that is behind has yet to see the repeats."""
        if time.monotonic() < self._next_sweep:
            return
        retention = self._read_model.rules.retention + _SKEW_SECONDS
        horizons = now - retention, now - max(retention, QUERY_RETENTION)
        with tools.store.transaction():
            is_more_due = all(tools.pipeline.sweep(*horizons)[0] for _ in range(_SWEEPS_PER_ROUND))
        self._next_sweep = 0.0 if is_more_due else time.monotonic() + _SWEEP_SECONDS


def _decoded(records: list[ConsumerRecord], receipt: Receipt) -> Iterator[Arrival]:
    for at, record in enumerate(records):
        try:
            work = unpack(record.value, Work)
        except BadInputError as error:
            receipt.counts[clients.poison(record, error)] += 1
        else:
            receipt.counts["kafka_records", "accepted"] += 1
            yield Arrival(at, record.timestamp / 1000, work)
