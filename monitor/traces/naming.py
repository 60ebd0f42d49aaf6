"""The names that follow from a fact: its own key, and the kind and selector of its decision."""

import re
from typing import Final

from pickwatch.events.model import DEFAULT_SELECTOR, Kind
from pickwatch.monitor.traces.facts import Origin, Role, SpanFact

HANDOFF_PREFIX: Final = "transfer_to_"
FactKey = bytes
_KINDS: Final[dict[Role, Kind]] = {
    "model": "tool",
    "tool": "tool",
    "retrieval": "retrieval",
    "rerank": "rerank",
    "stated": "route",
}


def key_of(fact: SpanFact) -> FactKey:
    """Tells apart the facts of one trace. A fact that is sent again has the same key."""
    span_id, carrier, choice = fact.span_id, fact.carrier, fact.choice
    return span_id + f"{carrier}:{choice:04}".encode() if carrier or choice else span_id


def kind_of(fact: SpanFact) -> Kind | None:
    """The kind of decision that this span alone would describe."""
    if fact.statement is not None and fact.statement.kind is not None:
        return fact.statement.kind
    return "handoff" if fact.handoff else _KINDS.get(fact.role)


def handoff_tool(agent: str) -> str:
    """The OpenAI Agents SDK names the tool after the agent in this way, unless told otherwise."""
    return HANDOFF_PREFIX + re.sub(r"\W", "_", agent).lower()


def is_prefixed(called: str, tool: str) -> bool:
    """An MCP client may put the server's name before the tool's."""
    return len(called) > len(tool) and called.endswith(tool) and called[-len(tool) - 1] in "_-./:"


def selector_of(origin: Origin, kind: Kind) -> str:
    # One model chooses among tools and handoffs. Apart, a version that hands off wrongly would look clean.
    kind = "tool" if kind == "handoff" else kind
    return origin.selector or (f"{origin.service}/{kind}" if origin.service else DEFAULT_SELECTOR)
