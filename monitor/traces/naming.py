"""The names that follow from a fact: its own key, and the kind and selector of its decision."""

from typing import Final

from pickwatch.events.model import DEFAULT_SELECTOR, Kind
from pickwatch.monitor.traces.facts import Origin, Role, SpanFact

FactKey = tuple[bytes, str, int]
_KINDS: Final[dict[Role, Kind]] = {
    "model": "tool",
    "tool": "tool",
    "retrieval": "retrieval",
    "rerank": "rerank",
    "stated": "route",
}


def key_of(fact: SpanFact) -> FactKey:
    """Tells apart the facts of one trace. A fact that is sent again has the same key."""
    return fact.span_id, fact.carrier, fact.choice


def kind_of(fact: SpanFact) -> Kind | None:
    """The kind of decision that this span alone would describe."""
    if fact.statement is not None and fact.statement.kind is not None:
        return fact.statement.kind
    return "handoff" if fact.handoff else _KINDS.get(fact.role)


def selector_of(origin: Origin, kind: Kind) -> str:
    # One model chooses among tools and handoffs. Apart, a version that hands off wrongly would look clean.
    kind = "tool" if kind == "handoff" else kind
    return origin.selector or (f"{origin.service}/{kind}" if origin.service else DEFAULT_SELECTOR)
