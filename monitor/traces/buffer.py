"""Decisions for outputs that cannot be revised, such as a file: each trace is written once it is whole."""

import math
from collections import OrderedDict
from collections.abc import Iterable

from msgspec import Struct, field
from msgspec.structs import replace

from pickwatch.events.model import UNTAGGED, Decision, Label, misses
from pickwatch.monitor.pipeline.labels import by_slot, holders, says_wrong
from pickwatch.monitor.pipeline.outcome import ReceivedLabel, meant_for
from pickwatch.monitor.traces.assembly import assemble, origin_of
from pickwatch.monitor.traces.attach import attach, labels_on
from pickwatch.monitor.traces.facts import Reading, SpanFact
from pickwatch.monitor.traces.naming import key_of

# Spans of other services and evaluations may trail a root span by an export interval, 5 s by default.
AFTER_ROOT = 6.0
# A tool or a model may run for minutes, and its trace is silent meanwhile.
WITHOUT_ROOT = 300.0
MAX_OPEN_TRACES = 20_000
# Written traces are remembered for a while, so that a straggler does not pass for a new decision.
MAX_WRITTEN_TRACES = 2_000


class _Trace(Struct):
    due: float = 0.0
    parents: dict[bytes, bytes] = field(default_factory=dict)
    spans: dict[object, SpanFact] = field(default_factory=dict)
    labels: dict[Label, None] = field(default_factory=dict)
    written: set[bytes] = field(default_factory=set)  # the spans of the decisions given out


class TraceBuffer:
    """Holds traces until they fall quiet, and gives out each decision once."""

    def __init__(self, after_root: float = AFTER_ROOT) -> None:
        self._after_root = after_root
        self._open: dict[bytes, _Trace] = {}
        self._written: OrderedDict[bytes, _Trace] = OrderedDict()

    def add(self, reading: Reading, now: float) -> None:
        for facts in reading.traces:
            trace = self._reopened(facts.trace_id, now)
            trace.parents |= facts.parents
            trace.spans |= {key_of(span): span for span in facts.spans}
            trace.due = now + (self._after_root if b"" in trace.parents.values() else WITHOUT_ROOT)
        for label in _by_span(reading.labels, self._open):
            assert label.trace_id is not None
            self._reopened(bytes.fromhex(label.trace_id), now).labels[label] = None

    def settled(self, now: float) -> list[Decision]:
        excess = len(self._open) - MAX_OPEN_TRACES
        due = [key for age, (key, trace) in enumerate(self._open.items()) if trace.due <= now or age < excess]
        return [decision for trace_id in due for decision in self._write(trace_id)]

    def flush(self) -> list[Decision]:
        return self.settled(math.inf)

    def _reopened(self, trace_id: bytes, now: float) -> _Trace:
        if trace_id not in self._open:
            self._open[trace_id] = self._written.pop(trace_id, _Trace(now + WITHOUT_ROOT))
        return self._open[trace_id]

    def _write(self, trace_id: bytes) -> list[Decision]:
        trace = self._written[trace_id] = self._open.pop(trace_id)
        if len(self._written) > MAX_WRITTEN_TRACES:
            self._written.popitem(last=False)
        found = assemble(trace_id, trace.parents, trace.spans.values())
        labels = [ReceivedLabel(label, math.inf) for label in trace.labels]
        labels += [replace(entry, received=math.inf) for entry in labels_on(list(trace.spans.values()))]
        attached = attach(labels, found, trace.parents, trace.spans.values())
        fresh = [
            _labelled(each.decision, joined) if joined else each.decision
            for each, joined in zip(found, attached.labels, strict=True)
            if trace.written.isdisjoint(each.span_ids)
        ]
        trace.written.update(*(each.span_ids for each in found))
        for entry in attached.unmatched:
            if (mark := f"unmatched {entry.label.kind or 'target'}".encode()) not in trace.written:
                trace.written.add(mark)
                fresh.append(_unmatched(trace_id, trace, entry.label))
        return fresh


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
        for span in trace.spans.values()
        if span.response_id is not None
    }
    return addressed + [
        replace(label, trace_id=place[0], span_id=place[1])
        for label in labels
        if label.trace_id is None and (place := responses.get(label.response_id or ""))
    ]


def _unmatched(trace_id: bytes, trace: _Trace, label: Label) -> Decision:
    """Without this line, a version that stops calling tools would look perfect in a file."""
    span_id = bytes.fromhex(label.span_id) if label.span_id else None
    origin = origin_of(trace.parents, trace.spans.values(), span_id)
    return Decision(
        chosen=None,
        target=label.target,
        tag=label.tag or origin.tag or UNTAGGED,
        event_id=f"{trace_id.hex()}:unmatched-{label.kind or 'target'}",
        selector=meant_for(label.selector or origin.selector, origin.service, label.kind),
        ts=min(span.start for span in trace.spans.values()) or None,
        unmatched=True,
    )


def _labelled(decision: Decision, labels: list[ReceivedLabel]) -> Decision:
    slots = by_slot(labels, decision.picks)
    holding = holders(slots)
    # A line has one source, so feedback shows only where there is no gold.
    verdict = holding["gold" if "gold" in slots else "feedback"]
    # Nor may it contradict itself, as the joined targets of parallel calls could.
    target = None if verdict.wrong and not misses(decision.picks, verdict.target or ()) else verdict.target
    return replace(
        decision,
        target=target,
        wrong=says_wrong(verdict, decision.picks) if target is None and verdict != Label() else None,
        label_source=verdict.label_source,
        judge_wrong=holding["judge_wrong"].judge_wrong,
        routed_ok=holding["routed_ok"].routed_ok,
        forced_ok=holding["forced_ok"].forced_ok,
    )
