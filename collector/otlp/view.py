"""One view of a span, whether it came as protobuf, as JSON or from the SDK.

Attribute values are read only when a dialect asks for them: converting them all would cost several times the
whole pipeline.
"""

from collections.abc import Mapping
from typing import Any, Final

Attributes = Mapping[Any, Any]  # upb hands over a key that is not UTF-8 as bytes
STATUS_ERROR: Final = 2
NO_TRACE: Final = bytes(16)
NO_SPAN: Final = bytes(8)


def is_trace_id(value: bytes) -> bool:
    return len(value) == len(NO_TRACE) and value != NO_TRACE


def is_span_id(value: bytes) -> bool:
    return len(value) == len(NO_SPAN) and value != NO_SPAN


class View:
    """A span, a span event, a log record or a resource whose attributes are plain Python values."""

    def __init__(self, attributes: Attributes, record: Any = None, scope: str = "") -> None:
        self.attributes = attributes
        self.record = record
        self.scope = scope

    def like(self, attributes: Attributes, record: Any, scope: str) -> "View":
        """A view of another record that came the same way."""
        return View(attributes, record, scope)

    def text(self, key: str) -> str:
        """The attribute if it is a string, else an empty string."""
        value = self.attributes.get(key)
        return value if isinstance(value, str) else ""

    def value(self, key: str) -> Any:
        return self.attributes.get(key)

    def body(self) -> Any:
        return self.record.body

    def events(self) -> list["View"]:
        return [self.like(event.attributes, event, self.scope) for event in self.record.events]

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
