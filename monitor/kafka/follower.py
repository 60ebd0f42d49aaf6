"""Keeps a replica's read model in step with the whole cluster, and knows how far behind it is."""

import asyncio
import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from itertools import count

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from pickwatch.events.errors import BadInputError
from pickwatch.monitor.backend import Health
from pickwatch.monitor.config import Rules
from pickwatch.monitor.kafka import clients
from pickwatch.monitor.kafka.messages import HEAD_KEY, Entry, Head, counters_in, unpack, unpack_query
from pickwatch.monitor.kafka.settings import Kafka
from pickwatch.monitor.kafka.topics import INPUT, JOURNAL, OTLP_GROUP, QUERIES, TALLIES, partitions_of
from pickwatch.monitor.pipeline.by_unit import SERIES_KEY_BYTES, series_key
from pickwatch.monitor.pipeline.outcome import Series
from pickwatch.monitor.pipeline.records import UnitRecord
from pickwatch.monitor.verdicts.read_model import CHECKPOINT_SECONDS, ReadModel

# No ALLOW or BLOCK is given on counts that may miss what was acknowledged longer ago than this.
MAX_AGE_SECONDS = 10.0
# Otherwise each round of each partition would wake every replica.
_GATHER_MILLIS = 200
_WATCH_SECONDS = 0.5
_LOOKS_PER_OTLP_LOOK = 4
Offsets = dict[TopicPartition, int]


