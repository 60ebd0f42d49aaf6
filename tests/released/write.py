"""Writes the fixtures in this folder. Run it with the released commit installed, and its tests on the path:

PYTHONPATH=RELEASED/tests KAFKA_JARS=.kafka RELEASED/.venv/bin/python tests/released/write.py
"""

import gzip
import json
import tempfile
import time
from pathlib import Path

import msgspec
from aiokafka import TopicPartition
from msgspec.structs import replace

from pickwatch import Decision, Kafka, Label, Monitor
from pickwatch.collector.reader import SpanReader
from pickwatch.monitor.batch import Batch
from pickwatch.monitor.engine import Engine
from pickwatch.monitor.kafka import checkpoints, clients
from pickwatch.monitor.kafka.cluster import Replica
from pickwatch.monitor.rules import Rules
from support.kafka import broker, call
from support.traffic import Agent, chat, gold, otlp, retrieval, run, trace_id, unlabelled

HERE, NOW = Path(__file__).parent, time.time()
RULES = {"paired": "probes", "label_wait": 0, "retention": "36500d", "stale_after": "36500d"}
PARTITIONS = {"input": 2, "state": 2, "queries": 2, "journal": 1, "tallies": 1}


def traffic(tag, eps):
    """Every kind of record and counter. Returns what is sent now, and the labels that are kept for later."""
    start, agent = NOW - 3 * 3600, Agent(tag)

    def some(selector, n, **fields):
        decisions = run(tag, n, eps, start=start, every=10_000 / n, selector=selector, **fields)
        return [replace(each, event_id=f"{selector}-{each.event_id}") for each in decisions]

    chats = [
        replace(each, conversation_id=str(at // 3), judge_wrong=0.2)
        for at, each in enumerate(some("chat", 900))
    ]
    probes = [replace(each, query_id=str(at), forced_ok=True) for at, each in enumerate(some("probes", 600))]
    nameless = [Decision("a", scores={"a": 0.9, "b": 0.5}, selector="other", tag=tag, forbidden="a")] * 3
    traces = [agent.trace(chat("search"), chat("refund"), target="search") for _ in range(5)]
    traces += [
        agent.trace(target="search"),
        agent.trace(retrieval("doc"), target="search"),
        agent.trace(chat("a")),
    ]
    decisions = some("router", 500) + chats[::2] + unlabelled(chats[1::2]) + probes + nameless
    labels = [*gold(chats[1:100:2]), Label(event_id=f"{tag}-awaited", wrong=True, label_source="gold")]
    reading = SpanReader().read_traces(otlp([span for trace in traces for span in trace]))
    late = [*gold(chats[101::2]), Label(trace_id=trace_id(traces[-1][0]), target="b", label_source="gold")]
    late += [
        Label(event_id=each.event_id, wrong=True, label_source="gold")
        for each in (decisions[0], chats[0], probes[0])
    ]
    return Batch(reading, decisions, labels), late


def fill(monitor):
    (first, late), (second, later), (third, _) = traffic("v1", 0.02), traffic("v2", 0.02), traffic("v3", 0.3)
    monitor.ingest([first, Batch(decisions=run("gone", 10, 0))])
    time.sleep(3)
    monitor.promote("v1")
    monitor.reset("gone")
    monitor.ingest([second])
    time.sleep(5)  # a checkpoint is taken, and what follows is in the journal alone
    checkpoints.CHECKPOINT_SECONDS = 1e9
    time.sleep(1)
    monitor.ingest([third])
    time.sleep(5)
    return {"rules": RULES, "late": late + later, "opened": monitor.snapshot()}


def finish(monitor, expected, name):
    monitor.ingest([Batch(labels=expected["late"])])
    time.sleep(5)
    expected["labelled"] = monitor.snapshot()
    (HERE / f"{name}.json.gz").write_bytes(gzip.compress(json.dumps(msgspec.to_builtins(expected)).encode()))


def write_state(folder):
    with Monitor(backend=(engine := Engine(Rules(**RULES), folder))) as monitor:
        ingest = monitor.ingest
        monitor.ingest = lambda batches: (engine._checkpoint(time.time()), ingest(batches))
        expected = fill(monitor)
    (HERE / "state.sqlite.gz").write_bytes(gzip.compress((folder / "pickwatch.sqlite").read_bytes()))
    with Monitor(folder, **RULES) as monitor:
        finish(monitor, expected, "state")


def write_topics(folder):
    checkpoints.CHECKPOINT_SECONDS = 2

    async def read(consumer):
        return [
            (topic, at, each.offset, each.key, each.value)
            for topic, partitions in PARTITIONS.items()
            for at in range(partitions)
            async for part in clients.read_to_end(consumer, TopicPartition(settings.name(topic), at), None)
            for each in part
        ]

    with broker(folder / "kafka") as kafka:
        settings = Kafka(kafka.hosts, partitions=2)
        with Monitor(backend=Replica(settings, Rules(**RULES), folder / "replica")) as monitor:
            time.sleep(15)
            expected = fill(monitor)
            records = call(clients.consumer(settings), read)
            (HERE / "topics.msgpack.gz").write_bytes(gzip.compress(msgspec.msgpack.encode(records)))
            finish(monitor, expected, "topics")


with tempfile.TemporaryDirectory() as scratch:
    write_state(Path(scratch))
    write_topics(Path(scratch))
