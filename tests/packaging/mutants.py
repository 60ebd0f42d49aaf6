"""Prints what becomes of the captures when their values have other types and shapes. Takes a count.

Compiled code checks each annotation as it runs, so it can fail on a value that plain Python lets through.
"""

import json
import sys
from hashlib import blake2b
from random import Random

import msgspec
from captures import recorded
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from pickwatch.collector.conventions import STATED_FIELDS, Conventions
from pickwatch.collector.otlp.reader import SpanReader
from pickwatch.collector.sdk.reader import SdkReader
from pickwatch.events.errors import BadInputError
from pickwatch.monitor.batch import Batch
from pickwatch.monitor.config import Rules
from pickwatch.monitor.engine import Engine
from pickwatch.monitor.traces.buffer import decisions_in

NOW = 1_900_000_000.0
ODD = [
    None,
    True,
    0,
    1,
    -7,
    2**62,
    0.5,
    "",
    "a",
    "é",
    "tool",
    "[",
    "x" * 3_000,
    [],
    ["a"],
    [1, None],
    {},
    {"a": 1},
]
KEYS = [f"pickwatch.{field}" for field in STATED_FIELDS] + ["session.id", "evaluations.0.evaluation.name"]
HOOKS = {"target": lambda span: span["attributes"].get("tool.name"), "pool_size": len}
CONVENTIONS = [Conventions(), Conventions(evaluations={"a": "gold"}, pool_sizes={"tool": 3})]


def any_value(value):
    if isinstance(value, list):
        return AnyValue(array_value={"values": map(any_value, value)})
    if isinstance(value, dict):
        pairs = [KeyValue(key=key, value=any_value(each)) for key, each in value.items()]
        return AnyValue(kvlist_value={"values": pairs})
    field = {bool: "bool_value", int: "int_value", float: "double_value", str: "string_value"}.get(
        type(value)
    )
    return AnyValue(**{field: value} if field else {})


def reshaped(node, random):
    if random.random() < 0.06:
        return random.choice(ODD)
    if isinstance(node, list):
        return [reshaped(each, random) for each in node]
    return {key: reshaped(each, random) for key, each in node.items()} if isinstance(node, dict) else node


def mutate_value(value, random):
    if random.random() < 0.03:
        value.CopyFrom(any_value(random.choice(ODD)))
    elif value.string_value.startswith(("[", "{")) and random.random() < 0.5:
        try:
            value.string_value = json.dumps(reshaped(json.loads(value.string_value), random))
        except ValueError:
            value.string_value = ""
    for each in (*value.array_value.values, *(pair.value for pair in value.kvlist_value.values)):
        mutate_value(each, random)


def mutated(message, random):
    def visit(node):
        for field, value in node.ListFields():
            for each in (value if field.is_repeated else [value]) if field.message_type else ():
                mutate_value(each, random) if isinstance(each, AnyValue) else visit(each)
        if hasattr(node, "span_id") and hasattr(node, "attributes") and random.random() < 0.15:
            node.attributes.add(key=random.choice(KEYS), value=any_value(random.choice(ODD)))
            node.dropped_attributes_count = random.choice([0, 0, 1])

    copy = type(message).FromString(message.SerializeToString())
    visit(copy)
    return copy


def readings(traces, logs, conventions):
    wire, sdk = SpanReader(conventions), SdkReader(conventions)
    body = traces.SerializeToString()
    yield lambda: [wire.read_traces(body), wire.read_logs(logs.SerializeToString())]
    yield lambda: [wire.read_traces(body.replace("é".encode(), b"x\xc3").replace(b"role", b"rol\xc3", 1))]
    yield lambda: [wire.read_traces(recorded.as_json(traces), json=True)]
    yield lambda: [wire.read_logs(recorded.as_json(logs), json=True)]
    yield lambda: [sdk.read(spans := recorded.as_sdk_spans(traces)), sdk.read(spans[:1])]
    yield lambda: [sdk.read([sdk.ask(span, HOOKS) for span in recorded.as_sdk_spans(traces)])]


def fate(read):
    try:
        held = read()
    except BadInputError as error:
        return str(error)
    engine = Engine(Rules(retention="99999d"), index_responses=True)
    receipts = [engine.ingest([Batch(reading)], NOW)[0] for reading in held * 2]
    series = [
        (s.selector, s.tag, s.selections, s.labelled, s.wrong) for s in engine.read_model.snapshot(NOW).series
    ]
    counts = [(each.refusals, sorted(each.counts.items())) for each in receipts]
    return [each.traces for each in held], decisions_in(held), counts, series


if __name__ == "__main__":
    for seed in range(int(sys.argv[1])):
        random, name = Random(seed), recorded.NAMES[seed % len(recorded.NAMES)]
        traces, logs = mutated(recorded.traces(name), random), mutated(recorded.logs(name), random)
        for way, read in enumerate(readings(traces, logs, random.choice(CONVENTIONS))):
            print(seed, name, way, blake2b(msgspec.json.encode(fate(read)), digest_size=8).hexdigest())
