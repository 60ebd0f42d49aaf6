"""Input sorted by the stage that takes it and by its key there. Kafka splits it by the same keys."""

from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import astuple, replace

from pickwatch.events.identity import QUERY_UNIT, span_of
from pickwatch.events.model import Decision, Label
from pickwatch.monitor.batch import Batch, Receipt
from pickwatch.monitor.by_unit import unit_key
from pickwatch.monitor.facts import SpanFact
from pickwatch.monitor.outcome import Outcome
from pickwatch.monitor.records import DecisionNews, ResponseNews, TraceNews, UnitNews


class Inboxes(Struct, array_like=True, gc=False):
    traces: dict[bytes, TraceNews] = field(default_factory=dict)
    nameless: dict[bytes, list[Decision]] = field(default_factory=dict)  # by a digest of their content
    responses: dict[bytes, ResponseNews] = field(default_factory=dict)
    decisions: dict[bytes, DecisionNews] = field(default_factory=dict)
    units: dict[bytes, UnitNews] = field(default_factory=dict)
    queries: dict[bytes, UnitNews] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return any(astuple(self))

    def __iter__(self) -> Iterator[dict[bytes, Any]]:
        return iter(astuple(self))

    def add_batch(self, batch: Batch, receipt: Receipt, now: float, horizon: float) -> None:
        """Sort a batch, less what is dated at or before the horizon and so cannot be told from a repeat."""

        def is_timely(item: str, ts: float | None) -> bool:
            if ts is None or not 0 < ts <= horizon:
                return True
            receipt.refuse(item, f"dated {(now - ts) / 86_400:.1f} days ago, beyond the retention", "expired")
            return False

        for item, cause in batch.unread:
            receipt.refuse(item, cause)
        for facts in batch.reading.traces if batch.reading else ():
            if any(span.start <= horizon or span.statement for span in facts.spans):
                facts = replace(
                    facts, spans=[span for span in facts.spans if is_timely(receipt.carrier, _date(span))]
                )
            self.trace(facts.trace_id).facts.append(facts)
        for decision in batch.decisions:
            if is_timely("decisions", decision.ts):
                self.add_decision(decision)
        for label in (*batch.labels, *(batch.reading.labels if batch.reading else ())):
            self.add_label(label)

    def add_decision(self, decision: Decision) -> None:
        event_id = decision.event_id
        if event_id is None:
            digest = blake2b(msgspec.msgpack.encode(decision), digest_size=12).digest()
            self.nameless.setdefault(digest, []).append(decision)
            return
        if span := span_of(event_id):
            decision = replace(decision, trace_id=span[0], span_id=span[1])
        if decision.trace_id is not None:
            self.trace(bytes.fromhex(decision.trace_id)).events.append(decision)
        else:
            self.decision(event_id).events.append(decision)

    def add_label(self, label: Label) -> None:
        if label.event_id is not None and (span := span_of(label.event_id)):
            self.trace(bytes.fromhex(span[0])).labels.append(replace(label, span_id=span[1]))
        elif label.event_id is not None:
            self.decision(label.event_id).labels.append(label)
        elif label.trace_id is not None:
            self.trace(bytes.fromhex(label.trace_id)).labels.append(label)
        elif label.response_id is not None:
            self.response(label.response_id).labels.append(label)

    def add_outcome(self, outcome: Outcome, *, withdrawn: bool) -> None:
        pick = outcome.pick
        inbox = self.queries if pick.unit and pick.unit.startswith(QUERY_UNIT) else self.units
        outcome = replace(outcome, pick=replace(pick, names=()))  # so that a unit's record stays small
        inbox.setdefault(unit_key(pick), UnitNews()).outcomes[pick.event_id] = None if withdrawn else outcome

    def trace(self, trace_id: bytes) -> TraceNews:
        return self.traces.setdefault(trace_id, TraceNews())

    def decision(self, event_id: str) -> DecisionNews:
        return self.decisions.setdefault(event_id.encode(), DecisionNews())

    def response(self, response_id: str) -> ResponseNews:
        return self.responses.setdefault(response_id.encode(), ResponseNews())


def _date(span: SpanFact) -> float:
    return span.statement.ts if span.statement and span.statement.ts else span.start
