"""The cluster's topics: made if they are missing, and refused if they would lose or double anything."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from pickwatch.events.errors import PickwatchError, UnavailableError
from pickwatch.monitor.kafka import clients
from pickwatch.monitor.kafka.settings import Kafka
from pickwatch.monitor.pipeline.stages import QUERY_RETENTION
from pickwatch.monitor.times import DAY, HOUR

INPUT, STATE, QUERIES, JOURNAL, TALLIES = "input", "state", "queries", "journal", "tallies"
OTLP_GROUP = "otlp"
_BROKER_TIME = "LogAppendTime"
_FOR_EVER = -1


@dataclass(frozen=True)
class _Topic:
    is_partitioned: bool
    policy: str
    retention: float  # seconds
    must_keep: bool = True  # with a shorter retention, state would be lost


def _wanted(retention: float) -> dict[str, _Topic]:
    return {
        INPUT: _Topic(True, "delete", retention, must_keep=False),
        STATE: _Topic(True, "delete", retention + DAY),
        QUERIES: _Topic(True, "compact,delete", max(retention, QUERY_RETENTION) + DAY),
        JOURNAL: _Topic(False, "delete", _FOR_EVER),  # trimmed behind each checkpoint instead
        TALLIES: _Topic(False, "compact", _FOR_EVER, must_keep=False),
    }


async def prepare_topics(kafka: Kafka, retention: float) -> int:
    """Returns the number of partitions, which existing topics decide."""
    wanted = {kafka.name(part): topic for part, topic in _wanted(retention).items()}
    async with clients.admin(kafka) as admin:
        sizes = await _sizes(admin, wanted)
        if missing := wanted.keys() - sizes.keys():
            partitions = sizes.get(kafka.name(INPUT), kafka.partitions)
            await _create(admin, {name: wanted[name] for name in sorted(missing)}, partitions)
            async with asyncio.timeout(clients.REQUEST_SECONDS):
                while len(sizes := await _sizes(admin, wanted)) < len(wanted):
                    await asyncio.sleep(0.1)
        partitions = sizes[kafka.name(INPUT)]
        (response,) = await admin.describe_configs(
            [ConfigResource(ConfigResourceType.TOPIC, name) for name in wanted]
        )
    for code, message, _, name, entries in response.resources:
        if code:
            raise PickwatchError(f"cannot read the settings of Kafka topic {name}: {message}")
        _check(name, wanted[name], sizes[name], partitions, {entry[0]: entry[1] for entry in entries})
    return partitions


async def partitions_of(kafka: Kafka, topic: str) -> int:
    """0 if there is no such topic."""
    async with clients.admin(kafka) as admin:
        return (await _sizes(admin, [topic])).get(topic, 0)


async def input_partitions(kafka: Kafka) -> int:
    if partitions := await partitions_of(kafka, name := kafka.name(INPUT)):
        return partitions
    raise UnavailableError(f"Kafka has no topic {name}: start `pickwatch serve --kafka`, which creates it")


async def _sizes(admin: AIOKafkaAdminClient, wanted: Collection[str]) -> dict[str, int]:
    # Asking for topics by name could make the broker create them, with its own defaults.
    described = await admin.describe_topics()
    return {each["topic"]: len(each["partitions"]) for each in described if each["topic"] in wanted}


async def _create(admin: AIOKafkaAdminClient, topics: dict[str, _Topic], partitions: int) -> None:
    copies = min(3, len((await admin.describe_cluster())["brokers"]))
    common = {
        "min.insync.replicas": str(max(copies - 1, 1)),
        "max.message.bytes": str(clients.MAX_MESSAGE_BYTES),
        "message.timestamp.type": _BROKER_TIME,
        "segment.ms": str(int(HOUR * 1000)),
        # A replica that is reading a checkpoint must not have it compacted away meanwhile.
        "min.compaction.lag.ms": str(int(HOUR * 1000)),
    }
    requests = [
        NewTopic(
            name,
            partitions if topic.is_partitioned else 1,
            copies,
            topic_configs=common
            | {"cleanup.policy": topic.policy, "retention.ms": str(_millis(topic.retention))},
        )
        for name, topic in topics.items()
    ]
    for name, code, message in (await admin.create_topics(requests)).topic_errors:
        if code and errors.for_code(code) is not errors.TopicAlreadyExistsError:
            raise PickwatchError(
                f"cannot create Kafka topic {name}: {message or errors.for_code(code).__name__}"
            )


def _check(name: str, topic: _Topic, size: int, partitions: int, settings: dict[str, str]) -> None:
    needed_size, kept = partitions if topic.is_partitioned else 1, int(settings["retention.ms"])
    keeps_enough = kept == _FOR_EVER or kept >= _millis(topic.retention) > 0
    faults = {
        f"{needed_size} partitions": size != needed_size,
        f"cleanup.policy={topic.policy}": set(settings["cleanup.policy"].split(","))
        != set(topic.policy.split(",")),
        f"retention.ms={_millis(topic.retention)}": topic.must_keep and not keeps_enough,
        f"message.timestamp.type={_BROKER_TIME}": settings["message.timestamp.type"] != _BROKER_TIME,
        "retention.bytes=-1": topic.must_keep and int(settings["retention.bytes"]) != _FOR_EVER,
        f"max.message.bytes={clients.MAX_MESSAGE_BYTES}": int(settings["max.message.bytes"])
        < clients.MAX_MESSAGE_BYTES,
    }
    if needs := [need for need, is_unmet in faults.items() if is_unmet]:
        raise PickwatchError(f"Kafka topic {name} needs {' and '.join(needs)}")


def _millis(seconds: float) -> int:
    return _FOR_EVER if seconds == _FOR_EVER else int(seconds * 1000)
