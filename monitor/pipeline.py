"""The stages and their records. One node has one pipeline, and a cluster has one for each partition."""

from collections.abc import Callable, Iterator
from random import Random
from typing import Any, TypeVar

from msgspec.structs import replace

from pickwatch.events.model import Decision
from pickwatch.monitor.by_decision import DecisionRecord, update_decision
from pickwatch.monitor.by_response import ResponseRecord, update_response
from pickwatch.monitor.by_trace import TraceNews, TraceRecord, is_spent, update_trace
from pickwatch.monitor.by_unit import UnitRecord, count_alone, is_evidence, update_unit
from pickwatch.monitor.facts import Found
from pickwatch.monitor.inboxes import Inboxes
from pickwatch.monitor.outcome import Claim, Outcome, decision_of
from pickwatch.monitor.rules import DAY
from pickwatch.monitor.step import Step
from pickwatch.monitor.store import Shelf, Store

Record = TypeVar("Record")
News = TypeVar("News")

# A probe set that is replayed every few weeks must not pass for fresh evidence each time.
QUERY_RETENTION = 90 * DAY


class Pipeline:
    def __init__(self, store: Store, *, index_responses: bool) -> None:
        self._index_responses = index_responses
        self._traces = store.shelf("traces", TraceRecord)
        self._lookalikes = store.shelf("lookalikes", int)
        self._responses = store.shelf("responses", ResponseRecord)
        self._decisions = store.shelf("decisions", DecisionRecord)
        self._units = store.shelf("units", UnitRecord)
        self.queries = store.shelf("queries", UnitRecord)  # units too, but kept longer
        self._shelves: list[Shelf[Any]] = [
            self._traces,
            self._lookalikes,
            self._responses,
            self._decisions,
            self._units,
        ]

    def run(self, inboxes: Inboxes, step: Step, onward: Inboxes) -> Inboxes:
        """Give each stage its input. Returns `onward`, with what the stages pass on to each other."""
        if inboxes.traces:
            self._by_trace(inboxes.traces, step, onward)
        if inboxes.nameless:
            self._name(inboxes.nameless, step, onward)
        for labels in _update(self._responses, ResponseRecord, update_response, inboxes.responses, step):
            for label in labels:
                onward.add_label(label)
        _update(self._decisions, DecisionRecord, update_decision, inboxes.decisions, step)
        _update(self._units, UnitRecord, update_unit, inboxes.units, step)
        _update(self.queries, UnitRecord, update_unit, inboxes.queries, step)
        for outcome, sign in step.take_regraded():
            if is_evidence(outcome) and outcome.pick.unit is None:
                count_alone(outcome, step.ledger, sign)
            elif is_evidence(outcome):
                onward.add_outcome(outcome, withdrawn=sign < 0)
        return onward

    def sweep(self, horizon: float, query_horizon: float) -> tuple[bool, float]:
        """Delete some stale records. Returns whether there were any, and the newest but for queries."""
        swept = [touched for shelf in self._shelves if (touched := shelf.sweep(horizon)) is not None]
        return self.queries.sweep(query_horizon) is not None or bool(swept), max(swept, default=0.0)

    def oldest(self) -> float | None:
        return min(filter(None, (shelf.oldest() for shelf in (*self._shelves, self.queries))), default=None)

    def draw(self, share: float, rng: Random) -> Iterator[tuple[Outcome, Decision]]:
        """Each stored decision with the same chance."""
        for trace in self._traces.draw(share, rng):
            yield from ((outcome, decision_of(outcome.pick, b"")) for outcome in trace.outcomes)
        for record in self._decisions.draw(share, rng):
            traces = {claim.pick.series: claim.trace_id for claim in record.claims}
            yield from ((each, decision_of(each.pick, traces[each.pick.series])) for each in record.outcomes)

    def _name(self, nameless: dict[bytes, list[Decision]], step: Step, onward: Inboxes) -> None:
        """An event with no id gets its content, and how many came before with the same."""
        seen = self._lookalikes.load(nameless)
        for digest, decisions in nameless.items():
            for decision in decisions:
                seen[digest] = seen.get(digest, 0) + 1
                onward.add_decision(replace(decision, event_id=f"{digest.hex()}-{seen[digest]}"), step.now)
        self._lookalikes.save(seen, step.now)

    def _by_trace(self, inbox: dict[bytes, TraceNews], step: Step, onward: Inboxes) -> None:
        records = self._traces.load(inbox)
        for trace_id, news in inbox.items():
            record = records.get(trace_id) or TraceRecord()
            withdrawn = record.forwarded
            if record.outcomes or withdrawn:
                record = TraceRecord(strays=record.strays) if is_spent(record, news, step) else record
            records[trace_id] = record
            found = update_trace(trace_id, record, news, step)
            if withdrawn != record.forwarded:
                _forward(trace_id, withdrawn, record.forwarded, onward)
            if self._index_responses and news.facts:
                _note_responses(trace_id, record, found, onward)
        self._traces.save(records, step.now)


def _update(
    shelf: Shelf[Record],
    blank: Callable[[], Record],
    stage: Callable[[Record, News, Step], Any],
    inbox: dict[bytes, News],
    step: Step,
) -> list[Any]:
    if not inbox:
        return []
    records = shelf.load(inbox)
    results = [stage(records.setdefault(key, blank()), news, step) for key, news in inbox.items()]
    shelf.save(records, step.now)
    return results


def _forward(trace_id: bytes, withdrawn: list[Claim], claims: list[Claim], onward: Inboxes) -> None:
    for claim in (*withdrawn, *claims):
        onward.decision(claim.pick.event_id).traces[trace_id] = []
    for claim in claims:
        onward.decision(claim.pick.event_id).traces[trace_id].append(claim)


def _note_responses(trace_id: bytes, record: TraceRecord, found: list[Found], onward: Inboxes) -> None:
    deciding = {span_id for each in found for span_id in each.span_ids}
    for span in record.spans:
        if span.response_id is not None and span.span_id in deciding:
            onward.response(span.response_id).span = trace_id.hex(), span.span_id.hex()
