"""A cluster against a real broker."""

import asyncio
import signal
import time
from contextlib import closing
from dataclasses import replace as changed
from random import Random

import msgspec
import pytest
from aiokafka import TopicPartition
from aiokafka.admin import NewTopic, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from msgspec.structs import replace

from pickwatch import Decision, Kafka, SelectionSpanProcessor
from pickwatch.collector.conventions import Conventions
from pickwatch.collector.otlp.reader import SpanReader
from pickwatch.monitor.batch import Batch
from pickwatch.monitor.config import Rules
from pickwatch.monitor.kafka import checkpoints, clients, messages, topics, worker
from pickwatch.monitor.kafka.changelog import Changelog
from pickwatch.monitor.kafka.cluster import Replica
from pickwatch.monitor.kafka.publisher import Publisher, deliver
from pickwatch.monitor.live import LiveMonitor
from pickwatch.monitor.pipeline.records import StageInputs
from pickwatch.monitor.pipeline.routing import add_decision
from pickwatch.monitor.pipeline.stages import Pipeline
from pickwatch.monitor.storage.sqlite import Store
from support.kafka import PASSWORD, USER, call
from support.servers import FREE_PORTS, eventually, pickwatch
from support.traffic import Agent, chat, gold, is_wrong, otlp, run, tool_run, trace_id, unlabelled

pytestmark = pytest.mark.peers


@pytest.fixture
def settings(kafka, cluster):
    return Kafka(kafka.hosts, cluster.prefix, partitions=4, session_timeout="3s")


def count(replica, tag, field="selections"):
    return replica.series().get(tag, {}).get(field)


def produce(settings, topic, *values):
    async def send(producer):
        for value in values:
            await producer.send_and_wait(topic, value, partition=0)

    call(clients.producer(settings), send)


def everything_in(settings, topic, partitions):
    async def read(consumer):
        places = (TopicPartition(topic, at) for at in range(partitions))
        return [
            each.value
            for at in places
            async for part in clients.read_to_end(consumer, at, None)
            for each in part
        ]

    return call(clients.consumer(settings), read)


def test_every_replica_serves_what_one_node_would(cluster, start_sidecar):
    now = time.time()

    def replay(tag, broken):
        return [
            Decision(
                "other" if at in broken else f"s{at % 20}",
                target=f"s{at % 20}",
                tag=tag,
                query_id=str(at),
                ts=now - 9,
                selector="probes",
            )
            for at in range(4000)
        ]

    drifting = run("v2", 3000, 0.02, start=now - 4000, every=1) + run(
        "v2", 500, 0.3, start=now - 1000, every=1, first=3000
    )
    steps = [
        replace(each, selector="steps", trace_id=f"{at // 3 + 1:032x}")
        for at, each in enumerate(run("v2", 90, 0.2, start=now - 200, every=1, first=4000))
    ]
    decisions = replay("v1", ()) + replay("v2", range(7, 400, 20)) + unlabelled(drifting + steps)
    decisions += unlabelled(run("v2", 20, 0, start=now - 9, first=5000, selector="unlabelled"))
    flags = "--baseline", "v1", "--paired", "probes"
    alone, a, b = (
        start_sidecar(baseline="v1", paired="probes"),
        cluster.ready("a", *flags),
        cluster.ready("b", *flags),
    )
    for decisions_to, labels_to in ((alone, alone), (a, b)):
        labels_to.post_lines("/v1/labels", gold(drifting + steps))
        decisions_to.post_lines("/v1/events", decisions)

    def verdicts(ports):
        return [each | {"last_label": None} for each in ports.get("/v1/status").json()["series"]]

    drift, _, paired, runs, _ = verdicts(alone)
    assert [len(each["examples"]) for each in (drift, paired, runs)] == [3, 3, 3]
    assert runs["runs"]["wrong"] == 0.6
    assert (drift["decision"], drift["drift"]) == ("BLOCK", True)
    assert (paired["method"], paired["decision"], paired["regressed_targets"]) == ("paired", "ALLOW", ["s7"])
    for replica in (a, b):
        eventually(lambda replica=replica: verdicts(replica) == verdicts(alone))
    assert {each["tag"] for each in a.get("/v1/sample", tag="v2", n=10).json()} == {"v2"}


