"""The cluster's topics: made if they are missing, and refused if they would lose or double anything."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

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
_MOST_COPIES = 3
_UNCLEAN_ELECTION = "unclean.leader.election.enable"
# A managed broker may keep these to itself.
_PREFERRED = {"segment.ms": str(int(HOUR * 1000)), _UNCLEAN_ELECTION: "false"}


@dataclass(frozen=True)
class _Topic:
    is_partitioned: bool
    policy: str
    retention: float  # seconds
    must_keep: bool = True  # with a shorter retention, state would be lost


class _Layout(NamedTuple):
    partitions: int
    copies: int  # of the partition that has the fewest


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
        copies = min(_MOST_COPIES, len((await admin.describe_cluster())["brokers"]))
        layouts = await _layouts(admin, wanted)
        if missing := wanted.keys() - layouts.keys():
            partitions, _ = layouts.get(kafka.name(INPUT), (kafka.partitions, 0))
            await _create(
                admin, {name: wanted[name] for name in sorted(missing)}, _Layout(partitions, copies)
            )
            async with asyncio.timeout(clients.REQUEST_SECONDS):
                while len(layouts := await _layouts(admin, wanted)) < len(wanted):
                    await asyncio.sleep(0.1)
        needed = _Layout(layouts[kafka.name(INPUT)].partitions, copies)
        (response,) = await admin.describe_configs(
            [ConfigResource(ConfigResourceType.TOPIC, name) for name in wanted]
        )
    for code, message, _, name, entries in response.resources:
        if code:
            raise PickwatchError(f"cannot read the settings of Kafka topic {name}: {message}")
        _check(name, wanted[name], layouts[name], needed, {entry[0]: entry[1] for entry in entries})
    return needed.partitions


async def partitions_of(kafka: Kafka, topic: str) -> int:
    """0 if there is no such topic."""
    async with clients.admin(kafka) as admin:
        return (await _layouts(admin, [topic])).get(topic, _Layout(0, 0)).partitions


async def input_partitions(kafka: Kafka) -> int:
    if partitions := await partitions_of(kafka, name := kafka.name(INPUT)):
        return partitions
    raise UnavailableError(f"Kafka has no topic {name}: start `pickwatch serve --kafka`, which creates it")


async def _layouts(admin: AIOKafkaAdminClient, wanted: Collection[str]) -> dict[str, _Layout]:
    # Asking for topics by name could make the broker create them, with its own defaults.
    described = {each["topic"]: each["partitions"] for each in await admin.describe_topics()}
    return {
        name: _Layout(len(partitions), min(len(each["replicas"]) for each in partitions))
        for name in wanted
        if (partitions := described.get(name))
    }


async def _create(
    admin: AIOKafkaAdminClient,
    topics: dict[str, _Topic],
    layout: _Layout,
    preferred: dict[str, str] = _PREFERRED,
) -> None:
    """Whatever `_check` asks for is set here, since the broker's own defaults may be anything."""
    common = preferred | {
        "min.insync.replicas": str(_in_sync(layout.copies)),
        "max.message.bytes": str(clients.TOPIC_MESSAGE_BYTES),
        "message.timestamp.type": _BROKER_TIME,
        "retention.bytes": str(_FOR_EVER),
        # A replica that is reading a checkpoint must not have it compacted away meanwhile.
        "min.compaction.lag.ms": str(int(HOUR * 1000)),
    }
    requests = [
        NewTopic(
            name,
            layout.partitions if topic.is_partitioned else 1,
            layout.copies,
            topic_configs=common
            | {"cleanup.policy": topic.policy, "retention.ms": str(_millis(topic.retention))},
        )
        for name, topic in topics.items()
    ]
    for name, code, message in (await admin.create_topics(requests)).topic_errors:
        error = errors.for_code(code)
        if preferred and error in (errors.PolicyViolationError, errors.InvalidConfigurationError):
            await _create(admin, {name: topics[name]}, layout, preferred={})
        elif code and error is not errors.TopicAlreadyExistsError:
            raise PickwatchError(f"cannot create Kafka topic {name}: {message or error.__name__}")


def _check(name: str, topic: _Topic, layout: _Layout, needed: _Layout, settings: dict[str, str]) -> None:
    partitions, in_sync = needed.partitions if topic.is_partitioned else 1, _in_sync(needed.copies)
    kept = int(settings["retention.ms"])
    keeps_enough = kept == _FOR_EVER or kept >= _millis(topic.retention) > 0
    faults = {
        f"{partitions} partitions": layout.partitions != partitions,
        f"a replication factor of {needed.copies}": layout.copies < needed.copies,
        f"min.insync.replicas={in_sync}": int(settings["min.insync.replicas"]) < in_sync,
        f"{_UNCLEAN_ELECTION}=false": layout.copies > 1 and settings.get(_UNCLEAN_ELECTION) == "true",
        f"cleanup.policy={topic.policy}": set(settings["cleanup.policy"].split(","))
        != set(topic.policy.split(",")),
        f"retention.ms={_millis(topic.retention)}": topic.must_keep and not keeps_enough,
        f"message.timestamp.type={_BROKER_TIME}": settings["message.timestamp.type"] != _BROKER_TIME,
        "retention.bytes=-1": topic.must_keep and int(settings["retention.bytes"]) != _FOR_EVER,
        f"max.message.bytes={clients.TOPIC_MESSAGE_BYTES}": int(settings["max.message.bytes"])
        < clients.TOPIC_MESSAGE_BYTES,
    }
    if needs := [need for need, is_unmet in faults.items() if is_unmet]:
        raise PickwatchError(f"Kafka topic {name} needs {' and '.join(needs)}")


def _in_sync(copies: int) -> int:
    """How many brokers must have a write before it is acknowledged. One may be down."""
    return max(copies - 1, 1)


def _millis(seconds: float) -> int:
    return _FOR_EVER if seconds == _FOR_EVER else int(seconds * 1000)
