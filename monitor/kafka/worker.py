"""The owner of one partition.

Each round is one Kafka transaction: the records that changed, the work that goes on to other partitions, and
an entry in the journal with the changes to the tallies and the new offset. All of it happens or none does.
Every partition has its own transactional id, so a new owner fences the old, even one that was only paused.
"""

import asyncio
import logging
import time
from collections.abc import Iterable
from pathlib import Path
from random import Random
from typing import NamedTuple

from aiokafka import AIOKafkaProducer, ConsumerRecord, TopicPartition

from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Decision
from pickwatch.monitor.batch import Receipt
from pickwatch.monitor.inboxes import Inboxes
from pickwatch.monitor.kafka import clients
from pickwatch.monitor.kafka.changelog import Changelog
from pickwatch.monitor.kafka.checkpoints import Checkpoints
from pickwatch.monitor.kafka.follower import Follower
from pickwatch.monitor.kafka.messages import (
    Work,
    journal_entries,
    unpack,
    work_by_partition,
)
from pickwatch.monitor.kafka.publisher import Message, transact
from pickwatch.monitor.kafka.settings import Kafka
from pickwatch.monitor.kafka.topics import INPUT, JOURNAL
from pickwatch.monitor.ledger import Ledger
from pickwatch.monitor.outcome import Outcome, Series
from pickwatch.monitor.pipeline import QUERY_RETENTION, Pipeline
from pickwatch.monitor.step import Roster, Step, after_resets
from pickwatch.monitor.store import Store

# A transaction has a fixed cost of several requests, which input that gathers for this long shares.
_LINGER_SECONDS = 0.1
_FETCH_BYTES = 2**19
# Records outlast the retention by this much, for replicas whose clocks differ.
_SKEW_SECONDS = 600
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
        self._follower, self._board = follower, follower.board
        self._path = directory / f"{kafka.prefix}-{partition}.sqlite"
        self._index_responses = index_responses
        self._pipeline: Pipeline | None = None
        self._resets: dict[Series, float] = {}  # those that came in line with the input
        self._checkpoints = Checkpoints(kafka, follower)

    def draw(self, share: float, rng: Random) -> Iterable[tuple[Outcome, Decision]]:
        return self._pipeline.draw(share, rng) if self._pipeline else ()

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
        options = {"max_partition_fetch_bytes": _FETCH_BYTES, "auto_offset_reset": "none"}
        async with clients.consumer(self._kafka, **options) as consumer:
            consumer.assign([place])
            first = (await consumer.beginning_offsets([place]))[place]
            if first > offset:
                _logger.error(
                    "%s: offsets %d to %d were deleted before they were read", place, offset, first - 1
                )
                self._board.count({("kafka_records", "expired"): first - offset})
            consumer.seek(place, max(first, offset))
            while True:
                records = (await consumer.getmany(timeout_ms=clients.POLL_MILLIS)).get(place, [])
                if (reached := await consumer.position(place)) != offset:
                    await self._commit(tools, self._decoded(records), reached)
                    offset = reached
                self._expire(tools, records[0].timestamp / 1000 if records else time.time())
                if self._partition == 0:
                    await self._checkpoints.take_if_due(tools.producer)
                is_behind = sum(record.serialized_value_size for record in records) >= _FETCH_BYTES
                await asyncio.sleep(0 if is_behind else _LINGER_SECONDS)

    def _decoded(self, records: list[ConsumerRecord]) -> list[tuple[ConsumerRecord, Work]]:
        works = []
        for record in records:
            try:
                works.append((record, unpack(record.value, Work)))
            except BadInputError as error:
                self._board.count({clients.poison(record, error): 1})
        return works

    async def _commit(self, tools: _Tools, works: list[tuple[ConsumerRecord, Work]], reached: int) -> None:
        while True:
            receipt = Receipt()
            try:
                # If Kafka commits and SQLite then does not, the next start restores the difference.
                with tools.store.transaction():
                    messages = self._process(tools.pipeline, works, reached, receipt)
                    rows = tools.changelog.messages()
                    offsets = await transact(tools.producer, [*rows, *messages])
                    tools.changelog.note_sent(rows, offsets)
            except _PoisonError as poison:
                record, _ = works.pop(poison.args[0])
                self._board.count({clients.poison(record, poison.__cause__): 1})
            else:
                break
        del receipt.counts["spans", "repeated"]  # the replica that took them has counted them as accepted
        self._board.count({**receipt.counts, ("kafka_records", "accepted"): len(works)})

    def _process(
        self,
        pipeline: Pipeline,
        works: list[tuple[ConsumerRecord, Work]],
        reached: int,
        receipt: Receipt,
    ) -> list[Message]:
        ledger, onward, retention = Ledger(), Inboxes(), self._board.rules.retention
        shared = self._follower.roster
        roster = Roster(shared.limit, shared.live, shared.epochs.copy())
        for series, epoch in self._resets.items():  # until the journal shows them
            roster.reset(series, epoch, ledger)
        now, at = 0.0, 0
        try:
            for at, (record, work) in enumerate(works):  # noqa: B007
                for series, epoch in work.resets.items():
                    self._resets[series] = max(epoch, self._resets.get(series, 0.0))
                    roster.reset(series, epoch, ledger)
                now = after_resets(record.timestamp / 1000, self._resets.values())
                pipeline.run(work.inboxes, Step(now, now - retention, roster, ledger, receipt), onward)
            # If what they pass on cannot be sent, the largest is the likeliest cause.
            at = max(range(len(works)), key=lambda each: works[each][0].serialized_value_size, default=0)
            passed_on = work_by_partition(onward, self._partitions)
        except (BadInputError, AssertionError, OverflowError, LookupError) as error:
            raise _PoisonError(at) from error
        entries = journal_entries(ledger.closed(now, roster.epochs), {self._partition: reached})
        return [
            *((self._kafka.name(INPUT), partition, None, value) for partition, value in passed_on),
            *((self._kafka.name(JOURNAL), 0, None, entry) for entry in entries),
        ]

    def _expire(self, tools: _Tools, now: float) -> None:
        """By the time of the input, since a partition that is behind has yet to see the repeats."""
        retention = self._board.rules.retention + _SKEW_SECONDS
        with tools.store.transaction():
            tools.pipeline.sweep(now - retention, now - max(retention, QUERY_RETENTION))
