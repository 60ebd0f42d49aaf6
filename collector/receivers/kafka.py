"""Reads spans from the topic that an OpenTelemetry Collector's Kafka exporter writes."""

import asyncio

from pickwatch.collector.receivers.otlp_service import OtlpService
from pickwatch.collector.receivers.payloads import OtlpRequest
from pickwatch.events.errors import BadInputError
from pickwatch.monitor.batch import Destination
from pickwatch.monitor.kafka import clients
from pickwatch.monitor.kafka.settings import Kafka
from pickwatch.monitor.kafka.topics import OTLP_GROUP
from pickwatch.monitor.transport.otlp import JSON, PROTOBUF

_RECORDS_PER_COMMIT = 200
_LOOK_MILLIS = 5_000  # the Collector may create its topic after we start


async def read_otlp_topic(kafka: Kafka, service: OtlpService, counter: Destination) -> None:
    """Offsets are committed once the spans are stored. After a crash some come again, and count once."""
    async with clients.consumer(
        kafka, group_id=kafka.name(OTLP_GROUP), metadata_max_age_ms=_LOOK_MILLIS
    ) as consumer:
        consumer.subscribe([kafka.otlp_topic])
        while True:
            fetched = await consumer.getmany(timeout_ms=clients.POLL_MILLIS, max_records=_RECORDS_PER_COMMIT)
            records = [record for part in fetched.values() for record in part]
            stored = [service.store(_request(each.value or b"")) for each in records]
            results = await asyncio.gather(*stored, return_exceptions=True)
            for record, result in zip(records, results, strict=True):
                if isinstance(result, BadInputError):
                    counter.count(*clients.poison(record, result))
                elif isinstance(result, BaseException):
                    raise result
            if consumer.assignment():
                await consumer.commit()


def _request(value: bytes) -> OtlpRequest:
    # The exporter's two encodings share a topic name. A protobuf request cannot begin with a brace.
    return OtlpRequest("traces", value, JSON if value.startswith(b"{") else PROTOBUF)
