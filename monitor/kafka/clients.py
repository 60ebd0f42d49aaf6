"""aiokafka's clients, with the settings that exact counts need and a close that cannot hang."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from pickwatch.monitor.kafka.settings import Kafka

# Managed brokers allow 8 MiB. The rest of that is left for framing, and for data that a codec makes larger.
MAX_MESSAGE_BYTES = 7 * 2**20
TOPIC_MESSAGE_BYTES = 8_000_000
REQUEST_SECONDS = 10.0
POLL_MILLIS = 500
FETCH_BYTES = 2**19
_CLOSE_SECONDS = 2.0
_RETRY_SECONDS = 1.0
_logger = logging.getLogger("pickwatch")


def _connection(kafka: Kafka) -> dict[str, Any]:
    context = None
    if kafka.tls or kafka.ca or kafka.cert:
        context = ssl.create_default_context(cafile=kafka.ca)
        if kafka.cert:
            context.load_cert_chain(kafka.cert)
    return {
        "bootstrap_servers": [host.strip() for host in (kafka.hosts or "").split(",")],
        "client_id": kafka.prefix,
        "request_timeout_ms": int(REQUEST_SECONDS * 1000),
        "security_protocol": ("SASL_" if kafka.sasl else "") + ("SSL" if context else "PLAINTEXT"),
        "ssl_context": context,
        "sasl_mechanism": kafka.sasl or "PLAIN",
        "sasl_plain_username": kafka.username,
        "sasl_plain_password": kafka.password,
    }


@asynccontextmanager
async def producer(kafka: Kafka, transactional_id: str | None = None) -> AsyncIterator[AIOKafkaProducer]:
    """Starting with a transactional id fences whoever used it before, and aborts what they left open."""
    client = AIOKafkaProducer(
        **_connection(kafka),
        enable_idempotence=True,
        transactional_id=transactional_id,
        transaction_timeout_ms=int(3 * REQUEST_SECONDS * 1000),
        compression_type=kafka.compression,
        max_request_size=MAX_MESSAGE_BYTES,
        max_batch_size=2**18,
    )
    try:
        async with asyncio.timeout(3 * REQUEST_SECONDS):
            await client.start()
        yield client
    finally:
        # `stop` waits to deliver what is queued, for ever if the broker is gone.
        await _close(client.stop, client._sender.close, client.client.close)


@asynccontextmanager
async def consumer(kafka: Kafka, **options: Any) -> AsyncIterator[AIOKafkaConsumer]:
    defaults = {
        "enable_auto_commit": False,
        "auto_offset_reset": "earliest",
        "isolation_level": "read_committed",
        "session_timeout_ms": int(kafka.session_timeout * 1000),
        "heartbeat_interval_ms": int(kafka.session_timeout * 200),
    }
    client = AIOKafkaConsumer(**_connection(kafka), **(defaults | options))
    try:
        await client.start()
        yield client
    finally:
        await _close(client.stop, client._client.close)


def gathering(millis: int) -> dict[str, int]:
    """A consumer's options, for the broker to hold each fetch for this long unless there is a backlog."""
    return {"fetch_max_wait_ms": millis, "fetch_min_bytes": FETCH_BYTES // 2}


@asynccontextmanager
async def admin(kafka: Kafka) -> AsyncIterator[AIOKafkaAdminClient]:
    client = AIOKafkaAdminClient(**_connection(kafka))
    try:
        await client.start()
        yield client
    finally:
        await _close(client.close)


async def read_to_end(
    client: AIOKafkaConsumer, place: TopicPartition, start: int | None
) -> AsyncIterator[list[ConsumerRecord]]:
    """The committed records of a partition, from an offset or the beginning up to where it now ends."""
    client.assign([place])
    if start is None:
        await client.seek_to_beginning(place)
    else:
        client.seek(place, start)
    end = (await client.end_offsets([place]))[place]
    # Transaction markers take up offsets too, so only the position can tell that the end is reached.
    while await client.position(place) < end:
        fetched = await client.getmany(place, timeout_ms=POLL_MILLIS // 5)
        yield [record for record in fetched.get(place, ()) if record.offset < end]


def poison(record: ConsumerRecord, cause: BaseException | None) -> tuple[str, str]:
    """Log that a record is skipped, and return what to count it as."""
    _logger.warning(
        "skipped %s, partition %d, offset %d: %s", record.topic, record.partition, record.offset, cause
    )
    return "kafka_records", "poison"


async def keep_running(name: str, work: Callable[[], Awaitable[None]]) -> None:
    """There is one way to recover from any failure: start again from what Kafka holds."""
    last_failure = ""
    while True:
        try:
            await work()
        except Exception as error:
            if repr(error) != last_failure:
                _logger.warning("%s stopped and will start again: %r", name, error)
            last_failure = repr(error)
        await asyncio.sleep(_RETRY_SECONDS)


async def _close(*steps: Callable[[], Awaitable[None]]) -> None:
    for step in steps:
        # A step may itself end in a cancellation, which must not pass for that of the caller.
        task = asyncio.ensure_future(step())
        await asyncio.wait([task], timeout=_CLOSE_SECONDS)
        if not task.cancel():
            with suppress(Exception, asyncio.CancelledError):
                task.result()
