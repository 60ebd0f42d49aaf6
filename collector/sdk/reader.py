"""From the SDK's finished spans to facts. This runs inside the user's agent, so it imports nothing heavy."""

from collections.abc import Callable, Iterable
from typing import Any, Final

from msgspec.structs import replace
from opentelemetry.sdk.trace import ReadableSpan

from pickwatch.collector.conventions import Conventions
from pickwatch.collector.dialects.stated import checked
from pickwatch.collector.otlp.gathering import Gathering
from pickwatch.collector.otlp.recogniser import Recogniser
from pickwatch.collector.otlp.spans import Batch
from pickwatch.collector.sdk.spans import SdkRecord, SdkView, attributes_of, builtin
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Label
from pickwatch.monitor.traces.facts import Origin, Reading, SpanFact, Statement

Hook = Callable[[dict[str, Any]], Any]
Hooks = dict[str, Hook]  # by the field that each gives
_ANY_ORIGIN: Final = Origin()


class Asked:
    """A span that records a selection, and what the hooks said of it."""

    def __init__(self, span: ReadableSpan, record: SdkRecord) -> None:
        self.span = span
        self.record = record
        self.answers: dict[str, Any] = {}  # by field
        self.failures: list[str] = []


class SdkReader:
    """Reads SDK spans, from any thread. `scores` keeps the scores of all retrieved documents, not two."""

    def __init__(self, conventions: Conventions | None = None, *, scores: bool = True) -> None:
        self._recogniser = Recogniser(conventions or Conventions(), scores)
        self._glance = Recogniser(conventions or Conventions(), scores=False)

    def ask(self, span: ReadableSpan, hooks: Hooks) -> ReadableSpan | Asked:
        """This runs in the agent's thread, so whatever can wait is left to `read`."""
        attributes = attributes_of(span)
        if not (marks := self._glance.marks_on(attributes)):
            return span
        record = SdkRecord(span, attributes)
        try:
            view = SdkView(attributes, record, _scope(span))
            facts = self._glance.read(view, SpanFact(record.span_id, 0.0, _ANY_ORIGIN), marks)
        except BadInputError:
            return span
        if not any(_records_selection(fact) for fact in facts):
            return span
        record.attributes = dict(attributes)  # as the hooks see them, whatever a later processor scrubs
        asked, described = Asked(span, record), _described(span, record)
        for field, hook in hooks.items():
            try:
                asked.answers[field] = builtin(hook(described))
            except Exception as error:  # the hook is the user's code, and may raise anything
                asked.failures.append(_failure(record, field, error))
        return asked

    def read(self, items: Iterable[ReadableSpan | Asked]) -> Reading:
        batches: dict[tuple[int, str], list[SdkRecord]] = {}
        resources: dict[int, object] = {}
        asked: list[Asked] = []
        for item in items:
            if isinstance(item, Asked):
                span, record = item.span, item.record
                asked.append(item)
            else:
                span, record = item, SdkRecord(item, attributes_of(item))
            resource = span.resource
            resources[id(resource)] = resource
            batches.setdefault((id(resource), _scope(span)), []).append(record)
        gathering = Gathering(self._recogniser)
        for (resource_id, scope), records in batches.items():
            gathering.add_spans(Batch(SdkView(attributes_of(resources[resource_id])), scope, records))
        reading = gathering.finish()
        if asked:
            _take_answers(reading, asked)
        return reading


def batch_of(item: ReadableSpan | Asked) -> Batch:
    span = item.span if isinstance(item, Asked) else item
    return Batch(SdkView(attributes_of(span.resource)), _scope(span), [SdkRecord(span, attributes_of(span))])


def _scope(span: ReadableSpan) -> str:
    scope = span.instrumentation_scope
    return "" if scope is None else str(scope.name)


def _records_selection(fact: SpanFact) -> bool:
    if fact.picks is None or fact.gap in ("pseudo_tool", "model_failed", "closing_answer"):
        return False
    states_pick = fact.statement is not None and fact.statement.has_pick
    return bool(fact.picks or fact.pool_size or fact.pool_on_agent or states_pick)


def _described(span: ReadableSpan, record: SdkRecord) -> dict[str, Any]:
    return {
        "name": span.name,
        "trace_id": record.trace_id.hex(),
        "span_id": record.span_id.hex(),
        "parent_id": record.parent_span_id.hex() or None,
        "start_time": span.start_time,
        "end_time": span.end_time,
        "attributes": dict(record.attributes),
        "resource": dict(attributes_of(span.resource)),
    }


def _take_answers(reading: Reading, asked: list[Asked]) -> None:
    selections: dict[tuple[bytes, bytes], list[SpanFact]] = {}
    for trace in reading.traces:
        for fact in filter(_records_selection, trace.spans):
            selections.setdefault((trace.trace_id, fact.span_id), []).append(fact)
    for each in asked:
        reading.refusals += each.failures
        if facts := selections.get((each.record.trace_id, each.record.span_id)):
            for field, answer in each.answers.items():
                try:
                    _take_answer(facts, field, getattr(checked({field: answer}), field))
                except Exception as error:
                    reading.refusals.append(_failure(each.record, field, error))


def _failure(record: SdkRecord, field: str, error: Exception) -> str:
    return f"span {record.span_id.hex()}: {field}_fn: {type(error).__name__}: {error}"


def _take_answer(facts: list[SpanFact], field: str, value: Any) -> None:
    if value is not None and field == "target":
        facts[0].label = replace(facts[0].label or Label(), target=value, label_source="gold")
    elif value is not None:
        for fact in facts:
            fact.statement = replace(fact.statement or Statement(), pool_size=value)
