"""Spans and log records written by hand, for what no capture shows. Times are seconds after START."""

import json

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue, KeyValueList
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import Span, TracesData

from pickwatch.collector.conventions import Conventions
from pickwatch.collector.otlp.reader import SpanReader
from pickwatch.monitor.traces.buffer import decisions_in

TRACE = bytes(range(1, 17))
START = 1_800_000_000
ASKED = [{"role": "user", "parts": [{"type": "text", "content": "Well?"}]}]
AFTER_A_TOOL = [*ASKED, {"role": "tool", "parts": [{"type": "tool_call_response", "id": "0"}]}]


def span_id(number):
    return number.to_bytes(8)


def span(number, attributes=None, *, parent=None, start=None, end=None, scope="test", events=(), **fields):
    """A span and its scope. It starts at the second of its number, and lasts half of one."""
    start = number if start is None else start
    made = Span(
        **{"trace_id": TRACE, "span_id": span_id(number), "name": "span", **fields},
        parent_span_id=span_id(parent) if parent else b"",
        start_time_unix_nano=int((START + start) * 1e9),
        end_time_unix_nano=int((START + (start + 0.5 if end is None else end)) * 1e9),
        attributes=pairs(attributes or {}),
        events=[Span.Event(name=name, attributes=pairs(values)) for name, values in events],
    )
    return scope, made


def chat(*calls, tools=3, given=ASKED, hidden=False, finish=None, **more):
    """The attributes of a GenAI model call. A call is a name, or a name and an id."""
    named = [(call, None) if isinstance(call, str) else call for call in calls]
    parts = [{"type": "tool_call", "name": name, "id": call_id} for name, call_id in named]
    output = [{"role": "assistant", "parts": parts or [{"type": "text", "content": "Done."}]}]
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.response.finish_reasons": [finish or ("tool_call" if calls else "stop")],
        "gen_ai.tool.definitions": tools and definitions(tools),
        "gen_ai.input.messages": given and json.dumps(given),
        "gen_ai.output.messages": not hidden and json.dumps(output),
    }
    return {key: value for key, value in attributes.items() if value} | more


def definitions(count):
    return json.dumps([{"type": "function", "name": f"tool_{at}"} for at in range(count)])


def run(name, call_id=None):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    return attributes | ({"gen_ai.tool.call.id": call_id} if call_id else {})


def agent(tools=0, name="agent"):
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
    return attributes | ({"gen_ai.tool.definitions": definitions(tools)} if tools else {})


def retrieval(*documents):
    return {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": json.dumps(documents)}


def request(*spans, resource=None):
    scoped = [{"scope": {"name": scope}, "spans": [made]} for scope, made in spans]
    resource = {"attributes": pairs({"service.name": "shop"} if resource is None else resource)}
    return TracesData(resource_spans=[{"resource": resource, "scope_spans": scoped}])


def record(name, attributes=None, *, about=None, body=None, time=9):
    return LogRecord(
        event_name=name,
        trace_id=TRACE if about else b"",
        span_id=span_id(about) if about else b"",
        time_unix_nano=(START + time) * 10**9,
        attributes=pairs(attributes or {}),
        body=any_value(body),
    )


def log_request(*records):
    return LogsData(resource_logs=[{"scope_logs": [{"log_records": records}]}])


def read(*spans, resource=None, **settings):
    reader = SpanReader(Conventions(**settings), scores=True)
    return reader.read_traces(request(*spans, resource=resource).SerializeToString())


def read_logs(*records, **settings):
    return SpanReader(Conventions(**settings)).read_logs(log_request(*records).SerializeToString())


def decisions(*spans, **settings):
    reading = read(*spans, **settings)
    assert not reading.refusals
    return decisions_in([reading])


def picks(*spans, **settings):
    return [decision.picks for decision in decisions(*spans, **settings)]


def pairs(attributes):
    return [KeyValue(key=key, value=any_value(value)) for key, value in attributes.items()]


def any_value(value):
    if isinstance(value, list):
        return AnyValue(array_value=ArrayValue(values=map(any_value, value)))
    if isinstance(value, dict):
        return AnyValue(kvlist_value=KeyValueList(values=pairs(value)))
    fields = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}
    return AnyValue() if value is None else AnyValue(**{fields.get(type(value), "bytes_value"): value})
