"""Decisions for outputs that cannot be revised, such as a file: each trace is written once it is whole."""

import math
from collections import OrderedDict, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from copy import copy

from msgspec import Struct, field
from msgspec.structs import replace

from pickwatch.events.model import MAX_PICKLESS_RUNS, Decision, FailedRun, Label
from pickwatch.monitor.pipeline.by_decision import outcome_of
from pickwatch.monitor.pipeline.by_trace import join_trace
from pickwatch.monitor.pipeline.context import file_context
from pickwatch.monitor.pipeline.labels import as_line, inline_labels
from pickwatch.monitor.pipeline.outcome import Series, UnjoinedLabel, could_own, meant_for
from pickwatch.monitor.pipeline.records import TraceRecord, TraceUpdate
from pickwatch.monitor.traces.facts import Found, Reading

# Spans of other services and evaluations may trail a root span by an export interval, 5 s by default.
AFTER_ROOT = 6.0
# A tool or a model may run for minutes, and its trace is silent meanwhile.
WITHOUT_ROOT = 300.0
MAX_OPEN_TRACES = 20_000
# Written traces are remembered for a while, so that a straggler does not pass for a new decision.
MAX_WRITTEN_TRACES = 2_000


class _Trace(Struct):
    due: float = 0.0
    has_root: bool = False
    update: TraceUpdate = field(default_factory=TraceUpdate)
    written: set[object] = field(default_factory=set)  # the spans and unmatched targets that were given out


class TraceBuffer:
    """Holds traces until they fall quiet, and gives out each decision once."""

    def __init__(self, after_root: float = AFTER_ROOT) -> None:
        self._after_root = after_root
        self._open: dict[bytes, _Trace] = {}
        self._written: OrderedDict[bytes, _Trace] = OrderedDict()
        self._series: set[Series] = set()
        # The runs that no line carries yet.
        self._pickless = defaultdict[tuple[str | None, str | None], deque[Decision]](
            lambda: deque(maxlen=MAX_PICKLESS_RUNS)
        )
        self._context = file_context()

    def add(self, reading: Reading, now: float) -> None:
        for facts in reading.traces:
            trace = self._reopened(facts.trace_id, now)
            # The join dates each fact, and a monitor may hold the same ones.
            trace.update.facts.append(replace(facts, spans=list(map(copy, facts.spans))))
            trace.has_root |= b"" in facts.parents.values()
            trace.due = now + (self._after_root if trace.has_root else WITHOUT_ROOT)
        for label in _by_span(reading.labels, self._open):
            assert label.trace_id is not None
            self._reopened(bytes.fromhex(label.trace_id), now).update.labels.append(label)

    def settled(self, now: float) -> list[Decision]:
        excess = len(self._open) - MAX_OPEN_TRACES
        due = [key for age, (key, trace) in enumerate(self._open.items()) if trace.due <= now or age < excess]
        joined = [self._join(trace_id) for trace_id in due]  # all of them first, so that each series is known
        lines = [line for own, missed in joined for line in (*own, *unmatched_lines(missed, self._series))]
        return self._with_pickless_runs(lines)

    def flush(self) -> list[Decision]:
        return self.settled(math.inf)

    def _with_pickless_runs(self, lines: list[Decision]) -> list[Decision]:
        """A run with no pick has a line only if it has a label. The others go on a decision of its series."""
        kept: list[Decision] = []
        latest: dict[tuple[str | None, str | None], int] = {}
        for line in lines:
            series = line.selector, line.tag
            if not line.unmatched:
                latest[series] = len(kept)
            if not line.pickless or (series in self._series and inline_labels(line, 0.0)):
                kept.append(line)
            elif series in self._series:  # a service that never picks anything has no runs to speak of
                self._pickless[series].append(line)
            if series in latest and (runs := self._pickless.pop(series, None)):
                kept[latest[series]] = _carrying(kept[latest[series]], runs)
        return kept

    def _reopened(self, trace_id: bytes, now: float) -> _Trace:
        if trace_id not in self._open:
            self._open[trace_id] = self._written.pop(trace_id, _Trace(now + WITHOUT_ROOT))
        return self._open[trace_id]

    def _join(self, trace_id: bytes) -> tuple[list[Decision], list[tuple[Decision, UnjoinedLabel]]]:
        """The trace's new decisions, and its new targets that found none."""
        trace = self._written[trace_id] = self._open.pop(trace_id)
        if len(self._written) > MAX_WRITTEN_TRACES:
            self._written.popitem(last=False)
        record = TraceRecord()
        found, reported, unjoined = join_trace(trace_id, record, trace.update, self._context)
        lines = [
            as_line(each.decision, outcome_of(reports, (), self._context))
            for each, reports in zip(found, reported, strict=True)
            if trace.written.isdisjoint(_marks(each))
        ]
        trace.written.update(*(_marks(each) for each in found))
        self._series.update(reports[0].pick.series for reports in reported if not reports[0].pick.unmatched)
        missed = [
            each
            for each in unmatched_targets(trace_id, record, unjoined)
            if each[0].event_id not in trace.written
        ]
        trace.written.update(line.event_id for line, _ in missed)
        return lines, missed


