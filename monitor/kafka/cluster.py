"""One replica: it takes any input, works on its share of the partitions, and follows all the counts."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from aiokafka.errors import KafkaError

from pickwatch.events.errors import UnavailableError
from pickwatch.monitor.backend import Backend, Health
from pickwatch.monitor.batch import Batch, Receipt
from pickwatch.monitor.config import Rules
from pickwatch.monitor.counts.changes import Changes
from pickwatch.monitor.counts.registry import after_resets
from pickwatch.monitor.kafka import clients
from pickwatch.monitor.kafka.changelog import Changelog
from pickwatch.monitor.kafka.follower import Follower
from pickwatch.monitor.kafka.messages import Entry, Work, pack
from pickwatch.monitor.kafka.publisher import Publisher
from pickwatch.monitor.kafka.settings import Kafka
from pickwatch.monitor.kafka.topics import INPUT, JOURNAL, prepare_topics
from pickwatch.monitor.kafka.worker import Worker
from pickwatch.monitor.pipeline.outcome import Outcome, Series
from pickwatch.monitor.pipeline.records import StageInputs
from pickwatch.monitor.pipeline.stages import Pipeline
from pickwatch.monitor.refused_input import RefusedInput
from pickwatch.monitor.storage.sqlite import Store
from pickwatch.monitor.transport.loops import new_event_loop

# The member fetches nothing, and its heartbeats go by themselves.
_MEMBER_POLL_MILLIS = 2_000
# Refused input may well go to another replica, so the doubt only has to last until the next try fails.
_RESEND_SECONDS = 2 * clients.REQUEST_SECONDS


class Replica(Backend):
    def __init__(
        self, kafka: Kafka, rules: Rules, directory: Path | None, *, index_responses: bool = False
    ) -> None:
        self._kafka = kafka
        self._index_responses = index_responses
        self._workers: dict[int, tuple[Worker, asyncio.Task[None]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._refused = RefusedInput(_RESEND_SECONDS)
        with ExitStack() as stack:
            self._directory = directory or Path(stack.enter_context(TemporaryDirectory(prefix="pickwatch-")))
            # Its lock keeps a second process out.
            stack.callback(Store(self._directory / "replica.sqlite", is_copy=True).close)
            self._publisher = Publisher(kafka, new_event_loop())
            stack.callback(self._publisher.close)
            self._partitions = self._publisher.run(prepare_topics(kafka, rules.retention))
            self._follower = Follower(kafka, rules, self._partitions)
            self.read_model = self._follower.read_model
            self._publisher.run(self._start())
            stack.callback(lambda: self._publisher.run(self._stop()))
            self._stack = stack.pop_all()

    def ingest(self, batches: Sequence[Batch], now: float) -> list[Receipt]:
        with self._refused.storing(batches):
            receipts = self._publisher.publish(batches, now, now - self.read_model.rules.retention)
        for receipt in receipts:
            self.read_model.count(receipt.counts)
        return receipts

    def promote(self, changes: Changes, now: float) -> None:
        (offset,) = self._publisher.send([(self._kafka.name(JOURNAL), 0, None, pack(Entry(changes)))])
        self._publisher.run(asyncio.wait_for(self._follower.reach(offset + 1), clients.REQUEST_SECONDS))

    def reset(self, emptied: list[Series], now: float) -> None:
        """It goes in line with the input, so that what is sent after it is kept.

        If only some partitions get it, the others learn of it from the journal.
        """
        epoch = after_resets(now, self._follower.registry.epochs.copy().values())
        work = pack(Work(StageInputs(), dict.fromkeys(emptied, epoch)))
        self._publisher.send((self._kafka.name(INPUT), at, None, work) for at in range(self._partitions))

    def sample(self, tag: str, share: float, rng: Random) -> list[Outcome]:
        """From this replica's partitions, which a hash has filled with a fair share of the decisions."""

        async def drawn() -> list[Outcome]:
            if not self._workers:
                raise UnavailableError("this replica has no partition to draw from: ask another")
            workers = [worker for worker, _ in self._workers.values()]
            return [each for worker in workers for each in await worker.sample(tag, share, rng)]

        return self._publisher.run(drawn())

    def records(self, tag: str | None) -> Iterator[dict[bytes, Any]]:
        """From a fresh copy of each partition in turn, so that any replica has all, and no worker waits."""
        for partition in range(self._partitions):
            with (
                TemporaryDirectory(prefix="export-", dir=self._directory) as folder,
                closing(Store(Path(folder) / "copy.sqlite", is_copy=True)) as store,
            ):
                pipeline = Pipeline(store, index_responses=False)
                try:
                    asyncio.run(Changelog(self._kafka, partition, store).restore())
                except KafkaError as error:
                    raise UnavailableError(f"partition {partition} could not be read: {error!r}") from error
                yield from pipeline.records(tag)

    def maintain(self, now: float) -> bool:
        self._follower.refresh_registry(now)
        self._refused.lapse(now)
        return False

    def health(self) -> Health:
        health = self._follower.health()
        return health._replace(doubt=health.doubt or self._refused.doubt)

    def close(self) -> None:
        self._stack.close()

    def assign(self, partitions: set[int]) -> None:
        for lost in self._workers.keys() - partitions:
            self._workers.pop(lost)[1].cancel()
        for gained in partitions - self._workers.keys():
            worker = Worker(
                self._kafka,
                gained,
                self._partitions,
                self._follower,
                self._directory,
                index_responses=self._index_responses,
            )
            self._workers[gained] = worker, self._spawn(f"partition {gained}", worker.run)

    async def _start(self) -> None:
        self._spawn("following the journal", self._follower.follow)
        self._spawn("watching Kafka", self._follower.watch)
        self._spawn("group membership", self._be_a_member)

    async def _stop(self) -> None:
        # A rebalance can start a worker even while the others stop.
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks, timeout=clients.REQUEST_SECONDS)

    def _spawn(self, name: str, work: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        task = asyncio.create_task(clients.keep_running(name, work))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _be_a_member(self) -> None:
        """The group only shares out the partitions. Each worker reads its own, made safe by fencing."""
        options = {
            "group_id": self._kafka.name("workers"),
            "partition_assignment_strategy": [StickyPartitionAssignor],
        }
        try:
            async with clients.consumer(self._kafka, **options) as member:
                member.subscribe([self._kafka.name(INPUT)], listener=_Listener(self, member))
                while True:
                    await member.getmany(timeout_ms=_MEMBER_POLL_MILLIS)
        finally:
            self.assign(set())


class _Listener(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, replica: Replica, member: AIOKafkaConsumer) -> None:
        self._replica = replica
        self._member = member

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        """Work goes on through a rebalance, since most partitions come straight back."""

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self._member.pause(*assigned)
        self._replica.assign({place.partition for place in assigned})
