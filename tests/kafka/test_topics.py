"""The topics, on three brokers whose defaults and rules are those of a managed service."""

import asyncio
import subprocess
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

import pytest
from aiokafka.admin import NewTopic

from pickwatch import Kafka
from pickwatch.events.errors import PickwatchError
from pickwatch.monitor.kafka import clients
from pickwatch.monitor.kafka.topics import prepare_topics
from support.kafka import JARS, broker, call

pytestmark = pytest.mark.peers
DEFAULTS = {"log.retention.bytes": 10**9, "unclean.leader.election.enable": "true"}


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    first, *others = (tmp_path_factory.mktemp("broker") for _ in range(3))
    policy = Path(__file__).with_name("ManagedPolicy.java")
    subprocess.run(["javac", "-proc:none", "-cp", f"{JARS}/*", "-d", first, policy], check=True)
    with ExitStack() as stack:
        settings = DEFAULTS | {"create.topic.policy.class.name": policy.stem}
        controller = stack.enter_context(broker(first, settings=settings))
        for directory in others:
            stack.enter_context(broker(directory, beside=controller, settings=DEFAULTS))
        yield controller.hosts


@pytest.fixture
def kafka(hosts):
    return Kafka(hosts, f"test-{uuid4().hex[:8]}", partitions=2)


def test_the_topics_that_it_creates_are_accepted(kafka):
    assert [asyncio.run(prepare_topics(kafka, 60)) for _ in range(2)] == [2, 2]


def test_a_setting_that_the_service_keeps_to_itself_is_left_out_and_still_checked(hosts):
    with pytest.raises(PickwatchError, match=r"strict\.input needs unclean\.leader\.election\.enable=false$"):
        asyncio.run(prepare_topics(Kafka(hosts, "strict", partitions=2), 60))


@pytest.mark.parametrize(
    ("copies", "settings", "need"),
    [
        (1, {}, "a replication factor of 3"),
        (3, {"min.insync.replicas": "1"}, "min.insync.replicas=2"),
        (3, {"unclean.leader.election.enable": "true"}, "unclean.leader.election.enable=false"),
        (3, {"max.message.bytes": "1000000"}, "max.message.bytes=8000000"),
    ],
)
def test_a_topic_that_could_lose_an_acknowledged_write_is_refused(kafka, copies, settings, need):
    sound = {
        "min.insync.replicas": "2",
        "unclean.leader.election.enable": "false",
        "max.message.bytes": str(8 * 2**20),
        "message.timestamp.type": "LogAppendTime",
    }
    topic = NewTopic(kafka.name("input"), 2, copies, topic_configs=sound | settings)
    call(clients.admin(kafka), lambda admin: admin.create_topics([topic]))
    with pytest.raises(PickwatchError, match=f"{topic.name} needs {need}$"):
        asyncio.run(prepare_topics(kafka, 60))
