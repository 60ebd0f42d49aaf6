"""Routes each input to the stage that holds its key, and each stage's output to the next."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from random import Random
from typing import Any

import msgspec
from msgspec.structs import replace

from pickwatch.events.identity import QUERY_UNIT, span_of
from pickwatch.events.model import Decision, Label
from pickwatch.monitor.by_decision import DecisionNews, DecisionRecord, update_decision
from pickwatch.monitor.by_response import ResponseNews, ResponseRecord, update_response
from pickwatch.monitor.by_trace import TraceNews, TraceRecord, is_spent, update_trace
from pickwatch.monitor.by_unit import (
    UnitNews,
    UnitRecord,
    count_alone,
    is_evidence,
    series_key,
    unit_key,
    update_unit,
)
from pickwatch.monitor.facts import Found
from pickwatch.monitor.ledger import Series
from pickwatch.monitor.outcome import Claim, Pick, inline_labels, pick_of
from pickwatch.monitor.step import Batch, Step
from pickwatch.monitor.store import Shelf, Store


class _Inboxes:
    def __init__(self) -> None:
        self.traces = defaultdict[bytes, TraceNews](TraceNews)
        self.responses = defaultdict[bytes, ResponseNews](ResponseNews)
        self.decisions = defaultdict[bytes, DecisionNews](DecisionNews)

    def add_decision(self, decision: Decision, now: float) -> None:
        event_id = decision.event_id
        assert event_id is not None
        if span := span_of(event_id):
            decision = replace(decision, trace_id=span[0], span_id=span[1])
        if decision.trace_id is not None:
            self.traces[bytes.fromhex(decision.trace_id)].events.append(decision)
        else:
            claim = Claim(pick_of(decision, now), inline_labels(decision, now))
            self.decisions[event_id.encode()].events.append(claim)

    def add_label(self, label: Label) -> None:
        if label.event_id is not None and (span := span_of(label.event_id)):
            self.traces[bytes.fromhex(span[0])].labels.append(replace(label, span_id=span[1]))
        elif label.event_id is not None:
            self.decisions[label.event_id.encode()].labels.append(label)
        elif label.trace_id is not None:
            self.traces[bytes.fromhex(label.trace_id)].labels.append(label)
        elif label.response_id is not None:
            self.responses[label.response_id.encode()].labels.append(label)


class Pipeline:
    """The stages that turn facts, events and labels into entries in a ledger."""

    def __init__(self, store: Store, *, index_responses: bool) -> None:
        self._index_responses = index_responses
        self._traces = store.shelf("traces", TraceRecord)
        self._responses = store.shelf("responses", ResponseRecord)
        self._decisions = store.shelf("decisions", DecisionRecord)
        self._lookalikes = store.shelf("lookalikes", int)
        self._units = store.shelf("units", UnitRecord)
        self.queries = store.shelf("queries", UnitRecord)  # units too, but kept longer

    @property
    def shelves(self) -> list[Shelf[Any]]:
        """Those that the retention applies to."""
        return [self._traces, self._responses, self._decisions, self._lookalikes, self._units]

    def run(self, batch: Batch, step: Step) -> None:
        inboxes = _Inboxes()
        for item, cause in batch.unread:
            step.receipt.refuse(item, cause)
        if batch.reading is not None:
            for facts in batch.reading.traces:
                inboxes.traces[facts.trace_id].facts.append(facts)
        timely = [decision for decision in batch.decisions if not step.is_too_old("decisions", decision.ts)]
        for decision in self._named(timely, step):
            inboxes.add_decision(decision, step.now)
        for label in (*batch.labels, *(batch.reading.labels if batch.reading else ())):
            inboxes.add_label(label)

        self._by_trace(inboxes, step)
        if inboxes.responses:
            self._by_response(inboxes, step)
            self._by_trace(inboxes, step)
        self._by_decision(inboxes, step)
        self._by_unit(step)
        if batch.reading is not None:
            step.receipt.account_for(batch.reading, step.carrier)

    def probe_set(self, series: Series) -> dict[bytes, UnitRecord]:
        """The queries of a series, under keys that are the same in every series."""
        prefix = series_key(series)
        return {key.removeprefix(prefix): record for key, record in self.queries.scan(prefix).items()}

    def draw(self, share: float, rng: Random) -> Iterator[tuple[Pick, bytes]]:
        """Each stored decision with the same chance, and its trace id if it has one."""
        for trace in self._traces.draw(share, rng):
            yield from ((outcome.pick, b"") for outcome in trace.outcomes)
        for record in self._decisions.draw(share, rng):
            traces = {(claim.pick.selector, claim.pick.tag): claim.trace_id for claim in record.claims}
            yield from ((each.pick, traces[each.pick.selector, each.pick.tag]) for each in record.outcomes)

    def forget_units(self, series: Series) -> None:
        for shelf in (self._units, self.queries):
            shelf.delete(series_key(series))

    def _named(self, decisions: list[Decision], step: Step) -> Iterable[Decision]:
        """Give an id to each decision that has none: its content, and how many came before with the same."""
        nameless = [(_digest(decision), decision) for decision in decisions if decision.event_id is None]
        if not nameless:
            return decisions
        seen = self._lookalikes.load({digest for digest, _ in nameless})
        named = [decision for decision in decisions if decision.event_id is not None]
        for digest, decision in nameless:
            seen[digest] = seen.get(digest, 0) + 1
            named.append(replace(decision, event_id=f"{digest.hex()}-{seen[digest]}"))
        self._lookalikes.save(seen, step.now)
        return named

    def _by_trace(self, inboxes: _Inboxes, step: Step) -> None:
        records = self._traces.load(inboxes.traces)
        for trace_id, news in inboxes.traces.items():
            record = records.get(trace_id) or TraceRecord()
            withdrawn = record.forwarded
            if (news.facts or news.events) and is_spent(record, step):
                record = TraceRecord(strays=record.strays)
            records[trace_id] = record
            found = update_trace(trace_id, record, news, step)
            if withdrawn != record.forwarded:
                _forward(trace_id, withdrawn, record.forwarded, inboxes)
            if self._index_responses and news.facts:
                _note_responses(trace_id, record, found, inboxes)
        self._traces.save(records, step.now)
        inboxes.traces.clear()

    def _by_response(self, inboxes: _Inboxes, step: Step) -> None:
        records = self._responses.load(inboxes.responses)
        for key, news in inboxes.responses.items():
            for label in update_response(records.setdefault(key, ResponseRecord()), news, step):
                inboxes.add_label(label)
        self._responses.save(records, step.now)

    def _by_decision(self, inboxes: _Inboxes, step: Step) -> None:
        records = self._decisions.load(inboxes.decisions)
        for key, news in inboxes.decisions.items():
            update_decision(records.setdefault(key, DecisionRecord()), news, step)
        self._decisions.save(records, step.now)

    def _by_unit(self, step: Step) -> None:
        units, queries = defaultdict[bytes, UnitNews](UnitNews), defaultdict[bytes, UnitNews](UnitNews)
        for old, new in step.regraded:
            for outcome, sign in ((old, -1), (new, +1)):
                if outcome is None or not is_evidence(outcome):
                    continue
                pick = outcome.pick
                if pick.unit is None:
                    count_alone(outcome, step.ledger, sign)
                else:
                    inbox = queries if pick.unit.startswith(QUERY_UNIT) else units
                    inbox[unit_key(pick)].outcomes[pick.event_id] = outcome if sign > 0 else None
        for shelf, inbox in ((self._units, units), (self.queries, queries)):
            records = shelf.load(inbox)
            for key, news in inbox.items():
                update_unit(records.setdefault(key, UnitRecord()), news, step)
            shelf.save(records, step.now)


def _digest(decision: Decision) -> bytes:
    return blake2b(msgspec.msgpack.encode(decision), digest_size=12).digest()


def _forward(trace_id: bytes, withdrawn: list[Claim], claims: list[Claim], inboxes: _Inboxes) -> None:
    for claim in (*withdrawn, *claims):
        inboxes.decisions[claim.pick.event_id.encode()].traces[trace_id] = []
    for claim in claims:
        inboxes.decisions[claim.pick.event_id.encode()].traces[trace_id].append(claim)


def _note_responses(trace_id: bytes, record: TraceRecord, found: list[Found], inboxes: _Inboxes) -> None:
    deciding = {span_id for each in found for span_id in each.span_ids}
    for span in record.spans:
        if span.response_id is not None and span.span_id in deciding:
            inboxes.responses[span.response_id.encode()].span = trace_id.hex(), span.span_id.hex()
