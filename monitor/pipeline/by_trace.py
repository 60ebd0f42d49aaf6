"""The stage keyed by trace: facts become decisions, and labels that name the trace or a span find theirs.

Each arrival is merged into the trace's record, and everything is derived again from the whole record. So
order and repeats cannot matter, and a late span revises or retracts a decision by the same path that made it.
"""

from operator import attrgetter
from typing import Final

import msgspec
from msgspec.structs import replace

from pickwatch.events.identity import span_of
from pickwatch.events.model import UNTAGGED, Decision, Label
from pickwatch.monitor.pipeline.by_decision import merged_labels, outcome_of
from pickwatch.monitor.pipeline.context import Context
from pickwatch.monitor.pipeline.labels import (
    by_slot,
    details_of,
    inline_labels,
    pick_of,
    says_wrong,
    slots_of,
    standing,
)
from pickwatch.monitor.pipeline.outcome import (
    Pick,
    ReceivedLabel,
    ReportedDecision,
    UnjoinedLabel,
    meant_for,
    standing_like,
)
from pickwatch.monitor.pipeline.records import Event, TraceRecord, TraceUpdate
from pickwatch.monitor.pipeline.runs import drawn_in_run, with_run_labels
from pickwatch.monitor.traces.assembly import assemble, origin_of, pickless_run
from pickwatch.monitor.traces.attach import Attached, attach, fits, labels_on
from pickwatch.monitor.traces.facts import Found, SpanFact, TraceFacts
from pickwatch.monitor.traces.naming import key_of
from pickwatch.monitor.traces.run_labels import from_sheet, of_run

# How long a trace whose root has not come must be quiet before "no decision" is believed.
SETTLE_SECONDS: Final = 30.0
# Past this many spans in a trace, where the rest hang in it is not kept.
MAX_LINKS: Final = 100_000
_RECEIVED: Final = attrgetter("received")

Reports = list[list[ReportedDecision]]  # for each decision, all that report it


def update_trace(trace_id: bytes, record: TraceRecord, update: TraceUpdate, context: Context) -> list[Found]:
    """Take in the update and return the trace's decisions.

    Labels for an id made from this trace's own ids are routed here, so such a decision is joined on the spot.
    The others are left in `record.forwarded`.
    """
    found, reported, unjoined = join_trace(trace_id, record, update, context)
    outcomes, record.forwarded = [], []
    for at, reports in enumerate(reported):
        if not found[at].is_named or span_of(reports[0].pick.event_id):
            outcomes.append(outcome_of(reports, (), context))
        else:
            details = details_of(found[at].decision)
            record.forwarded += [replace(each, details=details) for each in reports]
    record.outcomes = context.revise(record.outcomes, outcomes)
    if unjoined or record.unjoined:
        record.unjoined = context.revise_unjoined(record.unjoined, unjoined)
    return found


def join_trace(
    trace_id: bytes, record: TraceRecord, update: TraceUpdate, context: Context
) -> tuple[list[Found], Reports, list[UnjoinedLabel]]:
    """Merge the update. Returns the decisions, their reports with their labels, and the other labels."""
    is_new = not (record.spans or record.events or record.labels)
    last_reset = 0.0 if is_new else context.last_reset(_tags(record))
    if update.facts:
        _merge_facts(record, update.facts, context, last_reset)
    if update.events:
        _merge_events(record, update.events, context, last_reset)
    if update.labels:
        record.labels = context.receive(record.labels, update.labels, last_reset)
    if update.posted:
        record.posted.update(update.posted)

    found = assemble(trace_id, record.parents, record.spans) if record.spans else []
    reported = _reports(trace_id, found, record.spans, context.now if is_new else None)
    events = record.events and [event for event in record.events if not event.decision.pickless]
    if events:
        found, reported = _with_events(trace_id, found, reported, events)
    labels = labels_on(record.spans)
    if record.labels:
        labels += [from_sheet(each) for each in standing(record.labels)]
    if not found:
        return _without_picks(trace_id, record, labels)
    picks = [reports[0].pick for reports in reported]
    picks, unjoined = drawn_in_run(picks) if len(picks) > 1 else picks, []
    if labels:
        attached = attach(labels, found, picks, record.parents, record.spans)
        for reports, joined in zip(reported, attached.labels, strict=True):
            reports[0] = replace(reports[0], labels=(*reports[0].labels, *joined))
        unjoined = _unjoined(record, found, attached)
    if len(picks) == 1:
        return found, reported, unjoined
    if labels or events or record.posted:
        said = [
            merged_labels(pick, reports, record.posted.get(pick.identity, ()), context)
            for pick, reports in zip(picks, reported, strict=True)
        ]
        picks = with_run_labels(picks, said)
    return found, [_marked(reports, picks[at]) for at, reports in enumerate(reported)], unjoined


