"""Puts input on the cluster's topics. It runs in every replica, and can run in a span processor."""

import asyncio
import math
import threading
from collections.abc import Coroutine, Iterable, Sequence
from contextlib import AsyncExitStack
from typing import Any, TypeVar

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from pickwatch.events.errors import UnavailableError
from pickwatch.monitor.batch import Batch, Receipt
from pickwatch.monitor.kafka import clients
from pickwatch.monitor.kafka.messages import work_by_partition
from pickwatch.monitor.kafka.settings import Kafka
from pickwatch.monitor.kafka.topics import INPUT, input_partitions
from pickwatch.monitor.pipeline.records import StageInputs
from pickwatch.monitor.pipeline.routing import (
    add_batch,
)

T = TypeVar("T")
Message = tuple[str, int, bytes | None, bytes]  # the topic, the partition, the key and the value


async def deliver(producer: AIOKafkaProducer, messages: Iterable[Message]) -> list[int]:
    """Returns the offsets once the broker has every message. aiokafka would commit a transaction without."""
    sent = [await producer.send(topic, value, key, partition) for topic, partition, key, value in messages]
    results = await asyncio.gather(*sent, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return [result.offset for result in results]  # type: ignore[union-attr]


async def transact(producer: AIOKafkaProducer, messages: list[Message]) -> list[int]:
    """Nothing aborts here. After a failure the caller starts again, and its new producer does."""
    async with asyncio.timeout(2 * clients.REQUEST_SECONDS):
        await producer.begin_transaction()
        offsets = await deliver(producer, messages)
        await producer.commit_transaction()
    return offsets


class Publisher:
    """Its methods block, and may be called from any thread but that of its own `loop`."""

    def __init__(self, kafka: Kafka, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self._kafka = kafka
        self._producer: AIOKafkaProducer | None = None
        self._partitions = 0
        self._stack = AsyncExitStack()
        self._turn = asyncio.Lock()
        # Not uvloop by default: in an agent under gevent this thread is a greenlet, and uvloop never yields.
        self.loop = loop or asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, name="pickwatch-kafka", daemon=True)
        self._thread.start()

    def publish(self, batches: Sequence[Batch], now: float, horizon: float = -math.inf) -> list[Receipt]:
        inputs, receipts = StageInputs(), [batch.receipt() for batch in batches]
        for batch, receipt in zip(batches, receipts, strict=True):
            add_batch(inputs, batch, receipt, now, horizon)
            receipt.close(batch.reading)
        if inputs:
            # Packed in this thread, whose processor still has it all in its cache.
            topic, partitions = (
                self._kafka.name(INPUT),
                self._partitions or self.run(self._count_partitions()),
            )
            self.send([(topic, at, None, value) for at, value in work_by_partition(inputs, partitions)])
        return receipts

    def send(self, messages: Iterable[Message]) -> list[int]:
        return self.run(self._send(messages))

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            return asyncio.run_coroutine_threadsafe(work, self.loop).result()
        except (KafkaError, OSError) as error:
            raise UnavailableError(f"cannot reach Kafka at {self._kafka.hosts}: {error!r}") from None

    def close(self) -> None:
        self.run(self._stack.aclose())
        self.run(self.loop.shutdown_default_executor())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    async def _count_partitions(self) -> int:
        async with asyncio.timeout(clients.REQUEST_SECONDS):
            self._partitions = await input_partitions(self._kafka)
        return self._partitions

    async def _send(self, messages: Iterable[Message]) -> list[int]:
        async with self._turn:
            try:
                async with asyncio.timeout(clients.REQUEST_SECONDS):
                    if self._producer is None:
                        await self._count_partitions()  # or sending could create the topic, with defaults
                        self._producer = await self._stack.enter_async_context(clients.producer(self._kafka))
                    return await deliver(self._producer, messages)
            except (KafkaError, OSError):
                # An idempotent producer that has failed once has a gap in its sequence.
                self._producer, self._partitions = None, 0
                await self._stack.aclose()
                raise
