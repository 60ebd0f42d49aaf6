"""Gathers the facts of spans and log records by trace. This is the loop that every span passes through."""

from collections.abc import Iterable
from zlib import crc32

from pickwatch.collector.dialects import evaluations, logs
from pickwatch.collector.dialects.coding import gemini_cli
from pickwatch.collector.dialects.coding.runs import LoggedRun
from pickwatch.collector.dialects.common import outcomes
from pickwatch.collector.dialects.evaluations import Evaluation
from pickwatch.collector.dialects.table import BY_SCOPE
from pickwatch.collector.dialects.values import name_of
from pickwatch.collector.otlp.recogniser import Recogniser
from pickwatch.collector.otlp.spans import Batch
from pickwatch.collector.otlp.view import NO_SPAN, View, is_span_id, is_trace_id
from pickwatch.events.errors import BadInputError
from pickwatch.monitor.traces.facts import Origin, Reading, SpanFact, TraceFacts
from pickwatch.monitor.traces.naming import kind_of, selector_of


class Gathering:
    """One reading in the making."""

    def __init__(self, recogniser: Recogniser) -> None:
        self._recogniser = recogniser
        self._pool_sizes = recogniser.conventions.pool_sizes
        self._evaluations = recogniser.conventions.evaluations
        self._traces: dict[bytes, TraceFacts] = {}
        self._reading = Reading()
        self._gaps: list[str] = []

    def finish(self) -> Reading:
        self._reading.traces = list(self._traces.values())
        self._recogniser.join_twins(self._reading.traces)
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
        resource, scope, library = batch.resource, batch.scope, library_of(batch.scope)
        is_known, by_session = scope in BY_SCOPE, scope == gemini_cli.SCOPE
        trace_id, count = None, 0
        for record in batch.records:
            count += 1
            span_id: bytes = record.span_id
            try:
                attributes, its_trace = record.attributes, record.trace_id
                if by_session:
                    its_trace = gemini_cli.trace_id_of(resource.like(attributes, record, scope))
                if its_trace != trace_id:
                    trace = self._trace(its_trace)
                    trace_id, parents = trace.trace_id, trace.parents
                if not is_span_id(span_id):
                    raise BadInputError("a span id must be 8 bytes, not all zero")
                parents[span_id] = _parent(record.parent_span_id)
                if (marks := self._recogniser.marks_on(attributes)) or is_known:
                    start, end = _seconds(record.start_time_unix_nano), _seconds(record.end_time_unix_nano)
                    fact = SpanFact(span_id, start, origin, end=end, library=library)
                    span = resource.like(attributes, record, scope)
                    facts = self._recogniser.read(span, fact, marks)
                    if facts[0].pool_size:
                        self._recogniser.tool_sets.note(span, facts)
                    self._keep(facts, trace)
                if self._evaluations:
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
            return self._recogniser.stated.origin(batch.resource)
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

    def _keep(self, facts: list[SpanFact], trace: TraceFacts) -> None:
        sizes = self._pool_sizes
        for fact in facts:
            if sizes and (kind := kind_of(fact)):
                by_kind = sizes.get("skill" if fact.skills else kind)
                fact.assumed_pool = sizes.get(selector_of(fact.origin, kind)) or by_kind
            if gap := fact.gap:
                if gap in ("pool_hidden", "corpus_size_unknown") and _is_told_its_pool(fact):
                    fact.gap = None
                else:
                    self._gaps.append(gap)
            trace.spans.append(fact)

    def _add_log(self, log: View, origin: Origin) -> None:
        name, record = logs.event_name(log), log.record
        time = record.time_unix_nano or record.observed_time_unix_nano
        if name == evaluations.EVENT:
            self._add_labels(evaluations.in_log(log, time))
        elif run := logs.logged_run(name, log):
            self._add_logged_run(run, log, origin, time)
        elif not logs.is_about_a_model(name, log):
            return
        elif is_trace_id(record.trace_id) and is_span_id(record.span_id):
            fact = SpanFact(record.span_id, time / 1e9, origin, end=time / 1e9, library=library_of(log.scope))
            self._keep(logs.read(log, fact, self._recogniser.options), self._trace(record.trace_id))
        else:
            self._gaps.append("record_without_span")

    def _add_logged_run(self, run: LoggedRun, log: View, origin: Origin, time: int) -> None:
        trace_id, span_id, parent = run.place(log, time)
        # Each kind of record counts as a library, since two kinds may describe one run.
        fact = SpanFact(
            span_id,
            time / 1e9 - run.seconds,
            origin,
            end=time / 1e9,
            library=library_of(logs.event_name(log)),
        )
        fact.conversation_id, fact.forced, fact.logged = name_of(run.conversation), run.forced, True
        facts, trace = outcomes.record_run(fact, self._recogniser.options, run.call), self._trace(trace_id)
        trace.parents[span_id] = parent
        self._keep(facts, trace)

    def _add_labels(self, found: Iterable[Evaluation]) -> None:
        """A bad evaluation refuses its span or record, but only after the others on it are taken."""
        refusal = None
        for evaluation in found:
            use = self._evaluations.get(evaluation.name)
            if use is None:
                self._gaps.append("evaluation_unmapped")
                continue
            try:
                self._reading.labels.append(evaluations.label_of(evaluation, use))
            except BadInputError as error:
                refusal = error
        if refusal is not None:
            raise refusal


def _is_told_its_pool(fact: SpanFact) -> bool:
    return bool(fact.assumed_pool or (fact.statement and fact.statement.pool_size is not None))


def _parent(span_id: bytes) -> bytes:
    """Empty for a root."""
    if span_id and len(span_id) != 8:
        raise BadInputError("a parent span id must be 8 bytes, or empty")
    return b"" if span_id == NO_SPAN else span_id


def _seconds(nanoseconds: float) -> float:
    return nanoseconds / 1e9


def library_of(scope: str) -> int:
    return crc32(scope.encode(errors="replace"))
