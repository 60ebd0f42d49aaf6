"""Decoding: what OTLP allows is read, and what is bad is named and costs only itself."""

import json
from concurrent.futures import ThreadPoolExecutor
from random import Random

import msgspec
import pytest
from captures import recorded
from captures.invented import TRACE, any_value, chat, read, request, run, span

from pickwatch.collector.conventions import Conventions
from pickwatch.collector.otlp.reader import SpanReader
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Decision
from pickwatch.monitor.traces.assembly import assemble
from pickwatch.monitor.traces.buffer import decisions_in
from pickwatch.monitor.traces.facts import Reading, TraceFacts

READER = SpanReader()


def json_span(**fields):
    attributes = [{"key": "pickwatch.chosen", "value": {"stringValue": "a"}}, *fields.pop("attributes", [])]
    return {"traceId": TRACE.hex(), "spanId": "ab" * 8, "attributes": attributes, **fields}


def read_json(*spans):
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})
    return READER.read_traces(body.encode(), json=True)


@pytest.mark.parametrize("read_signal", [READER.read_traces, READER.read_logs])
def test_an_empty_request_is_an_empty_reading(read_signal):
    assert read_signal(b"") == read_signal(b"{}", json=True) == Reading()


@pytest.mark.parametrize("read_signal", [READER.read_traces, READER.read_logs])
@pytest.mark.parametrize(
    ("body", "as_json", "cause"),
    [
        (request(span(1)).SerializeToString()[:-3], False, "protobuf"),
        (b'{"resourceSpans": []}', False, "protobuf"),
        (b"", True, "JSON"),
        (b"[]", True, "Expected `object`"),
        (b'{"resourceSpans": 3}', True, "resourceSpans"),
        (b'{"x":' + b"[" * 100_000, True, "JSON"),
    ],
    ids=range(6),
)
def test_an_undecodable_body_names_its_cause(read_signal, body, as_json, cause):
    with pytest.raises(BadInputError, match=cause):
        read_signal(body, json=as_json)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (span(2, run("a"), trace_id=b""), "trace id"),
        (span(2, run("a"), trace_id=bytes(16)), "trace id"),
        (span(2, run("a"), span_id=b"short"), "span id"),
        (span(0, run("a")), "span id"),
        (span(2, run("a" * 3000)), "longer than 2048"),
        (span(2, chat(*["a"] * 2000)), "tool calls"),
    ],
)
def test_a_bad_span_costs_only_itself(bad, cause):
    reading = read(bad, span(1, run("b")), bad, span(3, run("c")))
    assert reading.items == 4
    assert [cause in refusal for refusal in reading.refusals] == [True, True]
    assert [each.chosen for each in decisions_in([reading])] == ["b", "c"]


def test_a_bad_resource_refuses_each_of_its_spans():
    reading = read(span(1, run("a")), span(2), resource={"service.name": "x" * 2045})
    assert (reading.items, len(reading.refusals), reading.traces) == (2, 2, [])


def test_text_that_is_cut_inside_a_character_costs_nothing():
    body = request(span(1, chat("a") | {"input.value": "é", "session.id": "é"})).SerializeToString()
    reading = READER.read_traces(body.replace("é".encode(), b"x\xc3"))
    assert [(each.chosen, each.conversation_id) for each in decisions_in([reading])] == [("a", "x\ufffd")]
    cut = {"key": "input.value", "value": {"stringValue": "\ud83d"}}
    assert [each.chosen for each in decisions_in([read_json(json_span(attributes=[cut]))])] == ["a"]


def test_a_key_that_is_not_text_costs_nothing():
    attributes = chat("a", tools=0) | {"é": 1, "gen_ai.input.messages": [{"é": 1}]}
    attributes["gen_ai.output.messages"] = [{"é": 1, "parts": [{"type": "tool_call", "name": "a"}]}]
    body = request(span(1, attributes, dropped_attributes_count=1)).SerializeToString()
    reading = READER.read_traces(body.replace("é".encode(), b"x\xc3"))
    assert (len(reading.refusals), [each.chosen for each in decisions_in([reading])]) == (0, ["a"])