def test_an_answer_at_one_replica_settles_a_disagreement_at_every_one(cluster):
    a, b = (cluster.ready(name, "--baseline", "v1", "--paired", "*") for name in "ab")
    for tag, other in (("v1", "search"), ("v2", "mail")):
        picks = [{"tag": tag, "query_id": at, "chosen": "search" if at % 10 else other} for at in range(600)]
        a.post_lines("/v1/events", picks)
    eventually(lambda: count(a, "v2", "unanswered") == count(b, "v2", "unanswered") == 60)
    listed = a.get("/v1/disagreements", tag="v2", n=20).json()
    b.post_lines("/v1/labels", [{"query_id": each["query_id"], "target": "search"} for each in listed])
    for replica in (a, b):
        eventually(lambda replica=replica: count(replica, "v2", "unanswered") == 40)
        eventually(lambda replica=replica: count(replica, "v2", "decision") == "BLOCK")


def test_promote_and_reset_reach_every_replica(cluster):
    a, b = cluster.ready("a"), cluster.ready("b")
    decisions = [replace(each, query_id=each.event_id) for each in run("v2", 100, 0.1)]
    a.post_lines("/v1/events", run("v1", 100, 0) + decisions)
    eventually(lambda: count(a, "v2", "counted") == count(b, "v2", "counted") == 100)
    assert pickwatch("promote", "v2", "--server", a.http).returncode == 0
    assert count(a, "v1", "baseline") == "v2"
    eventually(lambda: count(b, "v1", "baseline") == "v2")
    b.post("/v1/reset", b'{"tag": "v2"}', "application/json")
    a.post_lines("/v1/events", decisions[:40])
    for replica in (a, b):
        eventually(
            lambda r=replica: (
                (count(r, "v2"), count(r, "v2", "counted"), count(r, "v2", "wrong")) == (40, 40, 4)
            )
        )


def test_an_empty_disk_is_rebuilt_after_the_input_and_the_journal_are_gone(cluster, settings, monkeypatch):
    monkeypatch.setattr(checkpoints, "CHECKPOINT_SECONDS", 0.1)
    monkeypatch.setattr(checkpoints, "CHECKPOINTS_KEPT", 2)
    monitor, waiting = LiveMonitor(Replica(settings, Rules(), None)), run("v2", 500, 0.2)
    journal = TopicPartition(settings.name("journal"), 0)
    inputs = [TopicPartition(settings.name("input"), at) for at in range(4)]
    try:
        monitor.ingest([Batch(decisions=run("v1", 500, 0.1) + unlabelled(waiting))])
        eventually(lambda: monitor.verdict("v2").selections == 500)
        written = call(clients.consumer(settings), lambda consumer: consumer.end_offsets([journal]))[journal]

        def is_trimmed():
            monitor.promote("v1")  # a checkpoint is taken only when something has changed
            return (
                call(clients.consumer(settings), lambda c: c.beginning_offsets([journal]))[journal] >= written
            )

        eventually(is_trimmed)
    finally:
        monitor.close()
    ends = call(clients.consumer(settings), lambda consumer: consumer.end_offsets(inputs))
    call(
        clients.admin(settings),
        lambda admin: admin.delete_records({at: RecordsToDelete(end) for at, end in ends.items()}),
    )
    assert everything_in(settings, settings.name("input"), 4) == []

    replica = cluster.ready("empty")
    assert (count(replica, "v1", "wrong"), count(replica, "v2"), count(replica, "v1", "baseline")) == (
        50,
        500,
        "v1",
    )
    replica.post_lines("/v1/events", unlabelled(waiting))
    replica.post_lines("/v1/labels", gold(waiting))
    eventually(lambda: count(replica, "v2", "counted") == 500)
    assert (count(replica, "v2"), count(replica, "v2", "wrong")) == (500, 100)


def test_a_disk_from_another_cluster_of_the_same_name_is_not_trusted(cluster, settings):
    decisions = run("v1", 200, 0)
    replica = cluster.ready("a")
    replica.post_lines("/v1/events", decisions)
    eventually(lambda: count(replica, "v1") == 200)
    cluster.stop("a")
    names = [settings.name(part) for part in ("input", "state", "queries", "journal", "tallies")]
    call(clients.admin(settings), lambda admin: admin.delete_topics(names))
    eventually(lambda: not set(names) & set(call(clients.admin(settings), lambda admin: admin.list_topics())))
    replica = cluster.ready("a")
    replica.post_lines("/v1/events", decisions)
    eventually(lambda: count(replica, "v1") == 200)


