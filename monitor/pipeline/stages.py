"""The stages and their records. One node has one pipeline, and a cluster has one for each partition."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from random import Random
from typing import Any, Final, TypeVar

from pickwatch.events.identity import EVENT_UNIT, TRACE_UNIT, numbered
from pickwatch.events.model import Decision, Label
from pickwatch.monitor.pipeline.by_decision import by_owner, update_decision
from pickwatch.monitor.pipeline.by_query import TARGETS, carried_over, with_targets
from pickwatch.monitor.pipeline.by_response import update_response
from pickwatch.monitor.pipeline.by_trace import update_trace
from pickwatch.monitor.pipeline.by_unit import (
    SERIES_KEY_BYTES,
    as_pair,
    representatives,
    route_to_unit,
    series_key,
    update_unit,
)
from pickwatch.monitor.pipeline.context import Context
from pickwatch.monitor.pipeline.long_traces import LONG, LongTraces
from pickwatch.monitor.pipeline.outcome import Outcome, Pick, ReportedDecision
from pickwatch.monitor.pipeline.records import (
    DecisionRecord,
    DecisionUpdate,
    ResponseRecord,
    StageInputs,
    TraceRecord,
    TraceUpdate,
    UnitRecord,
)
from pickwatch.monitor.pipeline.routing import (
    add_decision,
    add_label,
    add_outcome,
    add_target,
    decision_update,
    response_update,
    trace_update,
)
from pickwatch.monitor.storage.scan import Scan
from pickwatch.monitor.storage.sqlite import Store
from pickwatch.monitor.storage.tables import Table
from pickwatch.monitor.times import DAY
from pickwatch.monitor.traces.facts import Found

Record = TypeVar("Record")
Update = TypeVar("Update")
Counted = TypeVar("Counted", TraceRecord, DecisionRecord)

# A probe set that is replayed every few weeks must not pass for fresh evidence each time.
QUERY_RETENTION: Final = 90 * DAY
# Ten thousand spans of one trace take about a third of it.
MAX_RECORD_BYTES = 8 * 2**20
_TRACES_AT_ONCE: Final = 64  # so that their records stay in the processor's cache


class Pipeline:
    def __init__(
        self, store: Store, *, index_responses: object, long_traces: LongTraces | None = None
    ) -> None:
        self._long_traces = long_traces
        self._index_responses = bool(index_responses)
        self._traces = store.large_table("traces", TraceRecord)
        self._lookalikes = store.large_table("lookalikes", int)
        self._responses = store.large_table("responses", ResponseRecord)
        self._decisions = store.large_table("decisions", DecisionRecord)
        self._units = store.large_table("units", UnitRecord)
        self.queries = store.table("queries", UnitRecord)  # units too, but kept longer
        self.query_versions = Counter[bytes]()  # by series
        self._tables: list[Table[Any]] = [
            self._traces,
            self._lookalikes,
            self._responses,
            self._decisions,
            self._units,
        ]

    def run(self, inputs: StageInputs, context: Context, onward: StageInputs) -> StageInputs:
        """Give each stage its input. Returns `onward`, with what the stages pass on to each other."""
        context.expect(inputs)
        traces = list(inputs.traces.items())
        for at in range(0, len(traces), _TRACES_AT_ONCE):
            self._by_trace(dict(traces[at : at + _TRACES_AT_ONCE]), context, onward)
            _route_to_units(context, onward)
        if inputs.nameless:
            self._name(inputs.nameless, context, onward)
        for labels in _update(self._responses, ResponseRecord, update_response, inputs.responses, context):
            for label in labels:
                add_label(onward, label)
        if inputs.decisions:
            self._by_decision(inputs.decisions, context, onward)
        _update(self._units, UnitRecord, update_unit, inputs.units, context)
        _update(self.queries, UnitRecord, update_unit, inputs.queries, context)
        self.query_versions.update(key[:SERIES_KEY_BYTES] for key in inputs.queries)
        if inputs.targets:
            self._keep_targets(inputs.targets, context)
        _route_to_units(context, onward)
        for outcome, sign, is_probe in context.counted:
            # A query's own record is in the table of queries already.
            if (pair := as_pair(outcome, is_probe)) is not None and pair is not outcome:
                add_outcome(onward, pair, withdrawn=sign < 0)
            elif sign > 0 and not is_probe and (carried := carried_over(outcome)) is not None:
                add_target(onward, carried)
        context.counted = []
        return onward

    def sweep(self, horizon: float, query_horizon: float) -> tuple[bool, float]:
        """Delete some stale records. Returns whether there were any, and the newest but for queries."""
        swept = [touched for table in self._tables if (touched := table.sweep(horizon)) is not None]
        return self.queries.sweep(query_horizon) is not None or bool(swept), max(swept, default=0.0)

    def oldest(self) -> float | None:
        return min(filter(None, (table.oldest() for table in (*self._tables, self.queries))), default=None)

    def sample(self, tag: str, share: float, rng: Random) -> Iterator[list[Outcome]]:
        """In parts, each of a tag's decisions that stand for their units, with the same chance."""
        tables: list[Table[Any]] = [self._traces, self._decisions, self._units, self.queries]
        for table in tables:
            for records in table.sample(share, rng, holding=tag):
                yield [
                    each for record in records for each in _standing(record) if _is_askable(each.pick, tag)
                ]

    def records(self, tag: str | None) -> Iterator[dict[bytes, Any]]:
        """In parts, as they were when the first was read: the targets of queries, and what has outcomes."""
        scans: list[tuple[Table[Any], Scan]] = [
            (each, each.begin_scan()) for each in (self._traces, self._decisions)
        ]
        yield self.queries.scan(series_key(TARGETS))
        name = (tag or "").encode()
        for table, scan in scans:
            while (rows := scan.part()) is not None:
                yield table.decoded([row for row in rows if name in row[1]])

    def held(self, event_ids: list[str]) -> list[str]:
        return [key.decode() for key in self._decisions.load([each.encode() for each in event_ids])]

    def _keep_targets(self, updates: dict[bytes, list[Label]], context: Context) -> None:
        """A target is saved anew whenever its query is replayed, so it lasts for as long as it is used."""
        records = self.queries.load(updates)
        for key, labels in updates.items():
            if answers := sum([label.tag is None for label in labels]):
                context.count("labels", "accepted", answers)
            kept = records[key].targets if key in records else []
            if (targets := with_targets(kept, labels, context.now)) != kept:
                records[key] = UnitRecord(targets=targets)
                self.query_versions[key[:SERIES_KEY_BYTES]] += 1
        self.queries.save(records, context.now)

    def _name(self, nameless: dict[bytes, list[Decision]], context: Context, onward: StageInputs) -> None:
        """An event with no id gets its content, and how many came before with the same."""
        seen = self._lookalikes.load(nameless)
        for digest, decisions in nameless.items():
            for decision in decisions:
                seen[digest] = seen.get(digest, 0) + 1
                add_decision(onward, numbered(decision, digest, seen[digest]))
        self._lookalikes.save(seen, context.now)

    def _by_trace(self, updates: dict[bytes, TraceUpdate], context: Context, onward: StageInputs) -> None:
        records, passing = self._traces.load(updates), []
        for trace_id, update in updates.items():
            record = records[trace_id] = records.get(trace_id) or TraceRecord()
            withdrawn = record.forwarded
            found = update_trace(trace_id, record, update, context)
            if withdrawn != record.forwarded or self._index_responses:
                passing.append((trace_id, withdrawn, found))
            if self._long_traces is not None and len(record.parents) + len(record.spans) >= LONG:
                self._long_traces.note(trace_id, len(record.parents), len(record.spans), context.now)
        refused = _save(self._traces, TraceRecord, records, updates, context)
        for trace_id, withdrawn, found in passing:
            if trace_id not in refused and withdrawn != records[trace_id].forwarded:
                _forward(trace_id, withdrawn, records[trace_id].forwarded, onward)
            if trace_id not in refused and self._index_responses and updates[trace_id].facts:
                _note_responses(trace_id, records[trace_id], found, onward)

    def _by_decision(
        self, updates: dict[bytes, DecisionUpdate], context: Context, onward: StageInputs
    ) -> None:
        records = self._decisions.load(updates)
        for key, update in updates.items():
            update_decision(records.setdefault(key, DecisionRecord()), update, context)
        refused = _save(self._decisions, DecisionRecord, records, updates, context)
        for key, record in records.items():
            if record.labels and key not in refused:
                _tell_runs(record, context, onward)


