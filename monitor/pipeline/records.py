"""What each stage keeps under a key, and the update that it takes for that key.

They are stored and sent as msgpack arrays, so a new field goes last and has a default.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field
from msgspec.structs import astuple

from pickwatch.events.model import UNTAGGED, Decision, Label
from pickwatch.monitor.pipeline.outcome import Outcome, ReceivedLabel, ReportedDecision, UnjoinedLabel
from pickwatch.monitor.traces.facts import SpanFact, TraceFacts

# Labels that were posted to the event ids of a trace's picks, by selector, tag and event id.
Posted = dict[tuple[str, str, str], list[ReceivedLabel]]


class Event(Struct, frozen=True, array_like=True, gc=False):
    """A decision that was sent as an event and names this trace."""

    decision: Decision
    received: float


class TraceRecord(Struct, array_like=True, omit_defaults=True, gc=False):
    parents: dict[bytes, bytes] = field(default_factory=dict)
    spans: list[SpanFact] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    labels: list[ReceivedLabel] = field(default_factory=list)
    unjoined: list[UnjoinedLabel] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    forwarded: list[ReportedDecision] = field(default_factory=list)  # to the stage keyed by event id
    posted: Posted = field(default_factory=dict)  # from that stage, for what they say of the run


class TraceUpdate(Struct, array_like=True, gc=False):
    facts: list[TraceFacts] = field(default_factory=list)
    events: list[Decision] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    posted: Posted = field(default_factory=dict)

    @property
    def is_only_spans(self) -> bool:
        return not (self.labels or self.events or self.posted)

    def items(self, carrier: str) -> list[str]:
        spans = sum(len(facts.parents or facts.spans) for facts in self.facts)
        return [carrier] * spans + ["decisions"] * len(self.events) + ["labels"] * len(self.labels)


class ResponseRecord(Struct, array_like=True, omit_defaults=True, gc=False):
    span: tuple[str, str] | None = None  # the trace and span ids of its first decision
    labels: list[Label] = field(default_factory=list)
    unjoined: list[UnjoinedLabel] = field(default_factory=list)


class ResponseUpdate(Struct, array_like=True, gc=False):
    span: tuple[str, str] | None = None
    labels: list[Label] = field(default_factory=list)


class DecisionRecord(Struct, array_like=True, omit_defaults=True, gc=False):
    """All that is known under one event id, which may recur in several series."""

    reports: list[ReportedDecision] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    labels: list[ReceivedLabel] = field(default_factory=list)
    unjoined: list[UnjoinedLabel] = field(default_factory=list)


class DecisionUpdate(Struct, array_like=True, gc=False):
    events: list[Decision] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    # Each list replaces what that trace reported before.
    traces: dict[bytes, list[ReportedDecision]] = field(default_factory=dict)

    def items(self, carrier: str) -> list[str]:
        return ["decisions"] * (len(self.events) + len(self.traces)) + ["labels"] * len(self.labels)


class UnitRecord(Struct, array_like=True, omit_defaults=True, gc=False):
    """Shortlists in the order of the draw. What comes first in each counts."""

    # Release 0.1 drew among the decisions with gold, or else those with a score. Its units go on that way.
    gold: list[Outcome] = field(default_factory=list)
    judged: list[Outcome] = field(default_factory=list)
    probed: list[Outcome] = field(default_factory=list)
    epoch: float = 0.0
    runs: list[Outcome] = field(default_factory=list)  # the drawn pick and the first pick of each run
    targets: list[Label] = field(default_factory=list)  # alone, in the record of a query's target

    @property
    def members(self) -> list[Outcome]:
        return self.gold + self.judged + self.probed + self.runs


class UnitUpdate(Struct, array_like=True, gc=False):
    outcomes: dict[str, Outcome | None] = field(default_factory=dict)  # by event id; None withdraws it


class StageInputs(Struct, array_like=True, gc=False):
    """Input by the stage that takes it, and by its key there. Kafka splits it by the same keys."""

    traces: dict[bytes, TraceUpdate] = field(default_factory=dict)
    nameless: dict[bytes, list[Decision]] = field(default_factory=dict)  # by a digest of their content
    responses: dict[bytes, ResponseUpdate] = field(default_factory=dict)
    decisions: dict[bytes, DecisionUpdate] = field(default_factory=dict)
    units: dict[bytes, UnitUpdate] = field(default_factory=dict)
    queries: dict[bytes, UnitUpdate] = field(default_factory=dict)
    targets: dict[bytes, list[Label]] = field(default_factory=dict)

    def tags(self) -> Iterator[str | None]:
        """The tag of each decision, as far as that can be told before its stage has run."""
        for trace in self.traces.values():
            yield from (each.tag or UNTAGGED for each in trace.events)
            for span in (span for facts in trace.facts for span in facts.spans):
                yield (span.statement and span.statement.tag) or span.origin.tag or UNTAGGED
        for update in self.decisions.values():
            yield from (each.tag or UNTAGGED for each in update.events)
            yield from (each.pick.tag for reports in update.traces.values() for each in reports)

    def __bool__(self) -> bool:
        return any(astuple(self))

    def __iter__(self) -> Iterator[dict[bytes, Any]]:
        return iter(astuple(self))