class Follower:
    def __init__(self, kafka: Kafka, rules: Rules, partitions: int) -> None:
        self._kafka = kafka
        self._rules = rules
        self.read_model = ReadModel(rules, self)
        self._journal = TopicPartition(kafka.name(JOURNAL), 0)
        self._inputs = [TopicPartition(kafka.name(INPUT), at) for at in range(partitions)]
        # Only pairing needs every query on every replica.
        self._query_places = [
            TopicPartition(kafka.name(QUERIES), at) for at in range(partitions) if rules.paired
        ]
        self._queries = defaultdict[bytes, dict[bytes, bytes]](dict)
        self._query_versions = Counter[bytes]()
        # The whole cluster's, which each worker starts a round from.
        self.registry = self.read_model.registry(now=0.0)
        self.load_id: object = None  # changes when the read model is loaded, and is None meanwhile
        self._registry_at = 0.0
        self.progress: dict[int, int] = {}  # the next offset of each input partition
        self._read: Offsets = {}  # likewise, of the topics that are followed here
        self._otlp_taken: Offsets = {}  # and of the Collector's topic
        self._sightings: deque[tuple[float, Offsets]] = deque(
            maxlen=1_000
        )  # the ends, until they are reached
        self._in_touch_at = self._complete_at = -math.inf
        self._lag: int | None = None
        self._advanced = asyncio.Condition()

    def health(self) -> Health:
        now = time.monotonic()
        if self._complete_at == -math.inf:
            return Health("this replica is still catching up with Kafka", False, self._lag)
        if now - self._in_touch_at > MAX_AGE_SECONDS:
            return Health("this replica is cut off from Kafka", False, None)
        # A backlog is the whole cluster's, and turning requests away from every replica would not shorten it.
        age = now - self._complete_at
        return Health(
            f"the cluster is {age:.0f} s behind Kafka" if age > MAX_AGE_SECONDS else None, True, self._lag
        )

    def refresh_registry(self, now: float) -> None:
        """Free the places of idle series, now and then."""
        self.read_model.counts(now)
        if abs(now - self._registry_at) >= CHECKPOINT_SECONDS:
            self._registry_at = now
            self.registry.keep_only(self.read_model.registry(now).live)

    def queries(self, series: Series) -> Iterable[UnitRecord]:
        rows = self._queries.get(series_key(series), {}).copy()
        return map(unpack_query, rows.values())

    def queries_version(self, series: Series) -> int:
        return self._query_versions[series_key(series)]

    async def reach(self, offset: int | None = None) -> None:
        """Wait until the journal is read up to an offset, by default to where it now ends."""
        if offset is None:
            async with clients.consumer(self._kafka, isolation_level="read_uncommitted") as consumer:
                offset = (await consumer.end_offsets([self._journal]))[self._journal]
        async with self._advanced:
            await self._advanced.wait_for(lambda: self._read.get(self._journal, -1) >= offset)

    async def follow(self) -> None:
        # If the journal was trimmed past our place, this must fail and start again from a checkpoint.
        options = {"auto_offset_reset": "none", **clients.gathering(_GATHER_MILLIS)}
        async with clients.consumer(self._kafka, **options) as consumer:
            start = await self._load_checkpoint(consumer)
            places = [self._journal, *self._query_places]
            consumer.assign(places)
            consumer.seek(self._journal, start)
            for place, offset in (await consumer.beginning_offsets(self._query_places)).items():
                consumer.seek(place, offset)
            while True:
                self._read = {place: await consumer.position(place) for place in places}
                self._note_progress()
                async with self._advanced:
                    self._advanced.notify_all()
                for place, records in (await consumer.getmany(timeout_ms=clients.POLL_MILLIS)).items():
                    for record in records:
                        self._take(record, is_entry=place == self._journal)

    async def watch(self) -> None:
        """Note where the topics end, counting open transactions, behind which acknowledged input may wait."""
        options = {"isolation_level": "read_uncommitted", "group_id": self._kafka.name(OTLP_GROUP)}
        async with clients.consumer(self._kafka, **options) as consumer:
            for look in count():
                asked_at = time.monotonic()
                if self._kafka.otlp_topic and not look % _LOOKS_PER_OTLP_LOOK:
                    await self._look_at_otlp_topic(consumer, self._kafka.otlp_topic)
                places = [self._journal, *self._inputs, *self._query_places, *self._otlp_taken]
                self._sightings.append((asked_at, await consumer.end_offsets(places)))
                self._in_touch_at = asked_at
                self._note_progress()
                await asyncio.sleep(_WATCH_SECONDS)

    async def _look_at_otlp_topic(self, consumer: AIOKafkaConsumer, topic: str) -> None:
        places = [TopicPartition(topic, at) for at in range(await partitions_of(self._kafka, topic))]
        starts = await consumer.beginning_offsets(places)
        self._otlp_taken = {
            place: max(await consumer.committed(place) or 0, starts[place]) for place in places
        }

    async def _load_checkpoint(self, consumer: AIOKafkaConsumer) -> int:
        self._read, self._complete_at, self.load_id = {}, -math.inf, None
        latest: dict[bytes, bytes] = {}
        async for records in clients.read_to_end(
            consumer, TopicPartition(self._kafka.name(TALLIES), 0), None
        ):
            latest |= {record.key: record.value for record in records}
        head = unpack(latest.pop(HEAD_KEY), Head) if HEAD_KEY in latest else Head(-1, {})
        await asyncio.to_thread(self.read_model.load, counters_in(latest), head.position)
        self.registry = await asyncio.to_thread(self.read_model.registry, time.time())
        self.progress, self.load_id = head.progress, object()
        return head.position + 1

    def _take(self, record: ConsumerRecord, *, is_entry: bool) -> None:
        try:
            if is_entry:
                entry = unpack(record.value, Entry)
                self.read_model.post(record.offset, entry.changes)
                self.progress |= entry.progress
                self.registry.follow(entry.changes)
            elif self._is_paired(unpack_query(record.value)):
                series, query = record.key[:SERIES_KEY_BYTES], record.key[SERIES_KEY_BYTES:]
                self._queries[series][query] = record.value
                self._query_versions[series] += 1
        except BadInputError as error:
            self.read_model.count({clients.poison(record, error): 1})

    def _is_paired(self, record: UnitRecord) -> bool:
        return all(self._rules.pairs(each.pick.selector) for each in record.members)

    def _note_progress(self) -> None:
        if self._journal not in self._read:
            return
        reached = (
            self._read
            | self._otlp_taken
            | {place: self.progress.get(place.partition, 0) for place in self._inputs}
        )

        def behind(ends: Offsets) -> int:
            return sum(max(end - reached.get(place, end), 0) for place, end in ends.items())

        if self._sightings:
            self._lag = behind(self._sightings[-1][1])
        while self._sightings and not behind(self._sightings[0][1]):
            self._complete_at = self._sightings.popleft()[0]