def _without_picks(
    trace_id: bytes, record: TraceRecord, labels: list[ReceivedLabel]
) -> tuple[list[Found], Reports, list[UnjoinedLabel]]:
    """A run that picked nothing still has an outcome. A target that it missed is counted apart."""
    run = pickless_run(trace_id, record.parents, record.spans) if record.spans else None
    found = [] if run is None or record.events else [run]
    found, reported = _with_events(
        trace_id, found, _reports(trace_id, found, record.spans, None), record.events
    )
    for reports in reported[:1]:
        own = [each for each in labels if _is_on_run(each.label, reports[0].pick)]
        labels = [each for each in labels if each.label.target is not None or each not in own]
        joined = [replace(each, label=said) for each in own if slots_of(said := _less_target(each.label))]
        reports[0] = replace(reports[0], labels=(*reports[0].labels, *joined))
    return (
        found,
        reported,
        _unjoined(record, [], attach(labels, [], [], record.parents, record.spans)) if labels else [],
    )


def _is_on_run(label: Label, pick: Pick) -> bool:
    return label.event_id is None and label.forced_ok is None and fits(label, *pick.series)


def _less_target(label: Label) -> Label:
    return of_run(label) if label.target is None else replace(label, target=None, wrong=None)


def _marked(reports: list[ReportedDecision], pick: Pick) -> list[ReportedDecision]:
    if len(reports) == 1 and reports[0].pick is pick:
        return reports
    others = [replace(each, pick=standing_like(each.pick, pick)) for each in reports[1:]]
    return [replace(reports[0], pick=pick), *others]


def _tags(record: TraceRecord) -> set[str | None]:
    """Every tag that the trace's decisions and labels could fall under."""
    stated = (span.statement.tag for span in record.spans if span.statement)
    sent = [event.decision.tag for event in record.events] + [entry.label.tag for entry in record.labels]
    return {UNTAGGED, *(span.origin.tag for span in record.spans), *stated, *sent}


def _merge_facts(record: TraceRecord, parts: list[TraceFacts], context: Context, last_reset: float) -> None:
    spans: list[SpanFact] = []
    for facts in parts:
        spans += facts.spans
        if len(record.parents) < MAX_LINKS:
            record.parents.update(facts.parents)
    known, carrier = {key_of(span): span for span in record.spans}, context.receipt.carrier
    for span in spans:
        key = key_of(span)
        earlier = known.get(key)
        if earlier is not None and earlier.received > last_reset:
            span.received = earlier.received
            known[key] = span if span == earlier else max(span, earlier, key=_fullness)
            context.count(carrier, "repeated")
        elif context.has_room(carrier, len(known)):
            span.received = context.now
            known[key] = span
    record.spans = list(known.values())


def _fullness(span: SpanFact) -> tuple[bool, bool, bool, int, bytes]:
    # One span can come by two ways, and only the span processor's copy has what its hooks added.
    packed = msgspec.msgpack.encode(span)
    # A pulled copy may have only a guess at its service and tag, so any other outranks it.
    return span.is_twin, not span.pulled, span.label is not None, len(packed), packed


def _merge_events(record: TraceRecord, arrivals: list[Decision], context: Context, last_reset: float) -> None:
    known = {repr(event.decision): event for event in record.events}
    for decision in arrivals:
        if (key := repr(decision)) in known and known[key].received > last_reset:
            context.count("decisions", "repeated")
        elif context.has_room("decisions", len(known)):
            known[key] = Event(decision, context.now)
    record.events = list(known.values())


