"""A partition's records in Kafka. The local database is only a copy, which any replica can rebuild."""

import os
from collections.abc import Iterator

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from msgspec import Struct

from pickwatch.monitor.kafka import clients
from pickwatch.monitor.kafka.messages import MESSAGE_BYTES, pack, unpack
from pickwatch.monitor.kafka.publisher import Message
from pickwatch.monitor.kafka.settings import Kafka
from pickwatch.monitor.kafka.topics import QUERIES, STATE
from pickwatch.monitor.storage.sqlite import Store
from pickwatch.monitor.storage.tables import Row

Rows = list[tuple[str, Row]]
_PLACE = b"place"
# A record that might not fit in a message goes in parts. All but the last have this in place of a table.
_PART = ""
_PART_BYTES = clients.MAX_MESSAGE_BYTES // 2


class _Place(Struct):
    """The last message of each topic that the copy holds."""

    state: int | None = None
    state_key: bytes = b""  # random, so that a copy of some other topic of the same name is not trusted
    queries: int | None = None


class Changelog:
    """Records go out in blocks that expire with the retention. Queries last longer, and go one by one."""

    def __init__(self, kafka: Kafka, partition: int, store: Store) -> None:
        self._kafka = kafka
        self._state, self._queries = (
            TopicPartition(kafka.name(part), partition) for part in (STATE, QUERIES)
        )
        self._store = store
        self._places = store.table("places", _Place)
        with store.transaction():
            self._place = self._places.load([_PLACE]).get(_PLACE) or _Place()

    async def restore(self) -> None:
        async with clients.consumer(self._kafka) as consumer:
            if not await self._is_copy_of_topic(consumer):
                self._place = _Place()
                with self._store.transaction():
                    self._store.clear()
            for topic, last in ((self._state, self._place.state), (self._queries, self._place.queries)):
                parts: list[bytes] = []
                async for records in clients.read_to_end(consumer, topic, None if last is None else last + 1):
                    with self._store.transaction():
                        for record in records:
                            self._store.restore(
                                _joined(_rows(record, is_query=topic == self._queries), parts)
                            )
                            if not parts:  # a restore that is cut short must not go on from inside a record
                                self._advance(record.topic, record.key, record.offset)
                        self._places.save({_PLACE: self._place}, 0.0)

    def messages(self) -> list[Message]:
        """The rows that the open transaction has saved."""
        written = self._store.written or []
        queries = (
            (key, pack((touched, value))) for table, (key, touched, value) in written if table == QUERIES
        )
        blocks = _blocks([part for named in written if named[0] != QUERIES for part in _split(*named)])
        return [
            *((self._state.topic, self._state.partition, os.urandom(8), pack(block)) for block in blocks),
            *((self._queries.topic, self._queries.partition, key, value) for key, value in queries),
        ]

    def note_sent(self, messages: list[Message], offsets: list[int]) -> None:
        for (topic, _, key, _), offset in zip(messages, offsets, strict=False):
            self._advance(topic, key or b"", offset)
        if messages:
            self._places.save({_PLACE: self._place}, 0.0)

    def _advance(self, topic: str, key: bytes, offset: int) -> None:
        if topic == self._state.topic:
            self._place.state, self._place.state_key = offset, key
        else:
            self._place.queries = offset

    async def _is_copy_of_topic(self, consumer: AIOKafkaConsumer) -> bool:
        if self._place.state is not None:
            async for records in clients.read_to_end(consumer, self._state, self._place.state):
                if records:
                    return bool(records[0].key == self._place.state_key)
        return False


def _rows(record: ConsumerRecord, *, is_query: bool) -> Rows:
    if is_query:
        return [(QUERIES, (record.key, *unpack(record.value, tuple[float, bytes])))]
    return unpack(record.value, Rows)


def _split(table: str, row: Row) -> Rows:
    key, touched, value = row
    if len(value) <= _PART_BYTES:
        return [(table, row)]
    *parts, last = (value[at : at + _PART_BYTES] for at in range(0, len(value), _PART_BYTES))
    return [*((_PART, (key, touched, part)) for part in parts), (table, (key, touched, last))]


def _joined(rows: Rows, parts: list[bytes]) -> Iterator[tuple[str, Row]]:
    """`parts` carries the beginning of a record from one message to the next."""
    for table, (key, touched, value) in rows:
        parts.append(value)
        if table != _PART:
            yield table, (key, touched, b"".join(parts))
            parts.clear()


def _blocks(rows: Rows) -> Iterator[Rows]:
    start = size = 0
    for at, (_, (key, _, value)) in enumerate(rows, 1):
        size += len(key) + len(value)
        if size >= MESSAGE_BYTES or at == len(rows):
            yield rows[start:at]
            start, size = at, 0
