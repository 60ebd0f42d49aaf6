"""A trace as Jaeger's API and its download button give it."""

from collections.abc import Iterator, Mapping
from typing import Any

from pickwatch.collector.dialects.values import fields_of, items_of, parsed, text_of
from pickwatch.collector.files.values import batch_of, first, id_bytes, time_of
from pickwatch.collector.otlp.spans import Batch, EventRecord, SpanRecord, Status
from pickwatch.collector.otlp.view import STATUS_ERROR

# Jaeger has no lists, and writes one as JSON text. Most are read from such text anyway.
_LISTS = ("ai.prompt.tools", "ai.documents", "ai.ranking", "pickwatch.chosen")


def is_trace(fields: Mapping[str, Any]) -> bool:
    return any("operationName" in fields_of(span) for span in items_of(fields.get("spans"))[:1])


def batches(trace: Mapping[str, Any]) -> Iterator[Batch]:
    for span in map(fields_of, trace["spans"]):
        tags = _tags(span.get("tags"))
        process = fields_of(
            fields_of(trace.get("processes")).get(text_of(span.get("processID"))) or span.get("process")
        )
        references = [fields_of(each) for each in items_of(span.get("references"))]
        parent = next((each.get("spanID") for each in references if each.get("refType") == "CHILD_OF"), None)
        start, duration = time_of(span.get("startTime")), span.get("duration")
        record = SpanRecord(
            id_bytes(span.get("traceID"), 16),
            id_bytes(span.get("spanID"), 8),
            id_bytes(parent or span.get("parentSpanID"), 8),
            tags,
            text_of(span.get("operationName")),
            start,
            start + (duration * 1_000 if type(duration) is int and duration < 2**53 else 0),
            text_of(tags.get("w3c.tracestate")),
            int(bool(tags.get("otel.dropped_attributes_count"))),
            Status(
                STATUS_ERROR if tags.get("error") is True or tags.get("otel.status_code") == "ERROR" else 0
            ),
            [_event(fields_of(log)) for log in items_of(span.get("logs"))],
        )
        resource = {**_tags(process.get("tags")), "service.name": process.get("serviceName")}
        yield batch_of(record, resource, first(tags, "otel.scope.name", "otel.library.name"))


def _event(log: Mapping[str, Any]) -> EventRecord:
    fields = _tags(log.get("fields"))
    return EventRecord(text_of(fields.get("event")), fields, time_of(log.get("timestamp")))


def _tags(pairs: Any) -> dict[str, Any]:
    tags = {text_of(pair.get("key")): pair.get("value") for pair in map(fields_of, items_of(pairs))}
    return tags | {
        key: parsed(tags[key]) or tags[key] for key in _LISTS if text_of(tags.get(key)).startswith("[")
    }