def test_a_replica_that_is_cut_off_gives_no_verdict_and_acknowledges_nothing(cluster, kafka):
    replica = cluster.ready("a", "--max-eps", 0.2)
    replica.post_lines("/v1/events", run("v1", 200, 0) + run("bad", 200, 0.6))
    eventually(lambda: count(replica, "v1", "decision") == "ALLOW")
    eventually(lambda: count(replica, "bad", "decision") == "BLOCK")
    kafka.stop()
    try:
        assert replica.post_lines("/v1/events", run("v2", 1, 0)).status == 503
        eventually(lambda: replica.get("/readyz").status == 503)
        assert replica.sample("pickwatch_verdict", tag="v1", pickwatch_verdict="allow") == 0
        assert replica.sample("pickwatch_verdict", tag="bad", pickwatch_verdict="block") == 0
        assert "cut off from Kafka" in replica.get("/v1/verdict", tag="v1").json()["reason"]
        assert replica.get("/healthz").status == 200
    finally:
        kafka.start()
    eventually(lambda: count(replica, "v1", "decision") == "ALLOW", timeout=120)
    assert count(replica, "bad", "decision") == "BLOCK"


def test_poison_is_counted_and_skipped_but_a_newer_format_is_not(cluster, settings):
    replica = cluster.ready("a", "--max-eps", 0.5)
    produce(settings, settings.name("input"), b"not ours", messages.pack([1, 2, 3]), b"")
    replica.post_lines("/v1/events", run("v1", 100, 0))
    eventually(lambda: count(replica, "v1") == 100)
    assert replica.sample("pickwatch_kafka_records_total", outcome="poison") == 3
    produce(settings, settings.name("input"), b"pkw\xff" + msgspec.msgpack.encode("from a later release"))
    eventually(lambda: "this release reads up to" in "".join(replica.log))
    eventually(lambda: replica.sample("pickwatch_kafka_lag_records") > 0)
    eventually(lambda: "behind Kafka" in count(replica, "v1", "reason"))


def test_a_replica_that_is_catching_up_does_not_block_on_part_of_the_input(cluster, settings):
    first = cluster.ready("a", "--max-eps", 0.2)
    first.post_lines("/v1/events", run("v1", 200, 0.6))
    eventually(lambda: (count(first, "v1"), count(first, "v1", "decision")) == (200, "BLOCK"))
    produce(settings, settings.name("input"), b"pkw\xff" + msgspec.msgpack.encode("holds its partition up"))
    newcomer = cluster.start("b", "--max-eps", 0.2)
    eventually(lambda: count(newcomer, "v1") == 200)
    status = newcomer.get("/v1/verdict", tag="v1").json()
    assert (status["decision"], status["reason"]) == (
        "NEED MORE DATA",
        "BLOCK is withheld: this replica is still catching up with Kafka.",
    )


def test_a_message_that_the_stages_cannot_take_does_not_cost_those_joined_to_it(settings, monkeypatch):
    traces = [Agent(clock=lambda: time.time() - 60).trace(tool_run("search")) for _ in range(40)]
    bad, run_stages, refused = bytes.fromhex(trace_id(traces[20][0])), Pipeline.run, []

    def run_or_fail(pipeline, inputs, *rest):
        if bad in inputs.traces:
            refused.append(len(inputs.traces))
            raise LookupError
        return run_stages(pipeline, inputs, *rest)

    monkeypatch.setattr(Pipeline, "run", run_or_fail)
    monkeypatch.setattr("pickwatch.monitor.kafka.joining.tick_of", lambda _: 0)
    settings, reader = changed(settings, partitions=1), SpanReader(Conventions())
    with closing(LiveMonitor(Replica(settings, Rules(), None))) as monitor:
        for spans in traces:
            monitor.ingest([Batch(reader.read_traces(otlp(spans)))])
        eventually(lambda: monitor.verdict("v1").selections == 39)
        eventually(lambda: monitor.snapshot().received.get("kafka_records") == {"accepted": 39, "poison": 1})
    assert refused[0] > refused[1] == 1


def test_a_poison_message_does_not_undo_a_reset_in_its_round(settings, monkeypatch):
    run_stages = Pipeline.run

    def run_or_fail(pipeline, inputs, *rest):
        if b"poison" in inputs.decisions:
            raise LookupError
        return run_stages(pipeline, inputs, *rest)

    def event(event_id):
        inputs = StageInputs()
        add_decision(inputs, Decision("a", tag="v1", event_id=event_id))
        return messages.Work(inputs)

    monkeypatch.setattr(Pipeline, "run", run_or_fail)
    settings = changed(settings, partitions=1)
    with (
        closing(LiveMonitor(Replica(settings, Rules(), None))) as monitor,
        closing(Publisher(settings)) as out,
    ):
        reset = messages.Work(StageInputs(), {("default", "v1"): time.time() + 30})
        works = event("before"), reset, event("poison"), event("after")
        out.send([(settings.name(topics.INPUT), 0, None, messages.pack(work)) for work in works])
        eventually(lambda: monitor.snapshot().received.get("kafka_records") == {"accepted": 3, "poison": 1})
        assert eventually(lambda: monitor.verdict("v1").selections) == 1


