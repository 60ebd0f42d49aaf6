"""Sorts input by the stage that takes it, and by its key there."""

from msgspec.structs import replace

from pickwatch.events.identity import EVENT_UNIT, QUERY_UNIT, content_digest, span_of, with_failed_runs
from pickwatch.events.model import Decision, Label
from pickwatch.monitor.batch import Batch, Receipt
from pickwatch.monitor.pipeline.by_query import target_key
from pickwatch.monitor.pipeline.by_unit import unit_key
from pickwatch.monitor.pipeline.outcome import Outcome
from pickwatch.monitor.pipeline.records import (
    DecisionUpdate,
    ResponseUpdate,
    StageInputs,
    TraceUpdate,
    UnitUpdate,
)
from pickwatch.monitor.traces.facts import SpanFact, TraceFacts


def add_batch(inputs: StageInputs, batch: Batch, receipt: Receipt, now: float, horizon: float) -> None:
    """Sort a batch, less what is dated at or before the horizon and so cannot be told from a repeat."""

    def is_timely(item: str, ts: float | None) -> bool:
        if ts is None or not 0 < ts <= horizon:
            return True
        receipt.refuse(item, f"dated {(now - ts) / 86_400:.1f} days ago, beyond the retention", "expired")
        return False

    for item, cause in batch.unread:
        receipt.refuse(item, cause)
    for facts in batch.reading.traces if batch.reading else ():
        if may_be_stale(facts, horizon):
            facts = replace(
                facts, spans=[span for span in facts.spans if is_timely(receipt.carrier, _date(span))]
            )
        trace_update(inputs, facts.trace_id).facts.append(facts)
    for decision in batch.decisions:
        if is_timely("decisions", decision.ts):
            add_decision(inputs, decision)
    for label in (*batch.labels, *(batch.reading.labels if batch.reading else ())):
        add_label(inputs, label)


def may_be_stale(facts: TraceFacts, horizon: float) -> bool:
    return any(_date(span) <= horizon for span in facts.spans)


def add_decision(inputs: StageInputs, decision: Decision) -> None:
    if decision.pickless_failures:
        for each in with_failed_runs(decision):
            add_decision(inputs, each)
        return
    event_id = decision.event_id
    if event_id is None:
        inputs.nameless.setdefault(content_digest(decision), []).append(decision)
        return
    if span := span_of(event_id):
        decision = replace(decision, trace_id=span[0], span_id=span[1])
    if decision.trace_id is not None:
        trace_update(inputs, bytes.fromhex(decision.trace_id)).events.append(decision)
    else:
        decision_update(inputs, event_id).events.append(decision)


def add_label(inputs: StageInputs, label: Label) -> None:
    if label.event_id is not None and (span := span_of(label.event_id)):
        trace_update(inputs, bytes.fromhex(span[0])).labels.append(replace(label, span_id=span[1]))
    elif label.event_id is not None:
        decision_update(inputs, label.event_id).labels.append(label)
    elif label.trace_id is not None:
        trace_update(inputs, bytes.fromhex(label.trace_id)).labels.append(label)
    elif label.response_id is not None:
        response_update(inputs, label.response_id).labels.append(label)
    else:
        add_target(inputs, replace(label, tag=None))


def add_target(inputs: StageInputs, label: Label) -> None:
    if label.query_id is not None:
        inputs.targets.setdefault(target_key(label.query_id), []).append(label)


def add_outcome(inputs: StageInputs, outcome: Outcome, *, withdrawn: bool) -> None:
    pick = outcome.pick
    updates = inputs.queries if pick.unit and pick.unit.startswith((QUERY_UNIT, EVENT_UNIT)) else inputs.units
    updates.setdefault(unit_key(pick), UnitUpdate()).outcomes[pick.event_id] = None if withdrawn else outcome


def trace_update(inputs: StageInputs, trace_id: bytes) -> TraceUpdate:
    traces = inputs.traces
    if (update := traces.get(trace_id)) is None:
        update = traces[trace_id] = TraceUpdate()
    return update


def decision_update(inputs: StageInputs, event_id: str) -> DecisionUpdate:
    return inputs.decisions.setdefault(event_id.encode(), DecisionUpdate())


def response_update(inputs: StageInputs, response_id: str) -> ResponseUpdate:
    return inputs.responses.setdefault(response_id.encode(), ResponseUpdate())


def _date(span: SpanFact) -> float:
    return span.statement.ts if span.statement and span.statement.ts else span.start
