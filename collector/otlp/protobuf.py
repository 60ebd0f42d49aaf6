"""Decodes OTLP protobuf with upb, on a slim schema that is derived from the official one.

The slim schema is wire-compatible, and differs in three ways. Attributes are maps, so that a key is found
without a Python loop. Fields that no dialect reads are left out. It is proto2, which does not check UTF-8,
so that one prompt cut in the middle of a character does not cost its whole batch.
"""

from collections.abc import Iterator
from typing import Any, Final

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, InstrumentationScope, KeyValueList
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, LogsData, ResourceLogs, ScopeLogs
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, Status, TracesData

from pickwatch.collector.otlp.spans import Batch
from pickwatch.collector.otlp.view import Attributes, View
from pickwatch.events.errors import BadInputError

_FIELDS_READ: Final[dict[Any, str]] = {
    AnyValue: "string_value bool_value int_value double_value array_value kvlist_value bytes_value",
    ArrayValue: "values",
    KeyValueList: "values",
    Resource: "attributes",
    InstrumentationScope: "name",
    TracesData: "resource_spans",
    ResourceSpans: "resource scope_spans",
    ScopeSpans: "scope spans",
    Span: "trace_id span_id trace_state parent_span_id name start_time_unix_nano end_time_unix_nano"
    " attributes dropped_attributes_count events links status",
    Span.Event: "time_unix_nano name attributes",
    Span.Link: "trace_id span_id",
    Status: "code",
    LogsData: "resource_logs",
    ResourceLogs: "resource scope_logs",
    ScopeLogs: "scope log_records",
    LogRecord: "time_unix_nano observed_time_unix_nano body attributes dropped_attributes_count"
    " trace_id span_id event_name",
}


class WireView(View):
    def like(self, attributes: Attributes, record: Any, scope: str) -> View:
        return WireView(attributes, record, scope)

    def text(self, key: str) -> str:
        attributes = self.attributes
        if key not in attributes:
            return ""
        text = attributes[key].string_value
        return text if type(text) is str else _mended(text)

    def value(self, key: str) -> Any:
        return _plain(self.attributes[key]) if key in self.attributes else None

    def body(self) -> Any:
        return _plain(self.record.body)


def span_batches(body: bytes) -> Iterator[Batch]:
    for group in _parse(_Traces, body, "trace").resource_spans:
        resource = WireView(group.resource.attributes)
        for scoped in group.scope_spans:
            yield Batch(resource, _mended(scoped.scope.name), scoped.spans)


def log_batches(body: bytes) -> Iterator[Batch]:
    for group in _parse(_Logs, body, "logs").resource_logs:
        resource = WireView(group.resource.attributes)
        for scoped in group.scope_logs:
            yield Batch(resource, _mended(scoped.scope.name), scoped.log_records)


def holds_logs(body: bytes) -> bool:
    """A request does not name its signal, but a span has nothing that decodes as these fields of a record."""
    try:
        first = next((record for batch in log_batches(body) for record in batch.records), None)
    except BadInputError:
        return False
    return bool(first and (first.time_unix_nano or first.observed_time_unix_nano or first.event_name))


def _parse(schema: Any, body: bytes, signal: str) -> Any:
    try:
        return schema.FromString(body)
    except DecodeError as error:
        raise BadInputError(f"not an OTLP protobuf {signal} request: {error}") from None


def _plain(value: Any) -> Any:
    # Reading the two commonest fields costs less than asking which one is set.
    if text := value.string_value:
        return _mended(text)
    if number := value.double_value:
        return number
    match value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_plain(item) for item in value.array_value.values]
        case "kvlist_value":
            pairs = value.kvlist_value.values
            return {key: _plain(pairs[key]) for key in pairs if isinstance(key, str)}
        case scalar:
            return getattr(value, scalar)


def _mended(text: str | bytes) -> str:
    """upb hands over a string or a key that is not UTF-8 as bytes."""
    return text if isinstance(text, str) else text.decode(errors="replace")


def _slim(official: Descriptor, kept: list[str]) -> DescriptorProto:
    whole, slim = DescriptorProto(), DescriptorProto(name=official.name)
    official.CopyToProto(whole)
    slim.oneof_decl.extend(whole.oneof_decl)
    slim.field.extend(field for field in whole.field if field.name in kept)
    for field in slim.field:
        if field.type == FieldDescriptorProto.TYPE_ENUM:
            field.type = FieldDescriptorProto.TYPE_INT32
            field.ClearField("type_name")
        elif field.type_name.endswith(".KeyValue"):
            field.type_name = _add_map_entry(slim, field.name)
        elif field.type_name:
            field.type_name = field.type_name.rpartition(".")[2]
    return slim


def _add_map_entry(message: DescriptorProto, field_name: str) -> str:
    """A KeyValue has the key as field 1 and the value as field 2, just as a map entry does."""
    entry = message.nested_type.add(name=f"{field_name.title()}Entry")
    entry.options.map_entry = True
    entry.field.add(name="key", number=1, type=FieldDescriptorProto.TYPE_STRING)
    entry.field.add(name="value", number=2, type=FieldDescriptorProto.TYPE_MESSAGE, type_name="AnyValue")
    return entry.name


def _slim_classes(*names: str) -> list[Any]:
    messages = [_slim(official.DESCRIPTOR, kept.split()) for official, kept in _FIELDS_READ.items()]
    pool = descriptor_pool.DescriptorPool()
    pool.Add(FileDescriptorProto(name="otlp.proto", syntax="proto2", message_type=messages))
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in names]


# An export request has the same single field as these two.
_Traces, _Logs = _slim_classes("TracesData", "LogsData")
