"""What each stage keeps under a key, and the news that it takes for that key.

They are stored and sent as msgpack arrays, so a new field goes last and has a default.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field
from msgspec.structs import astuple

from pickwatch.events.model import Decision, Label
from pickwatch.monitor.pipeline.outcome import Claim, Filed, Outcome, Stray
from pickwatch.monitor.traces.facts import SpanFact, TraceFacts


class Event(Struct, frozen=True, array_like=True, gc=False):
    """A decision that was sent as an event and names this trace."""

    decision: Decision
    received: float


class TraceRecord(Struct, array_like=True, omit_defaults=True, gc=False):
    parents: dict[bytes, bytes] = field(default_factory=dict)
    spans: list[SpanFact] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    labels: list[Filed] = field(default_factory=list)
    strays: list[Stray] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    forwarded: list[Claim] = field(default_factory=list)  # to the stage keyed by event id


class TraceNews(Struct, array_like=True, gc=False):
    facts: list[TraceFacts] = field(default_factory=list)
    events: list[Decision] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)

    def items(self, carrier: str) -> list[str]:
        spans = sum(len(facts.parents or facts.spans) for facts in self.facts)
        return [carrier] * spans + ["decisions"] * len(self.events) + ["labels"] * len(self.labels)


class ResponseRecord(Struct, array_like=True, omit_defaults=True, gc=False):
    span: tuple[str, str] | None = None  # the trace and span ids of its first decision
    labels: list[Label] = field(default_factory=list)
    strays: list[Stray] = field(default_factory=list)


class ResponseNews(Struct, array_like=True, gc=False):
    span: tuple[str, str] | None = None
    labels: list[Label] = field(default_factory=list)


class DecisionRecord(Struct, array_like=True, omit_defaults=True, gc=False):
    """All that is known under one event id, which may recur in several series."""

    claims: list[Claim] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    labels: list[Filed] = field(default_factory=list)
    strays: list[Stray] = field(default_factory=list)


class DecisionNews(Struct, array_like=True, gc=False):
    events: list[Decision] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    traces: dict[bytes, list[Claim]] = field(default_factory=dict)  # each replaces what that trace claimed

    def items(self, carrier: str) -> list[str]:
        return ["decisions"] * (len(self.events) + len(self.traces)) + ["labels"] * len(self.labels)


class UnitRecord(Struct, array_like=True, omit_defaults=True, gc=False):
    """Shortlists in the order of the draw. The first of each is the one that counts."""

    gold: list[Outcome] = field(default_factory=list)
    judged: list[Outcome] = field(default_factory=list)  # with a judge's score and no gold
    probed: list[Outcome] = field(default_factory=list)
    epoch: float = 0.0


class UnitNews(Struct, array_like=True, gc=False):
    outcomes: dict[str, Outcome | None] = field(default_factory=dict)  # by event id; None withdraws it


class Inboxes(Struct, array_like=True, gc=False):
    """News by the stage that takes it, and by its key there. Kafka splits it by the same keys."""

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
