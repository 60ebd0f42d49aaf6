"""Gathers the facts of spans and log records by trace. This is the loop that every span passes through."""

import re
from collections.abc import Iterable
from typing import Any, Final
from zlib import crc32

from pickwatch.collector.conventions import Conventions
from pickwatch.collector.dialects import evaluations, logs
from pickwatch.collector.dialects.evaluations import Evaluation
from pickwatch.collector.dialects.stated import StatedDialect
from pickwatch.collector.dialects.table import CONVERSATION_KEYS, DIALECTS
from pickwatch.collector.dialects.values import name_of
from pickwatch.collector.spans import Batch
from pickwatch.collector.view import NO_SPAN, Attributes, View, is_span_id, is_trace_id
from pickwatch.events.errors import BadInputError
from pickwatch.monitor.facts import Origin, Reading, SpanFact, TraceFacts
from pickwatch.monitor.naming import kind_of, selector_of

_THRESHOLD: Final = re.compile(r"(?:^|,)\s*ot=(?:[^,;]*;)*th:([0-9a-f]{1,14})(?=[;,\s]|$)")
_THRESHOLD_DIGITS: Final = 14
# Going through this many keys of a protobuf map costs as much as looking up every mark in it.
_FEW_ATTRIBUTES: Final = 12


class Rules:
    """The conventions, arranged for lookup. They are shared between threads and never change."""

    def __init__(self, conventions: Conventions, scores: bool) -> None:
        self.conventions = conventions
        self.scores = scores
        self.stated = StatedDialect(conventions)
        self.assumes_pools = bool(conventions.pool_sizes)
        self._ranked = list(dict.fromkeys([*DIALECTS, CONVERSATION_KEYS[0], *self.stated.keys]))
        self._ranks = {mark: rank for rank, mark in enumerate(self._ranked)}

    def marks_on(self, attributes: Attributes) -> list[str]:
        """The keys that make a span worth reading, with the mark of its dialect first."""
        if len(attributes) > _FEW_ATTRIBUTES:
            return [mark for mark in self._ranked if mark in attributes]
        marks = [key for key in attributes if key in self._ranks]
        return marks if len(marks) < 2 else sorted(marks, key=self._ranks.__getitem__)