def _reports(trace_id: bytes, found: list[Found], spans: list[SpanFact], received: float | None) -> Reports:
    """A decision is received with its first span. `received` is given when all came at once."""
    times = (
        {}
        if received
        else {span.span_id: span.received for span in sorted(spans, key=_RECEIVED, reverse=True)}
    )
    reports = []
    for each in found:
        pick = pick_of(each.decision, received or min(map(times.__getitem__, each.span_ids)), each.sampling)
        reports.append([ReportedDecision(pick, (), trace_id)])
    return reports


def _with_events(
    trace_id: bytes, assembled: list[Found], reported: Reports, events: list[Event]
) -> tuple[list[Found], Reports]:
    """Add the decisions sent as events. One that spans describe too counts once, under the event's id."""
    subjects: dict[object, tuple[Found, list[ReportedDecision]]] = dict(
        enumerate(zip(assembled, reported, strict=True))
    )
    described: dict[tuple[bytes, str | None], int] = {
        (span_id, name): at
        for at, found in enumerate(assembled)
        for span_id in found.span_ids
        for name in (found.decision.chosen, *found.decision.also_chosen)
    }
    for event in sorted(events, key=lambda event: (event.decision.event_id, repr(event.decision))):
        decision, labels = event.decision, inline_labels(event.decision, event.received)
        span_ids = (bytes.fromhex(decision.span_id),) if decision.span_id else ()
        if span_ids and (twin := described.get((span_ids[0], decision.chosen))) is not None:
            found, (report,) = subjects[twin]
            found.decision, found.is_named = replace(found.decision, event_id=decision.event_id), True
            violates = report.pick.violates or decision.violates
            pick = replace(report.pick, event_id=decision.event_id, violates=violates)
            subjects[twin] = found, [replace(report, pick=pick, labels=report.labels + labels)]
        else:
            identity = decision.selector, decision.tag, decision.event_id
            _, reports = subjects.setdefault(identity, (Found(decision, span_ids, is_named=True), []))
            reports.append(ReportedDecision(pick_of(decision, event.received), labels, trace_id))
    ordered = sorted(
        subjects.values(), key=lambda pair: (pair[1][0].pick.when, pair[0].decision.span_id or "")
    )
    return [found for found, _ in ordered], [reports for _, reports in ordered]


def _unjoined(record: TraceRecord, found: list[Found], attached: Attached) -> list[UnjoinedLabel]:
    unjoined = [UnjoinedLabel("ambiguous", entry.received) for entry in attached.ambiguous]
    unjoined += [UnjoinedLabel("waiting", entry.received) for entry in attached.waiting]
    unjoined += [_unmatched(record, entry) for entry in attached.unmatched]
    if record.spans and all(each.decision.kind in ("retrieval", "rerank") for each in found):
        unjoined += _diverted(record, found, attached)[:1]
    return unjoined


def _diverted(record: TraceRecord, found: list[Found], attached: Attached) -> list[UnjoinedLabel]:
    """A version that stops calling tools must not hide behind the retrieval that then takes their targets."""
    unjoined = []
    for each, joined in zip(found, attached.labels, strict=True):
        for entry in by_slot(joined, each.decision.picks).get("gold", [])[-1:]:
            label = entry.label
            names_it = label.kind or label.selector or bytes.fromhex(label.span_id or "") in each.span_ids
            if label.target and not names_it and says_wrong(label, each.decision.picks):
                unmatched = _unmatched(record, entry)
                if (tools := meant_for(None, unmatched.service, "tool")) != each.decision.selector:
                    unjoined.append(replace(unmatched, state="diverted", selector=tools))
    return unjoined


def _unmatched(record: TraceRecord, entry: ReceivedLabel) -> UnjoinedLabel:
    label = entry.label
    origin = origin_of(record.parents, record.spans, bytes.fromhex(label.span_id) if label.span_id else None)
    has_ended = label.span_id is not None or b"" in record.parents.values()
    settles = max(map(_RECEIVED, record.spans)) + (0.0 if has_ended else SETTLE_SECONDS)
    return UnjoinedLabel(
        "unmatched",
        entry.received,
        max(settles, entry.received),
        label.tag or origin.tag or UNTAGGED,
        label.selector or origin.selector,
        origin.service,
        label.kind,
        target=label.target,
    )
