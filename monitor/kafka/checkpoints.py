"""Saves the cluster's counts, so that the journal can be trimmed. The owner of partition 0 does it."""

import asyncio
import logging
import time
from collections import deque

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import RecordsToDelete
from aiokafka.errors import KafkaError

from pickwatch.monitor.kafka import clients
from pickwatch.monitor.kafka.follower import Follower
from pickwatch.monitor.kafka.messages import HEAD_KEY, Head, counters_parts, pack
from pickwatch.monitor.kafka.publisher import transact
from pickwatch.monitor.kafka.settings import Kafka
from pickwatch.monitor.kafka.topics import JOURNAL, TALLIES
from pickwatch.monitor.verdicts.read_model import CHECKPOINT_SECONDS

# A replica that is this many checkpoints behind can still read on in the journal.
CHECKPOINTS_KEPT = 10
_logger = logging.getLogger("pickwatch")


class Checkpoints:
    def __init__(self, kafka: Kafka, follower: Follower) -> None:
        self._kafka = kafka
        self._follower = follower
        self._positions = deque[int](maxlen=CHECKPOINTS_KEPT)
        self._taken_at = time.monotonic()

    async def take_if_due(self, producer: AIOKafkaProducer) -> None:
        if time.monotonic() - self._taken_at < CHECKPOINT_SECONDS:
            return
        self._taken_at = time.monotonic()
        follower, load_id = self._follower, self._follower.load_id
        checkpoint = await asyncio.to_thread(follower.read_model.checkpoint, time.time())
        was_reloaded = load_id is None or load_id is not follower.load_id
        if was_reloaded or checkpoint.position in self._positions:
            return
        values = {HEAD_KEY: pack(Head(checkpoint.position, follower.progress))}
        for key, counters in checkpoint.changed.items():
            values |= counters_parts(key, counters)
        topic = self._kafka.name(TALLIES)
        await transact(producer, [(topic, 0, key, value) for key, value in values.items()])
        await asyncio.to_thread(follower.read_model.mark_saved, checkpoint)
        self._positions.append(checkpoint.position)
        if len(self._positions) == CHECKPOINTS_KEPT:
            await self._trim_journal(through=self._positions[0])

    async def _trim_journal(self, through: int) -> None:
        journal = TopicPartition(self._kafka.name(JOURNAL), 0)
        try:
            async with clients.admin(self._kafka) as admin:
                await admin.delete_records({journal: RecordsToDelete(through + 1)})
        except KafkaError as error:
            _logger.warning("cannot trim the journal, which will grow: %r", error)
