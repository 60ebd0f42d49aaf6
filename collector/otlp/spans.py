"""Spans and log records under OTLP's field names, so that a protobuf message is one as it stands."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from pickwatch.collector.otlp.view import View


class Status(Struct, frozen=True, gc=False):
    code: int = 0


class EventRecord(Struct, gc=False):
    name: str
    attributes: Mapping[str, Any]
    time_unix_nano: int = 0


class LinkRecord(Struct, gc=False):
    trace_id: bytes
    span_id: bytes


class SpanRecord(Struct, gc=False):
    trace_id: bytes
    span_id: bytes
    parent_span_id: bytes
    attributes: Mapping[str, Any]
    name: str = ""
    start_time_unix_nano: int = 0
    end_time_unix_nano: int = 0
    trace_state: str = ""
    dropped_attributes_count: int = 0
    status: Status = Status()
    events: Sequence[EventRecord] = ()
    links: Sequence[LinkRecord] = ()


class LogRecord(Struct, gc=False):
    trace_id: bytes
    span_id: bytes
    attributes: Mapping[str, Any]
    event_name: str = ""
    body: Any = None
    time_unix_nano: int = 0
    observed_time_unix_nano: int = 0
    dropped_attributes_count: int = 0


class Batch(Struct, gc=False):
    """The records of one resource and one instrumentation scope. They are viewed as the resource is."""

    resource: View
    scope: str
    records: Iterable[Any]
