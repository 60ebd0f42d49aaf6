"""Decodes OTLP JSON: hex ids, lowerCamelCase keys, 64-bit integers as strings or numbers.

protobuf's own JSON parser reads ids as base64 and runs in Python, so the schema is declared to msgspec.
Each span is decoded apart from the others, so that a malformed one is refused alone.
"""

import json
from base64 import b64decode
from collections.abc import Callable, Iterator
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from pickwatch.collector.otlp.spans import Batch, EventRecord, LinkRecord, LogRecord, SpanRecord, Status
from pickwatch.collector.otlp.view import View
from pickwatch.events.errors import BadInputError

T = TypeVar("T")
Refuse = Callable[[str], None]
_Nanoseconds = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_NO_STATUS = Status()
# The specification wants numbers, but protobuf's JSON printers write names unless told otherwise.
_STATUS_CODES: dict[int | str | None, Status] = {2: Status(2), "STATUS_CODE_ERROR": Status(2)}


class _Message(Struct, rename="camel", gc=False):
    """Every field may be null, which protobuf's JSON mapping reads as absent."""


class _AnyValue(_Message):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    array_value: "_Array | None" = None
    kvlist_value: "_KeyValues | None" = None
    bytes_value: str | None = None


class _KeyValue(_Message):
    key: str = ""
    value: _AnyValue | None = None


class _Array(_Message):
    values: list[_AnyValue | None] | None = None


class _KeyValues(_Message):
    values: list[_KeyValue] | None = None


class _Named(_Message):
    """A resource, a scope or a span event."""

    name: str | None = None
    attributes: list[_KeyValue] | None = None
    time_unix_nano: _Nanoseconds | None = None


class _Status(_Message):
    code: int | str | None = None


class _Item(_Named):
    trace_id: str | None = None
    span_id: str | None = None


class _Span(_Item):
    parent_span_id: str | None = None
    trace_state: str | None = None
    start_time_unix_nano: _Nanoseconds | None = None
    end_time_unix_nano: _Nanoseconds | None = None
    dropped_attributes_count: int | None = None
    status: _Status | None = None
    events: list[_Named] | None = None
    links: list[_Item] | None = None


class _Log(_Item):
    event_name: str | None = None
    body: _AnyValue | None = None
    observed_time_unix_nano: _Nanoseconds | None = None


class _Scoped(_Message):
    scope: _Named | None = None
    instrumentation_library: _Named | None = None
    spans: list[Raw] | None = None
    log_records: list[Raw] | None = None


class _Group(_Message):
    resource: _Named | None = None
    scope_spans: list[_Scoped] | None = None
    scope_logs: list[_Scoped] | None = None
    instrumentation_library_spans: list[_Scoped] | None = None  # the name before OTLP 0.15, which Tempo kept


class _Request(_Message):
    resource_spans: list[_Group] | None = None
    resource_logs: list[_Group] | None = None


_decode_request = msgspec.json.Decoder(_Request, strict=False).decode
_decode_span = msgspec.json.Decoder(_Span, strict=False).decode
_decode_log = msgspec.json.Decoder(_Log, strict=False).decode


def span_batches(body: bytes, refuse: Refuse) -> Iterator[Batch]:
    for group in _parse(body).resource_spans or ():
        for scoped in group.scope_spans or group.instrumentation_library_spans or ():
            yield _batch(group, scoped, _readable(scoped.spans, _span_record, refuse))


def log_batches(body: bytes, refuse: Refuse) -> Iterator[Batch]:
    for group in _parse(body).resource_logs or ():
        for scoped in group.scope_logs or ():
            yield _batch(group, scoped, _readable(scoped.log_records, _log_record, refuse))


def _parse(body: bytes) -> _Request:
    try:
        return _decoded(_decode_request, body)
    except (ValueError, RecursionError) as error:
        raise BadInputError(f"not an OTLP JSON request: {error}") from None


def _decoded(decode: Callable[[bytes | Raw], T], text: bytes | Raw) -> T:
    try:
        return decode(text)
    except msgspec.ValidationError:
        raise
    except ValueError:
        # A length limit may cut a prompt inside a character, which msgspec refuses and `json` lets through.
        lenient = json.loads(bytes(text).decode("utf-8-sig", errors="replace"), parse_constant=str)
        return decode(json.dumps(lenient, ensure_ascii=False).encode(errors="replace"))


def _batch(group: _Group, scoped: _Scoped, records: Iterator[Any]) -> Batch:
    resource = View(_mapping(group.resource.attributes if group.resource else None))
    scope = scoped.scope or scoped.instrumentation_library
    return Batch(resource, (scope.name if scope else None) or "", records)


def _readable(items: list[Raw] | None, read: Callable[[Raw], T], refuse: Refuse) -> Iterator[T]:
    for item in items or ():
        try:
            yield read(item)
        except (ValueError, RecursionError) as error:
            refuse(str(error))


def _span_record(item: Raw) -> SpanRecord:
    span = _decoded(_decode_span, item)
    return SpanRecord(
        _id(span.trace_id, "traceId"),
        _id(span.span_id, "spanId"),
        _id(span.parent_span_id, "parentSpanId"),
        _mapping(span.attributes),
        span.name or "",
        span.start_time_unix_nano or 0,
        span.end_time_unix_nano or 0,
        span.trace_state or "",
        span.dropped_attributes_count or 0,
        _STATUS_CODES.get(span.status.code, _NO_STATUS) if span.status else _NO_STATUS,
        list(map(_event_record, span.events)) if span.events else (),
        list(map(_link_record, span.links)) if span.links else (),
    )


def _event_record(event: _Named) -> EventRecord:
    return EventRecord(event.name or "", _mapping(event.attributes), event.time_unix_nano or 0)


def _link_record(link: _Item) -> LinkRecord:
    return LinkRecord(_id(link.trace_id, "traceId"), _id(link.span_id, "spanId"))


def _log_record(item: Raw) -> LogRecord:
    log = _decoded(_decode_log, item)
    return LogRecord(
        _id(log.trace_id, "traceId"),
        _id(log.span_id, "spanId"),
        _mapping(log.attributes),
        log.event_name or "",
        _plain(log.body),
        log.time_unix_nano or 0,
        log.observed_time_unix_nano or 0,
    )


def _id(text: str | None, field: str) -> bytes:
    try:
        # Protobuf's own JSON printers, and so Tempo, write base64, which at both lengths ends in padding.
        return b64decode(text, validate=True) if text and text.endswith("=") else bytes.fromhex(text or "")
    except ValueError:
        raise BadInputError(f"`{field}` must be hex or base64") from None


def _mapping(pairs: list[_KeyValue] | None) -> dict[str, Any]:
    # Most values are strings, which are taken without a call.
    return {pair.key: (pair.value and pair.value.string_value) or _plain(pair.value) for pair in pairs or ()}


def _plain(value: _AnyValue | None) -> Any:
    if value is None:
        return None
    for scalar in (value.int_value, value.double_value, value.string_value, value.bool_value):
        if scalar is not None:
            return scalar
    if value.bytes_value is not None:
        return b64decode(value.bytes_value + "==", altchars=b"-_")
    if value.array_value is not None:
        return [_plain(item) for item in value.array_value.values or ()]
    return None if value.kvlist_value is None else _mapping(value.kvlist_value.values)