def test_records_go_after_the_retention_and_the_tallies_stay(settings, monkeypatch):
    monkeypatch.setattr(worker, "_SWEEP_SECONDS", 0.1)
    replica = Replica(settings, Rules(retention="2s", label_wait="1s"), None)
    with closing(LiveMonitor(replica)) as monitor:
        monitor.ingest([Batch(decisions=run("v1", 100, 0))])
        eventually(lambda: monitor.verdict("v1").selections == 100)
        eventually(lambda: len(replica.sample("v1", 1, Random())) == 100)
        monkeypatch.setattr(worker, "_SKEW_SECONDS", 0)
        eventually(lambda: not replica.sample("v1", 1, Random()))
        assert monitor.verdict("v1").selections == 100


def test_the_collectors_topic_is_read_in_every_codec_and_no_prompt_is_passed_on(cluster, settings):
    topic, agent = f"{cluster.prefix}-otlp_spans", Agent()
    flags = "--kafka-otlp-topic", topic, "--kafka-compression", "lz4"
    replica = cluster.ready("a", *flags)  # before the topic exists
    prompt = {
        "gen_ai.input.messages": '[{"role": "user", "parts": [{"type": "text", "content": "my secret"}]}]'
    }
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        spans = otlp(agent.trace(chat("search", **prompt), tool_run("search"), target="search"))
        produce(changed(settings, compression=codec), topic, spans, b"\xff" * 9, spans)
    eventually(lambda: count(replica, "v1", "counted") == 4)
    eventually(lambda: replica.sample("pickwatch_kafka_records_total", outcome="poison") == 4)
    ours = b"".join(
        value for part in ("input", "state") for value in everything_in(settings, settings.name(part), 4)
    )
    assert b"search" in ours
    assert b"secret" not in ours

    cluster.stop("a", signal.SIGTERM)
    produce(settings, topic, *(otlp(agent.trace(tool_run("search"))) for _ in range(300)))
    replica = cluster.ready("a", *flags)  # which includes this backlog
    eventually(lambda: count(replica, "v1") == 304, timeout=5)


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_a_processor_publishes_straight_to_kafka_over_tls_and_sasl(cluster, kafka, ca, tmp_path, mechanism):
    ca.cert_pem.write_to_path(authority := tmp_path / "ca.pem")
    cluster.flags[1] = kafka.secure_hosts
    cluster.flags += ["--kafka-ca", authority, "--kafka-sasl", mechanism, "--kafka-username", USER]
    replica = cluster.ready("a", env={"PICKWATCH_KAFKA_PASSWORD": PASSWORD})
    secure = Kafka(
        kafka.secure_hosts, cluster.prefix, ca=authority, sasl=mechanism, username=USER, password=PASSWORD
    )
    agent = Agent("v1", processor := SelectionSpanProcessor(secure))
    for at in range(50):
        agent.trace(chat("refund" if is_wrong(at, 0.1) else "search"), target="search")
    agent.provider.shutdown()
    assert (processor.errors, processor.dropped) == (0, 0)
    eventually(lambda: (count(replica, "v1", "counted"), count(replica, "v1", "wrong")) == (50, 5))

    refused = pickwatch(
        "serve", *FREE_PORTS, *cluster.flags, "--state", "memory", env={"PICKWATCH_KAFKA_PASSWORD": "hunter2"}
    )
    assert (refused.returncode, "cannot reach Kafka" in refused.stderr, "hunter2" in refused.stderr) == (
        1,
        True,
        False,
    )


def test_a_reset_that_reaches_one_partition_is_completed_by_the_others(cluster, settings):
    replica = cluster.ready("a")
    replica.post_lines("/v1/events", run("v1", 100, 0))
    eventually(lambda: count(replica, "v1") == 100)
    produce(
        settings,
        settings.name("input"),
        messages.pack(messages.Work(StageInputs(), {("default", "v1"): time.time()})),
    )
    eventually(lambda: count(replica, "v1") is None)
    replica.post_lines("/v1/events", run("v1", 200, 0))
    eventually(lambda: count(replica, "v1") == 200)