class Gathering:
    """One reading in the making."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._traces: dict[bytes, TraceFacts] = {}
        self._reading = Reading()
        self._gaps: list[str] = []

    def finish(self) -> Reading:
        self._reading.traces = list(self._traces.values())
        if self._gaps:
            self._reading.gaps.update(self._gaps)
        return self._reading

    def refuse_undecoded(self, cause: str) -> None:
        self._reading.items += 1
        self._reading.refusals.append(cause)

    def add_spans(self, batch: Batch) -> None:
        origin = self._origin(batch)
        if origin is None:
            return
        rules, resource, scope, library = self._rules, batch.resource, batch.scope, _checksum(batch.scope)
        evaluated = bool(rules.conventions.evaluations)
        trace_id, count = None, 0
        for record in batch.records:
            count += 1
            span_id: bytes = record.span_id
            try:
                if record.trace_id != trace_id:
                    trace = self._trace(record.trace_id)
                    trace_id, parents = trace.trace_id, trace.parents
                if len(span_id) != 8 or span_id == NO_SPAN:
                    raise BadInputError("a span id must be 8 bytes, not all zero")
                parents[span_id] = _parent(record.parent_span_id)
                attributes = record.attributes
                if keys := rules.marks_on(attributes):
                    start, end = _seconds(record.start_time_unix_nano), _seconds(record.end_time_unix_nano)
                    fact = SpanFact(span_id, start, origin, end=end, library=library)
                    trace.spans.extend(self._facts(resource.like(attributes, record, scope), fact, keys))
                if evaluated:
                    self._add_labels(evaluations.on_span(resource.like(attributes, record, scope)))
            except BadInputError as error:
                self._reading.refusals.append(f"span {span_id[:8].hex()}: {error}")
        self._reading.items += count

    def add_logs(self, batch: Batch) -> None:
        origin = self._origin(batch)
        if origin is None:
            return
        for record in batch.records:
            self._reading.items += 1
            try:
                self._add_log(batch.resource.like(record.attributes, record, batch.scope), origin)
            except BadInputError as error:
                self._reading.refusals.append(f"log record: {error}")

    def _origin(self, batch: Batch) -> Origin | None:
        try:
            return self._rules.stated.origin(batch.resource)
        except BadInputError as error:
            for _ in batch.records:
                self.refuse_undecoded(f"resource: {error}")
            return None

    def _trace(self, trace_id: bytes) -> TraceFacts:
        trace = self._traces.get(trace_id)
        if trace is None:
            if not is_trace_id(trace_id):
                raise BadInputError("a trace id must be 16 bytes, not all zero")
            trace = self._traces[trace_id] = TraceFacts(trace_id, {}, [])
        return trace

    def _facts(self, span: View, fact: SpanFact, keys: list[str]) -> list[SpanFact]:
        rules, attributes = self._rules, span.attributes
        if state := span.record.trace_state:
            fact.sampling = _threshold(state)
        for key in CONVERSATION_KEYS:
            if key in attributes:
                fact.conversation_id = _conversation_id(span.value(key))
                break
        dialect = DIALECTS.get(keys[0])
        facts = [fact] if dialect is None else dialect(span, fact, rules.scores)
        if any(key in rules.stated.keys for key in keys):
            facts = rules.stated.read(span, facts, keys)
        if rules.assumes_pools or fact.statement or len(facts) > 1:
            self._note_gaps(facts)
        elif fact.gap:
            self._gaps.append(fact.gap)
        return facts

    def _note_gaps(self, facts: list[SpanFact]) -> None:
        sizes = self._rules.conventions.pool_sizes
        for fact in facts:
            if sizes and (kind := kind_of(fact)):
                fact.assumed_pool = sizes.get(selector_of(fact.origin, kind)) or sizes.get(kind)
            if fact.gap in ("pool_hidden", "corpus_size_unknown") and (
                fact.assumed_pool or (fact.statement and fact.statement.pool_size is not None)
            ):
                fact.gap = None
            if fact.gap:
                self._gaps.append(fact.gap)

    def _add_log(self, log: View, origin: Origin) -> None:
        name, record = logs.event_name(log), log.record
        time = record.time_unix_nano or record.observed_time_unix_nano
        if name == evaluations.EVENT:
            self._add_labels(evaluations.in_log(log, time))
        elif name not in logs.MODEL_EVENTS:
            return
        elif is_trace_id(record.trace_id) and is_span_id(record.span_id):
            fact = SpanFact(record.span_id, time / 1e9, origin, end=time / 1e9, library=_checksum(log.scope))
            facts = logs.read(log, fact)
            self._note_gaps(facts)
            self._trace(record.trace_id).spans += facts
        else:
            self._gaps.append("record_without_span")

    def _add_labels(self, found: Iterable[Evaluation]) -> None:
        """A bad evaluation refuses its span or record, but only after the others on it are taken."""
        refusal = None
        for evaluation in found:
            use = self._rules.conventions.evaluations.get(evaluation.name)
            if use is None:
                self._gaps.append("evaluation_unmapped")
                continue
            try:
                self._reading.labels.append(evaluations.label_of(evaluation, use))
            except BadInputError as error:
                refusal = error
        if refusal is not None:
            raise refusal


def _parent(span_id: bytes) -> bytes:
    """Empty for a root."""
    if span_id and len(span_id) != 8:
        raise BadInputError("a parent span id must be 8 bytes, or empty")
    return b"" if span_id == NO_SPAN else span_id


def _seconds(nanoseconds: float) -> float:
    return nanoseconds / 1e9


def _conversation_id(value: Any) -> str | None:
    name = name_of(value)
    # Agent Framework puts the previous response's id here, which would split one conversation into many.
    return None if name and name.startswith("resp_") else name


def _checksum(scope: str) -> int:
    return crc32(scope.encode(errors="replace"))


def _threshold(trace_state: str | bytes) -> int | None:
    found = _THRESHOLD.search(trace_state) if isinstance(trace_state, str) else None
    return int(found[1].ljust(_THRESHOLD_DIGITS, "0"), 16) if found else None
