"""One view of a span, whether it came as protobuf, as JSON or from the SDK.

Records keep OTLP's field names, so that a protobuf message is a record as it stands. Attribute values are
read only when a dialect asks for them: converting them all would cost several times the whole pipeline.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from msgspec import Struct

STATUS_ERROR = 2
NO_TRACE = bytes(16)
NO_SPAN = bytes(8)


def is_trace_id(value: bytes) -> bool:
    return len(value) == len(NO_TRACE) and value != NO_TRACE


def is_span_id(value: bytes) -> bool:
    return len(value) == len(NO_SPAN) and value != NO_SPAN


class View(Struct, gc=False):
    """A span, a span event, a log record or a resource whose attributes are plain Python values."""

    attributes: Mapping[str, Any]
    record: Any = None
    scope: str = ""

    def text(self, key: str) -> str:
        """The attribute if it is a string, else an empty string."""
        value = self.attributes.get(key)
        return value if isinstance(value, str) else ""

    def value(self, key: str) -> Any:
        return self.attributes.get(key)

    def body(self) -> Any:
        return self.record.body

    def events(self) -> list[Self]:
        return [type(self)(event.attributes, event, self.scope) for event in self.record.events]

    @property
    def name(self) -> str:
        name = self.record.name
        return name if isinstance(name, str) else ""

    @property
    def failed(self) -> bool:
        return bool(self.record.status.code == STATUS_ERROR)

    @property
    def overflowed(self) -> bool:
        """Whether attributes were lost to the SDK's limit."""
        return bool(self.record.dropped_attributes_count)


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