@pytest.mark.parametrize("number", [str, int])
def test_json_as_the_specification_has_it(number):
    size = {"key": "pickwatch.pool_size", "value": {"intValue": number(7)}}
    fields = {
        "spanId": "AB" * 8,
        "parentSpanId": None,
        "startTimeUnixNano": number(1_800_000_000 * 10**9),
        "kind": 3,
    }
    (found,) = decisions_in([read_json(json_span(**fields, attributes=[size], futureField={"x": [1]}))])
    assert (found.span_id, found.pool_size, found.ts) == ("ab" * 8, 7, 1_800_000_000)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (json_span(traceId="not an id"), "must be hex"),
        (json_span(parentSpanId="abcd"), "parent span id"),
        (json_span(startTimeUnixNano="soon"), "startTimeUnixNano"),
        (json_span(startTimeUnixNano=10**400), "startTimeUnixNano"),
        ("span", "Expected `object`"),
    ],
)
def test_a_bad_json_span_costs_only_itself(bad, cause):
    reading = read_json(bad, json_span(spanId="cd" * 8))
    assert (reading.items, len(decisions_in([reading]))) == (2, 1)
    assert cause in reading.refusals[0]


@pytest.mark.parametrize(
    ("state", "threshold"),
    [
        ("ot=th:0", 0),
        ("ot=th:c", 0xC0_0000_0000_0000),
        ("vendor=1, ot=rv:00000000000001;th:fd7", 0xFD_7000_0000_0000),
        ("", None),
        ("ot=rv:00000000000001", None),
        ("not=th:c", None),
        ("ot=p:1,vendor=x;th:c", None),
        ("ot=th:" + "f" * 15, None),
    ],
)
def test_the_sampling_threshold(state, threshold):
    (trace,) = read(span(1, run("a"), trace_state=state)).traces
    assert [each.sampling for each in assemble(TRACE, trace.parents, trace.spans)] == [threshold]


def test_threads_share_a_reader():
    bodies = [recorded.traces(name).SerializeToString() for name in recorded.NAMES] * 3
    for body in bodies:  # only the first reading lists the tools
        READER.read_traces(body)
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(READER.read_traces, bodies)) == list(map(READER.read_traces, bodies))


ODD_VALUES = [
    None,
    "",
    "x" * 3000,
    -1,
    2**62,
    float("nan"),
    True,
    [],
    [[]],
    [None],
    {},
    {"type": {}},
    "[",
    "a",
]


def spoiled(value, random):
    """The same JSON with one node replaced."""
    if isinstance(value, dict | list) and value and random.random() < 0.8:
        place = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[place] = spoiled(value[place], random)
        return value
    return random.choice(ODD_VALUES)


def spoil_attributes(message, random):
    for group in message.resource_spans:
        spans = [each for scoped in group.scope_spans for each in scoped.spans]
        for holder in (*spans, *(event for each in spans for event in each.events)):
            for pair in holder.attributes:
                text = pair.value.string_value
                if text.startswith(("[", "{")) and text.endswith(("]", "}")) and '"' in text[:3]:
                    pair.value.string_value = json.dumps(spoiled(json.loads(text), random))
                elif random.random() < 0.1:
                    pair.value.CopyFrom(any_value(random.choice([*ODD_VALUES, b"\xff"])))


@pytest.mark.parametrize("seed", range(3))
def test_values_of_any_shape_give_valid_facts_or_a_refusal(seed):
    random, reader = Random(seed), SpanReader(Conventions(evaluations={"a": "gold"}), scores=True)
    for name in recorded.NAMES:
        message = type(recorded.traces(name)).FromString(recorded.traces(name).SerializeToString())
        spoil_attributes(message, random)
        reading = reader.read_traces(message.SerializeToString())
        for values, kind in ((reading.traces, TraceFacts), (decisions_in([reading]), Decision)):
            assert msgspec.msgpack.decode(msgspec.msgpack.encode(values), type=list[kind]) == values
