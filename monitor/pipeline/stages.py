"""The stages and their records. One node has one pipeline, and a cluster has one for each partition."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from random import Random
from typing import Any, Final, TypeVar

from msgspec.structs import replace

from pickwatch.events.model import Decision
from pickwatch.monitor.config import DAY
from pickwatch.monitor.pipeline.by_decision import update_decision
from pickwatch.monitor.pipeline.by_response import update_response
from pickwatch.monitor.pipeline.by_trace import update_trace
from pickwatch.monitor.pipeline.by_unit import SERIES_KEY_BYTES, count_alone, is_evidence, update_unit
from pickwatch.monitor.pipeline.context import Step
from pickwatch.monitor.pipeline.labels import decision_of
from pickwatch.monitor.pipeline.outcome import Claim, Outcome
from pickwatch.monitor.pipeline.records import (
    DecisionNews,
    DecisionRecord,
    Inboxes,
    ResponseRecord,
    TraceNews,
    TraceRecord,
    UnitRecord,
)
from pickwatch.monitor.pipeline.routing import (
    add_decision,
    add_label,
    add_outcome,
    decision_news,
    response_news,
)
from pickwatch.monitor.storage.sqlite import Store
from pickwatch.monitor.storage.tables import Shelf
from pickwatch.monitor.traces.facts import Found

Record = TypeVar("Record")
News = TypeVar("News")
Counted = TypeVar("Counted", TraceRecord, DecisionRecord)

# A probe set that is replayed every few weeks must not pass for fresh evidence each time.
QUERY_RETENTION: Final = 90 * DAY
# Ten thousand spans of one trace take about a third of it.
MAX_RECORD_BYTES = 8 * 2**20


class Pipeline:
    def __init__(self, store: Store, *, index_responses: object) -> None:
        self._index_responses = bool(index_responses)
        self._traces = store.large_shelf("traces", TraceRecord)
        self._lookalikes = store.large_shelf("lookalikes", int)
        self._responses = store.large_shelf("responses", ResponseRecord)
        self._decisions = store.large_shelf("decisions", DecisionRecord)
        self._units = store.large_shelf("units", UnitRecord)
        self.queries = store.shelf("queries", UnitRecord)  # units too, but kept longer
        self.query_versions = Counter[bytes]()  # by series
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
                add_label(onward, label)
        if inboxes.decisions:
            self._by_decision(inboxes.decisions, step)
        _update(self._units, UnitRecord, update_unit, inboxes.units, step)
        _update(self.queries, UnitRecord, update_unit, inboxes.queries, step)
        self.query_versions.update(key[:SERIES_KEY_BYTES] for key in inboxes.queries)
        for outcome, sign in step.take_regraded():
            if is_evidence(outcome) and outcome.pick.unit is None:
                count_alone(outcome, step.ledger, sign)
            elif is_evidence(outcome):
                add_outcome(onward, outcome, withdrawn=sign < 0)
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
                add_decision(onward, replace(decision, event_id=f"{digest.hex()}-{seen[digest]}"))
        self._lookalikes.save(seen, step.now)

    def _by_trace(self, inbox: dict[bytes, TraceNews], step: Step, onward: Inboxes) -> None:
        records, passing = self._traces.load(inbox), []
        for trace_id, news in inbox.items():
            record = records[trace_id] = records.get(trace_id) or TraceRecord()
            withdrawn = record.forwarded
            found = update_trace(trace_id, record, news, step)
            if withdrawn != record.forwarded or self._index_responses:
                passing.append((trace_id, withdrawn, found))
        refused = _save(self._traces, TraceRecord, records, inbox, step)
        for trace_id, withdrawn, found in passing:
            if trace_id not in refused and withdrawn != records[trace_id].forwarded:
                _forward(trace_id, withdrawn, records[trace_id].forwarded, onward)
            if trace_id not in refused and self._index_responses and inbox[trace_id].facts:
                _note_responses(trace_id, records[trace_id], found, onward)

    def _by_decision(self, inbox: dict[bytes, DecisionNews], step: Step) -> None:
        records = self._decisions.load(inbox)
        for key, news in inbox.items():
            update_decision(records.setdefault(key, DecisionRecord()), news, step)
        _save(self._decisions, DecisionRecord, records, inbox, step)


def _save(
    shelf: Shelf[Counted],
    blank: Callable[[], Counted],
    records: dict[bytes, Counted],
    inbox: Mapping[bytes, TraceNews | DecisionNews],
    step: Step,
) -> list[bytes]:
    """A record that has grown too large stays as it was, and only its own news is refused."""
    refused = shelf.save(records, step.now, limit=MAX_RECORD_BYTES)
    for key in refused:
        kept = shelf.load([key]).get(key) or blank()
        step.revise(records[key].outcomes, kept.outcomes)
        step.restray(records[key].strays, kept.strays)
        for item in inbox[key].items(step.receipt.carrier):
            step.receipt.refuse(
                item, f"one trace or event id would take more than {MAX_RECORD_BYTES >> 20} MiB"
            )
    return refused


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
        decision_news(onward, claim.pick.event_id).traces[trace_id] = []
    for claim in claims:
        decision_news(onward, claim.pick.event_id).traces[trace_id].append(claim)


def _note_responses(trace_id: bytes, record: TraceRecord, found: list[Found], onward: Inboxes) -> None:
    deciding = {span_id for each in found for span_id in each.span_ids}
    for span in record.spans:
        if span.response_id is not None and span.span_id in deciding:
            response_news(onward, span.response_id).span = trace_id.hex(), span.span_id.hex()