def _route_to_units(context: Context, onward: StageInputs) -> None:
    for outcome, sign in context.entered:
        if route_to_unit(outcome, context, sign):
            add_outcome(onward, outcome, withdrawn=sign < 0)
    context.entered = []


def _standing(record: TraceRecord | DecisionRecord | UnitRecord) -> list[Outcome]:
    if isinstance(record, UnitRecord):
        return [each for each in representatives(record) if each.pick.run_length]
    return [each for each in record.outcomes if _needs_no_record(each.pick) or each.is_idle]


def _is_askable(pick: Pick, tag: str) -> bool:
    is_copy = (pick.unit or "").startswith(EVENT_UNIT)  # which is there only to be paired
    return pick.tag == tag and pick.is_drawn and not (pick.forced or pick.is_deferred or is_copy)


def _needs_no_record(pick: Pick) -> bool:
    return pick.unit is None or (pick.run_length > 0 and pick.unit.startswith(TRACE_UNIT))


def _save(
    table: Table[Counted],
    blank: Callable[[], Counted],
    records: dict[bytes, Counted],
    updates: Mapping[bytes, TraceUpdate | DecisionUpdate],
    context: Context,
) -> list[bytes]:
    """A record that has grown too large stays as it was, and only its own update is refused."""
    refused = table.save(records, context.now, limit=MAX_RECORD_BYTES)
    for key in refused:
        kept = table.load([key]).get(key) or blank()
        context.revise(records[key].outcomes, kept.outcomes)
        context.revise_unjoined(records[key].unjoined, kept.unjoined)
        for item in updates[key].items(context.receipt.carrier):
            context.receipt.refuse(
                item, f"one trace or event id would take more than {MAX_RECORD_BYTES >> 20} MiB"
            )
    return refused


