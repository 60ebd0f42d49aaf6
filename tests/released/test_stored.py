"""A state and Kafka topics that commit 06f5ee6 wrote open whole. write.py says how they were made."""

import gzip
import json
from collections import Counter
from pathlib import Path

import msgspec
import pytest

from pickwatch import Kafka, Monitor
from pickwatch.monitor.config import Rules
from pickwatch.monitor.kafka import clients
from pickwatch.monitor.kafka.cluster import Replica
from pickwatch.monitor.kafka.topics import prepare_topics
from support.kafka import broker, call
from support.servers import eventually
from support.traffic import run

COUNTS = (
    "selector",
    "tag",
    "baseline",
    "selections",
    "labelled",
    "wrong",
    "unmatched",
    "violations",
    "judged",
)
COUNTS += ("confusions", "forced_accuracy")
EVIDENCE = ("counted", "eps", "eps_lo", "eps_hi", "d_eps", "d_eps_hi", "decision")
# Messages that change nothing, in place of the transaction markers that took up offsets.
FILLERS = {"input": b"pkw\x01\x91\x96" + b"\x80" * 6, "journal": b"pkw\x01\x91\x80"}


def stored(name):
    return gzip.decompress(Path(__file__).with_name(f"{name}.gz").read_bytes())


def shown(snapshot, fields):
    snapshot = json.loads(msgspec.json.encode(snapshot))
    return [[each[name] for name in fields] for each in snapshot["series"]], snapshot["labels"]


def check(monitor, expected):
    """It shows what the release showed, and late labels and corrections then do what they did there."""

    def shows(moment, fields):
        eventually(lambda: shown(monitor.snapshot(), COUNTS) == shown(expected[moment], COUNTS), timeout=60)
        assert shown(monitor.snapshot(), fields) == shown(expected[moment], fields)

    shows("opened", EVIDENCE)
    lower = (shown(each, ("selector", "d_eps_lo"))[0] for each in (monitor.snapshot(), expected["opened"]))
    for (selector, now), (_, then) in zip(*lower, strict=True):
        # The release weighed the bets on a rise in pairs a little differently.
        assert now == (pytest.approx(then, abs=0.0005) if selector == expected["rules"]["paired"] else then)
    for label in expected["late"]:
        monitor.label(**label)
    shows("labelled", COUNTS)


def test_a_state(tmp_path):
    (tmp_path / "pickwatch.sqlite").write_bytes(stored("state.sqlite"))
    expected = json.loads(stored("state.json"))
    with Monitor(tmp_path, clock=lambda: expected["labelled"]["time"], **expected["rules"]) as monitor:
        check(monitor, expected)
        last = monitor.status()
    with Monitor(tmp_path, clock=lambda: expected["labelled"]["time"], **expected["rules"]) as monitor:
        assert monitor.status() == last


def test_labels_that_were_drawn_by_the_old_rules_give_no_allow_until_they_are_sent_again(tmp_path):
    (tmp_path / "pickwatch.sqlite").write_bytes(stored("state.sqlite"))
    expected = json.loads(stored("state.json"))
    now = expected["labelled"]["time"]
    with Monitor(tmp_path, clock=lambda: now, delta=0.1, **expected["rules"]) as monitor:
        # Half of the turns of `chat` have labels, and all the decisions of `router`.
        chat, router = (monitor.verdict("v2", selector=each) for each in ("chat", "router"))
        assert (chat.d_eps_hi < 0.1, chat.withheld, router.decision) == (True, ("upgrade",), "ALLOW")
        assert monitor.verdict("v3", selector="chat").decision == "BLOCK"
        for tag in ("v1", "v2"):
            monitor.reset(tag, selector="chat")
            monitor.extend(run(tag, 200, 0.02, start=now - 3000, selector="chat"))
        assert monitor.verdict("v2", selector="chat", baseline="v1").decision == "ALLOW"


@pytest.mark.peers
def test_topics(tmp_path):
    expected, ends = json.loads(stored("topics.json")), Counter()
    rules = Rules(**expected["rules"])

    async def restore(producer):
        await prepare_topics(settings, rules.retention)
        for topic, at, offset, key, value in msgspec.msgpack.decode(stored("topics.msgpack")):
            for _ in range(offset - ends[topic, at] if topic in FILLERS else 0):
                await producer.send_and_wait(settings.name(topic), FILLERS[topic], partition=at)
            await producer.send_and_wait(settings.name(topic), value, key, at)
            ends[topic, at] = offset + 1
        for at in range(2):  # the marker that closed the input's last transaction
            await producer.send_and_wait(settings.name("input"), FILLERS["input"], partition=at)

    with broker(tmp_path / "kafka") as kafka:
        settings = Kafka(kafka.hosts, partitions=2)
        call(clients.producer(settings), restore)
        with Monitor(backend=Replica(settings, rules, tmp_path / "replica")) as monitor:
            eventually(lambda: monitor.snapshot().doubt is None, timeout=60)
            check(monitor, expected)