def test_a_publishers_clock_is_not_the_clusters(cluster, settings):
    replica, waiting, publisher = cluster.ready("a"), run("v1", 50, 0), Publisher(settings)
    replica.post_lines("/v1/events", unlabelled(waiting))
    publisher.publish([Batch(decisions=run("v2", 50, 0))], now=time.time() + 30 * 86_400)
    publisher.close()
    eventually(lambda: count(replica, "v2") == 50)
    replica.post_lines("/v1/labels", gold(waiting))
    eventually(lambda: count(replica, "v1", "labelled") == 50)


def test_a_round_too_large_for_one_message_is_split(cluster):
    cluster.flags[cluster.flags.index("--kafka-partitions") + 1] = 1
    replica = cluster.ready("a")
    long_names = [
        Decision(f"{n}" + "x" * 2000, target=f"{n}" + "y" * 2000, tag="v1", event_id=str(n))
        for n in range(4000)
    ]
    assert replica.post_lines("/v1/events", long_names).status == 200
    eventually(lambda: count(replica, "v1", "counted") == 4000)
    assert replica.sample("pickwatch_kafka_records_total", outcome="poison") == 0


def test_a_record_larger_than_a_message_is_restored_whole(settings):
    asyncio.run(topics.prepare_topics(settings, 60))
    records = {b"before": b"a", b"large": Random(0).randbytes(8 * 2**20), b"after": b"b"}
    source, copy = Store(None, is_copy=True), Store(None, is_copy=True)
    sent = Changelog(settings, 0, source)
    source.large_table("things", bytes).save(records, 0)
    call(clients.producer(settings), lambda producer: deliver(producer, sent.messages()))
    restored = copy.large_table("things", bytes)
    asyncio.run(Changelog(settings, 0, copy).restore())
    assert restored.load(records) == records


def test_a_broker_that_is_readable_but_refuses_input_withholds_allow(cluster, settings):
    def allow_messages_of(size):
        limit = ConfigResource(ConfigResourceType.TOPIC, settings.name("input"), {"max.message.bytes": size})
        call(clients.admin(settings), lambda admin: admin.alter_configs([limit]))

    replica, wrong = cluster.ready("a", "--max-eps", 0.2), run("v1", 400, 1, first=200)
    replica.post_lines("/v1/events", run("v1", 200, 0))
    eventually(lambda: count(replica, "v1", "decision") == "ALLOW")
    allow_messages_of("1")
    eventually(lambda: replica.post_lines("/v1/events", run("v0", 1, 0, selector="other")).status == 503)
    assert replica.post_lines("/v1/events", wrong).status == 503
    assert count(replica, "v1", "reason").startswith("ALLOW is withheld: input could not be stored")
    allow_messages_of("8000000")
    eventually(lambda: replica.post_lines("/v1/events", wrong).status == 200)
    eventually(lambda: replica.post_lines("/v1/events", run("v0", 1, 0, selector="other")).status == 200)
    eventually(lambda: count(replica, "v1", "decision") == "BLOCK", timeout=10)


def test_a_damaged_copy_is_rebuilt_from_kafka(cluster, tmp_path):
    decisions = run("v1", 2_000, 0.2)
    replica = cluster.ready("a")
    replica.post_lines("/v1/events", unlabelled(decisions))
    eventually(lambda: count(replica, "v1") == 2_000)
    cluster.stop("a", signal.SIGTERM)
    first, second, *_ = sorted((tmp_path / "a").glob(f"{cluster.prefix}-*.sqlite"))
    first.write_bytes(first.read_bytes().replace(b"search", b"seArch"))
    second.write_bytes(bytes(8_192))
    replica = cluster.ready("a")
    replica.post_lines("/v1/labels", gold(decisions))
    eventually(lambda: count(replica, "v1", "counted") == 2_000, timeout=60)
    assert count(replica, "v1", "wrong") == 400
    assert "rebuilt from Kafka" in "".join(replica.log)


def test_a_topic_that_would_lose_state_is_refused(cluster, settings):
    topic = NewTopic(settings.name("state"), 3, 1, topic_configs={"retention.ms": "1000"})
    call(clients.admin(settings), lambda admin: admin.create_topics([topic]))
    refused = pickwatch("serve", *FREE_PORTS, *cluster.flags, "--state", "memory")
    assert refused.returncode == 1
    assert f"{topic.name} needs 4 partitions and retention.ms=691200000" in refused.stderr