def _update(
    table: Table[Record],
    blank: Callable[[], Record],
    stage: Callable[[Record, Update, Context], Any],
    updates: dict[bytes, Update],
    context: Context,
) -> list[Any]:
    if not updates:
        return []
    records = table.load(updates)
    results = [stage(records.setdefault(key, blank()), update, context) for key, update in updates.items()]
    table.save(records, context.now)
    return results


def _forward(
    trace_id: bytes, withdrawn: list[ReportedDecision], reports: list[ReportedDecision], onward: StageInputs
) -> None:
    for report in (*withdrawn, *reports):
        decision_update(onward, report.pick.event_id).traces[trace_id] = []
    for report in reports:
        decision_update(onward, report.pick.event_id).traces[trace_id].append(report)


def _tell_runs(record: DecisionRecord, context: Context, onward: StageInputs) -> None:
    """A label on one pick of a run bears on the whole run, which only its trace knows."""
    reports = [each for each in record.reports if not context.was_reset(each.pick)]
    if in_runs := [each for each in reports if each.trace_id and not each.pick.is_alone]:
        labels, _ = by_owner(record.labels, {each.pick.series for each in reports})
        for each in in_runs:
            trace_update(onward, each.trace_id).posted[each.pick.identity] = labels.get(each.pick.series, [])


def _note_responses(trace_id: bytes, record: TraceRecord, found: list[Found], onward: StageInputs) -> None:
    deciding = {span_id for each in found for span_id in each.span_ids}
    for span in record.spans:
        if span.response_id is not None and span.span_id in deciding:
            response_update(onward, span.response_id).span = trace_id.hex(), span.span_id.hex()
