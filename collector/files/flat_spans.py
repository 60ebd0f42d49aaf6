"""Spans and log records that are each one object: the console exporters', and those that Phoenix,
MLflow, Zipkin and data frames export. They differ in little but the names of their keys."""

from collections.abc import Iterator, Mapping
from typing import Any

from pickwatch.collector.dialects import openinference
from pickwatch.collector.dialects.values import fields_of, is_list, items_of, parsed, text_of
from pickwatch.collector.files.values import batch_of, first, id_bytes, time_of
from pickwatch.collector.otlp.spans import Batch, EventRecord, LogRecord, SpanRecord, Status
from pickwatch.collector.otlp.view import STATUS_ERROR, View
from pickwatch.collector.pull.source import FULL_SPAN, flattened

_TRACE = ("context.trace_id", "trace_id", "traceId", "TraceId", "SpanContext.TraceID", "_spanContext.traceId")
_SPAN = ("context.span_id", "span_id", "spanId", "SpanId", "SpanContext.SpanID", "_spanContext.spanId", "id")
_PARENT = (
    *("parent_id", "parent_span_id", "parentSpanId", "parentId", "ParentSpanId"),
    *("parentSpanContext.spanId", "parent.span_id", "Parent.SpanID"),
)
_NAME = ("name", "span_name", "Name", "SpanName")
_START = (
    "start_time_unix_nano",
    "startTimeUnixNano",
    "start_time",
    "startTime",
    "StartTime",
    "timestamp",
    "Timestamp",
)
_END = ("end_time_unix_nano", "endTimeUnixNano", "end_time", "endTime", "EndTime")
_STATUS = ("status.status_code", "status.code", "status_code", "Status.Code", "StatusCode", "status")
_ATTRIBUTES = ("attributes", "span_attributes", "Attributes", "SpanAttributes", "tags")
_RESOURCE = (
    "resource.attributes",
    "resource._rawAttributes",
    "resource_attributes",
    "resource",
    "Resource",
    "ResourceAttributes",
)
_SCOPE = (
    *("instrumentation_scope.name", "instrumentationScope.name", "InstrumentationScope.Name"),
    *("instrumentationLibrary.name", "scope.name", "scope_name", "ScopeName"),
)
_CHILDREN = ("child_spans", "children")
_COLUMN = "attributes."


def is_span(fields: Mapping[str, Any]) -> bool:
    has_attributes = any(key in _ATTRIBUTES or key.startswith(_COLUMN) for key in fields)
    return (
        has_attributes
        and "spans" not in fields
        and all(first(fields, *keys) for keys in (_TRACE, _SPAN, _NAME))
    )


def batches(root: Mapping[str, Any]) -> Iterator[Batch]:
    spans = [root]
    for span in spans:
        spans += map(fields_of, items_of(first(span, *_CHILDREN)))
        attributes = _attributes(span)
        status = str(first(span, *_STATUS) or attributes.get("otel.status_code")).upper()
        # The console exporter does not say that a span lost attributes, but a full one probably has.
        dropped = (
            first(span, "dropped_attributes_count", "droppedAttributesCount") or len(attributes) in FULL_SPAN
        )
        record = SpanRecord(
            id_bytes(first(span, *_TRACE), 16),
            id_bytes(first(span, *_SPAN), 8),
            id_bytes(first(span, *_PARENT), 8),
            attributes,
            text_of(first(span, *_NAME)),
            time_of(first(span, *_START)),
            time_of(first(span, *_END)),
            dropped_attributes_count=int(bool(dropped)),
            status=Status(STATUS_ERROR if status.endswith("ERROR") or status == str(STATUS_ERROR) else 0),
            events=[_event(fields_of(event)) for event in items_of(first(span, "events", "Events"))],
        )
        resource = {"service.name": first(span, "localEndpoint.serviceName", "service_name", "ServiceName")}
        scope = first(span, *_SCOPE) or first(attributes, "otel.scope.name", "otel.library.name")
        yield batch_of(record, resource | _mapping(first(span, *_RESOURCE)), scope)


def is_log(fields: Mapping[str, Any]) -> bool:
    return "attributes" in fields and not fields.keys().isdisjoint(("body", "_body"))


def log_batches(log: Mapping[str, Any]) -> Iterator[Batch]:
    record = LogRecord(
        id_bytes(first(log, *_TRACE), 16),
        id_bytes(first(log, *_SPAN), 8),
        _mapping(log["attributes"]),
        text_of(first(log, "event_name", "eventName")),
        first(log, "body", "_body"),
        time_of(first(log, "timestamp", "hrTime", "_hrTime", "observed_timestamp")),
    )
    yield Batch(View(_mapping(first(log, *_RESOURCE))), text_of(first(log, *_SCOPE)), [record])


def _attributes(span: Mapping[str, Any]) -> dict[str, Any]:
    attributes = _mapping(first(span, *_ATTRIBUTES))
    attributes |= {key.removeprefix(_COLUMN): value for key, value in span.items() if key.startswith(_COLUMN)}
    flat: dict[str, Any] = {}
    for key, value in attributes.items():
        # Phoenix nests what OpenInference had flattened, and GenAI's keys too, though their lists stay whole.
        if isinstance(value, Mapping) or (is_list(value) and value and isinstance(value[0], Mapping)):
            flat |= dict(flattened(value, key, lists=key.startswith(("llm", "retrieval", "reranker"))))
        if value is not None:
            flat[key] = value
    kind = text_of(span.get("span_kind"))
    if kind in ("LLM", "TOOL", "AGENT", "RETRIEVER", "RERANKER") and "gen_ai.operation.name" not in flat:
        flat.setdefault(openinference.KIND, kind)
    return flat


def _event(event: Mapping[str, Any]) -> EventRecord:
    time = time_of(first(event, "timestamp", "time_unix_nano", "time", "Time"))
    return EventRecord(text_of(first(event, *_NAME)), _mapping(first(event, *_ATTRIBUTES)), time)


def _mapping(attributes: Any) -> dict[str, Any]:
    """From an object, JSON text, or a list of keys with their values."""
    attributes = parsed(attributes)
    pairs = [
        dict(zip(("key", "value"), each, strict=False)) if is_list(each) else fields_of(each)
        for each in items_of(attributes)
    ]
    return dict(fields_of(attributes)) or {
        text_of(first(pair, "key", "Key")): _untyped(first(pair, "value", "Value")) for pair in pairs
    }


def _untyped(value: Any) -> Any:
    fields = fields_of(value)
    if "arrayValue" in fields:
        return [_untyped(each) for each in items_of(first(fields, "arrayValue.values"))]
    return fields.get("Value", next(iter(fields.values()))) if fields else value