def unmatched_targets(
    trace_id: bytes, record: TraceRecord, unjoined: list[UnjoinedLabel]
) -> list[tuple[Decision, UnjoinedLabel]]:
    missed: dict[str, tuple[Decision, UnjoinedLabel]] = {}
    for label in unjoined:
        event_id = f"{trace_id.hex()}:{label.state}-{label.kind or 'target'}"
        if label.target and event_id not in missed:
            ts = min(span.start for span in record.spans) or None
            missed[event_id] = (
                Decision(None, target=label.target, tag=label.tag, event_id=event_id, ts=ts),
                label,
            )
    return list(missed.values())


def unmatched_lines(
    missed: list[tuple[Decision, UnjoinedLabel]], series: Collection[Series]
) -> Iterator[Decision]:
    """Without these lines, a version that stops calling tools would look perfect in a file."""
    for line, label in missed:
        whose = label.selector, label.service, label.kind
        owners = sorted(each for each, tag in series if tag == label.tag and could_own(each, *whose))
        for selector in owners or [meant_for(*whose)] * (label.state == "unmatched"):
            yield replace(line, selector=selector, unmatched=True)


def _carrying(line: Decision, runs: Collection[Decision]) -> Decision:
    failed = [
        FailedRun(run.trace_id, run.ts, run.conversation_id, run.query_id)
        for run in runs
        if run.run_failed and run.trace_id
    ]
    return replace(
        line,
        pickless_runs=min(line.pickless_runs + len(runs) - len(failed), MAX_PICKLESS_RUNS),
        pickless_failures=(*line.pickless_failures, *failed)[:MAX_PICKLESS_RUNS],
    )


def _marks(found: Found) -> tuple[object, ...]:
    """A run that seemed to have no pick must not keep a late one from being written."""
    return (found.decision.event_id,) if found.decision.pickless else found.span_ids


def decisions_in(readings: Iterable[Reading]) -> list[Decision]:
    """Every decision in a closed set of spans and log records, with its labels."""
    buffer = TraceBuffer()
    labels: list[Label] = []
    for reading in readings:
        buffer.add(Reading(reading.traces), now=0.0)
        labels += reading.labels
    buffer.add(Reading(labels=labels), now=0.0)
    return buffer.flush()


def _by_span(labels: list[Label], traces: dict[bytes, _Trace]) -> list[Label]:
    """Readdress the labels that name only a model response."""
    addressed = [label for label in labels if label.trace_id is not None]
    if len(addressed) == len(labels):
        return addressed
    responses = {
        span.response_id: (trace_id.hex(), span.span_id.hex())
        for trace_id, trace in traces.items()
        for facts in trace.update.facts
        for span in facts.spans
        if span.response_id is not None
    }
    return addressed + [
        replace(label, trace_id=place[0], span_id=place[1])
        for label in labels
        if label.trace_id is None and (place := responses.get(label.response_id or ""))
    ]
