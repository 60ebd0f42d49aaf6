"""From the SDK's finished spans to facts. This runs inside the user's agent, so it imports nothing heavy."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext, StatusCode

from pickwatch.collector.conventions import Conventions
from pickwatch.collector.dialects.stated import checked
from pickwatch.collector.gathering import Gathering, Rules
from pickwatch.collector.spans import Batch, EventRecord, LinkRecord, SpanRecord, Status
from pickwatch.collector.view import STATUS_ERROR, Attributes, View
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Label
from pickwatch.monitor.facts import Reading, SpanFact, Statement

Hook = Callable[[dict[str, Any]], Any]
_FAILED, _UNSET = Status(STATUS_ERROR), Status()


class _SdkView(View):
    """The SDK keeps subclasses as they were given, such as an enum or the strings that numpy makes."""

    def like(self, attributes: Attributes, record: Any, scope: str) -> View:
        return _SdkView(attributes, record, scope)

    def text(self, key: str) -> str:
        value = self.attributes.get(key, "")
        return value if type(value) is str else str.__str__(value) if isinstance(value, str) else ""

    def value(self, key: str) -> Any:
        return _builtin(self.attributes.get(key))


class SdkReader:
    """Reads SDK spans, from any thread. `scores` keeps the scores of all retrieved documents, not two."""

    def __init__(self, conventions: Conventions | None = None, *, scores: bool = True) -> None:
        self._rules = Rules(conventions or Conventions(), scores)

    def read(self, spans: Iterable[ReadableSpan]) -> Reading:
        gathering = Gathering(self._rules)
        batches: dict[tuple[int, str], tuple[ReadableSpan, list[SpanRecord]]] = {}
        for span in spans:
            scope = span.instrumentation_scope
            _, records = batches.setdefault((id(span.resource), scope.name if scope else ""), (span, []))
            records.append(self._record(span))
        for (_, scope_name), (first, records) in batches.items():
            gathering.add_spans(Batch(_SdkView(_attributes(first.resource)), scope_name, records))
        return gathering.finish()

    def is_recognised(self, span: ReadableSpan) -> bool:
        return bool(self._rules.marks_on(_attributes(span)))

    def read_with_hooks(
        self, span: ReadableSpan, target_fn: Hook | None, pool_size_fn: Hook | None
    ) -> Reading:
        """Read one span, and if it records a selection, ask the hooks for its target and pool size."""
        reading = self.read([span])
        facts = [fact for trace in reading.traces for fact in trace.spans if _records_selection(fact)]
        if not facts:
            return reading
        described = _described(span)
        target = _answer(target_fn, "target", described, reading)
        pool_size = _answer(pool_size_fn, "pool_size", described, reading)
        if target is not None:
            facts[0].label = replace(facts[0].label or Label(), target=target, label_source="gold")
        if pool_size is not None:
            for fact in facts:
                fact.statement = replace(fact.statement or Statement(), pool_size=pool_size)
        return reading

    def _record(self, span: ReadableSpan) -> SpanRecord:
        context, parent, attributes = span.context, span.parent, _attributes(span)
        record = SpanRecord(*_ids(context), parent.span_id.to_bytes(8) if parent else b"", attributes)
        # Of a span that no dialect will read, only the link to its parent is needed.
        if context and (self._rules.conventions.evaluations or self._rules.marks_on(attributes)):
            record.name = span.name
            record.start_time_unix_nano = span.start_time or 0
            record.end_time_unix_nano = span.end_time or 0
            record.trace_state = context.trace_state.to_header() if context.trace_state else ""
            record.dropped_attributes_count = span.dropped_attributes
            record.status = _FAILED if span.status.status_code is StatusCode.ERROR else _UNSET
            record.events = [
                EventRecord(each.name, _attributes(each), each.timestamp) for each in span.events
            ]
            record.links = [LinkRecord(*_ids(link.context)) for link in span.links]
        return record


def _ids(context: SpanContext | None) -> tuple[bytes, bytes]:
    return (context.trace_id.to_bytes(16), context.span_id.to_bytes(8)) if context else (b"", b"")


def _attributes(holder: Any) -> dict[str, Any]:
    # The SDK's mapping runs Python code on each lookup, and its `copy` is a plain dict.
    attributes = holder.attributes
    return attributes.copy() if hasattr(attributes, "copy") else dict(attributes or ())


def _builtin(value: Any) -> Any:
    if value is None or type(value) in (str, int, float, bool):
        return value
    return msgspec.to_builtins(value, builtin_types=[bytes], enc_hook=_unwrapped, order="deterministic")


def _unwrapped(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    for builtin in (str, int, float):
        if isinstance(value, builtin):
            return builtin(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise BadInputError(f"a value of type {type(value).__name__} cannot be read")


def _records_selection(fact: SpanFact) -> bool:
    if fact.picks is None or fact.gap in ("pseudo_tool", "model_failed", "closing_answer"):
        return False
    states_pick = fact.statement is not None and fact.statement.has_pick
    return bool(fact.picks or fact.pool_size or fact.pool_on_agent or states_pick)


def _described(span: ReadableSpan) -> dict[str, Any]:
    context = span.context
    return {
        "name": span.name,
        "trace_id": f"{context.trace_id:032x}",
        "span_id": f"{context.span_id:016x}",
        "parent_id": f"{span.parent.span_id:016x}" if span.parent else None,
        "start_time": span.start_time,
        "end_time": span.end_time,
        "attributes": _attributes(span),
        "resource": _attributes(span.resource),
    }


def _answer(hook: Hook | None, field: str, described: dict[str, Any], reading: Reading) -> Any:
    try:
        return getattr(checked({field: _builtin(hook(described))}), field) if hook else None
    except Exception as error:  # the hook is the user's code, and may raise anything
        reading.refusals.append(f"span {described['span_id']}: {field}_fn: {type(error).__name__}: {error}")
        return None
