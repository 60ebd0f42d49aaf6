"""The captures as OTLP messages, and the same spans as the SDK would hand them to a processor."""

import gzip
import json
from base64 import b64decode, b64encode
from functools import cache
from pathlib import Path

from google.protobuf.json_format import MessageToDict, ParseDict
from opentelemetry.attributes import BoundedAttributes
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, Status, StatusCode, TraceState

FOLDER = Path(__file__).parent
NAMES = sorted(path.parent.name for path in FOLDER.glob("*/expected.json"))


def files(name):
    return sorted((FOLDER / name).glob("*.gz"))


def expected(name):
    return json.loads((FOLDER / name / "expected.json").read_text())


@cache
def traces(name):
    path = next((FOLDER / name).glob("traces.*"), None)
    if path is None:
        return TracesData()
    body = gzip.decompress(path.read_bytes())
    if ".pb" in path.suffixes:
        return TracesData.FromString(body)
    fields = _with_ids(json.loads(body), lambda text: b64encode(bytes.fromhex(text)).decode())
    return ParseDict(fields, TracesData(), ignore_unknown_fields=True)


def logs(name):
    path = FOLDER / name / "logs.pb.gz"
    return LogsData.FromString(gzip.decompress(path.read_bytes()) if path.exists() else b"")


def as_json(message):
    fields = MessageToDict(message, use_integers_for_enums=True)
    return json.dumps(_with_ids(fields, lambda text: b64decode(text).hex())).encode()


def one_span_each(message):
    return [
        TracesData(
            resource_spans=[
                {"resource": group.resource, "scope_spans": [{"scope": scoped.scope, "spans": [span]}]}
            ]
        )
        for group in message.resource_spans
        for scoped in group.scope_spans
        for span in scoped.spans
    ]


def as_sdk_spans(message):
    return [
        _sdk_span(span, resource, InstrumentationScope(scoped.scope.name))
        for group in message.resource_spans
        for resource in [Resource(_plain_pairs(group.resource.attributes))]
        for scoped in group.scope_spans
        for span in scoped.spans
    ]


def _sdk_span(span, resource, scope):
    attributes = BoundedAttributes(attributes=_plain_pairs(span.attributes))
    attributes.dropped = span.dropped_attributes_count
    return ReadableSpan(
        span.name,
        _context(span.trace_id, span.span_id, span.trace_state),
        _context(span.trace_id, span.parent_span_id) if span.parent_span_id else None,
        resource,
        attributes,
        [Event(event.name, _plain_pairs(event.attributes), event.time_unix_nano) for event in span.events],
        [Link(_context(link.trace_id, link.span_id)) for link in span.links],
        status=Status(StatusCode(span.status.code)),
        start_time=span.start_time_unix_nano,
        end_time=span.end_time_unix_nano,
        instrumentation_scope=scope,
    )


def _context(trace_id, span_id, state=""):
    trace_state = TraceState.from_header([state] if state else [])
    return SpanContext(int.from_bytes(trace_id), int.from_bytes(span_id), False, trace_state=trace_state)


def _plain_pairs(pairs):
    return {pair.key: _plain(pair.value) for pair in pairs}


def _plain(value):
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_plain(item) for item in value.array_value.values]
    return (
        _plain_pairs(value.kvlist_value.values) if kind == "kvlist_value" else kind and getattr(value, kind)
    )


def _with_ids(node, recode):
    if isinstance(node, list):
        return [_with_ids(item, recode) for item in node]
    if not isinstance(node, dict):
        return node
    ids = ("traceId", "spanId", "parentSpanId")
    return {key: recode(value) if key in ids else _with_ids(value, recode) for key, value in node.items()}
