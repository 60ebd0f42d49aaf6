"""How decisions are named, and which of several correlated ones enters a verdict."""

import re
from hashlib import blake2b
from typing import Final

from pickwatch.events.model import Decision

QUERY_UNIT: Final = "query:"
_FROM_SPAN: Final = re.compile(r"([0-9a-f]{32}):([0-9a-f]{16})(?::\d+)?")


def span_event_id(trace_id: str, span_id: str, choice: int = 0) -> str:
    """The id of a decision read from a span. `choice` tells apart several responses on one span."""
    return f"{trace_id}:{span_id}:{choice}" if choice else f"{trace_id}:{span_id}"


def span_of(event_id: str) -> tuple[str, str] | None:
    """The trace and span ids inside an id that `span_event_id` made."""
    found = _FROM_SPAN.fullmatch(event_id)
    return (found[1], found[2]) if found else None


def unit_of(decision: Decision) -> str | None:
    """What the decision may be correlated through. None means that it stands alone."""
    if decision.query_id is not None:
        return QUERY_UNIT + decision.query_id
    if decision.conversation_id is not None:
        return f"conversation:{decision.conversation_id}"
    if decision.trace_id is not None:
        return f"trace:{decision.trace_id}"
    return None


def hash_rank(name: str) -> bytes:
    """A place in a fixed random order, which depends on neither arrival nor outcome."""
    return blake2b(name.encode(), digest_size=8).digest()
