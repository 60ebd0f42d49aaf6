"""The SDK's finished spans under OTLP's field names."""

from collections.abc import Mapping
from typing import Any, Final

import msgspec
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext, StatusCode

from pickwatch.collector.otlp.spans import EventRecord, LinkRecord, Status
from pickwatch.collector.otlp.view import STATUS_ERROR, Attributes, View
from pickwatch.events.errors import BadInputError

_FAILED: Final = Status(STATUS_ERROR)
_UNSET: Final = Status()
_FINAL: Final = (ReadableSpan, Resource)  # a subclass may show other attributes than it holds


class SdkRecord:
    """Each of the SDK's properties runs Python code, so only those that a dialect asks for are read."""

    def __init__(self, span: ReadableSpan, attributes: Attributes) -> None:
        self._span = span
        self._context = span.context
        self.trace_id, self.span_id = _ids(self._context)
        parent = span.parent
        self.parent_span_id = b"" if parent is None else parent.span_id.to_bytes(8, "big")
        self.attributes = attributes

    @property
    def name(self) -> str:
        return _text(self._span.name)

    @property
    def start_time_unix_nano(self) -> float:
        return self._span.start_time or 0

    @property
    def end_time_unix_nano(self) -> float:
        return self._span.end_time or 0

    @property
    def trace_state(self) -> str:
        state = self._context and self._context.trace_state
        return str(state.to_header()) if state else ""

    @property
    def dropped_attributes_count(self) -> int:
        return self._span.dropped_attributes

    @property
    def status(self) -> Status:
        return _FAILED if self._span.status.status_code is StatusCode.ERROR else _UNSET

    @property
    def events(self) -> list[EventRecord]:
        return [EventRecord(each.name, attributes_of(each), each.timestamp) for each in self._span.events]

    @property
    def links(self) -> list[LinkRecord]:
        return [LinkRecord(*_ids(link.context)) for link in self._span.links]


class SdkView(View):
    """The SDK keeps subclasses as they were given, such as an enum or the strings that numpy makes."""

    def like(self, attributes: Attributes, record: Any, scope: str) -> View:
        return SdkView(attributes, record, scope)

    def text(self, key: str) -> str:
        return _text(self.attributes.get(key, ""))

    def value(self, key: str) -> Any:
        return builtin(self.attributes.get(key))


def _text(value: Any) -> str:
    return value if type(value) is str else str.__str__(value) if isinstance(value, str) else ""


def _ids(context: SpanContext | None) -> tuple[bytes, bytes]:
    return (
        (context.trace_id.to_bytes(16, "big"), context.span_id.to_bytes(8, "big")) if context else (b"", b"")
    )


def attributes_of(holder: Any) -> Attributes:
    """A plain dict, since the SDK's mapping runs Python code on each lookup. It must not be changed."""
    # A copy would be a quarter of the processor's work, and a finished span's attributes are final.
    held = getattr(getattr(holder, "_attributes", None), "_dict", None) if type(holder) in _FINAL else None
    return held if isinstance(held, dict) else dict(holder.attributes or ())


def builtin(value: Any) -> Any:
    if value is None or type(value) in (str, int, float, bool):
        return value
    return msgspec.to_builtins(value, builtin_types=[bytes], enc_hook=_unwrapped, order="deterministic")


def _unwrapped(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    for kind in (str, int, float):
        if isinstance(value, kind):
            return kind(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise BadInputError(f"a value of type {type(value).__name__} cannot be read")
