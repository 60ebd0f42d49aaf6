"""How decisions are named, and which of several correlated ones enters a verdict."""

import re
from hashlib import blake2b
from typing import Final

import msgspec
from msgspec.structs import replace

from pickwatch.events.model import Decision

QUERY_UNIT: Final = "query:"
TRACE_UNIT: Final = "trace:"
EVENT_UNIT: Final = "event:"
# No span has this id, so with a trace id it names the end of that trace's run.
END_OF_RUN: Final = "0" * 16
_SPAN_ID_LENGTH: Final = 49
_FROM_SPAN: Final = re.compile(r"([0-9a-f]{32}):([0-9a-f]{16})(?::\d+)?")
_encode: Final = msgspec.msgpack.Encoder(enc_hook=str).encode  # for the strings that numpy makes


def span_event_id(trace_id: str, span_id: str, choice: int = 0) -> str:
    """The id of a decision read from a span. `choice` tells apart several responses on one span."""
    return f"{trace_id}:{span_id}:{choice}" if choice else f"{trace_id}:{span_id}"


def span_of(event_id: str) -> tuple[str, str] | None:
    """The trace and span ids inside an id that `span_event_id` made."""
    found = _FROM_SPAN.fullmatch(event_id) if len(event_id) >= _SPAN_ID_LENGTH else None
    return (found[1], found[2]) if found else None


def with_failed_runs(decision: Decision) -> list[Decision]:
    """A decision, and apart from it the failed runs that its line carried."""
    runs = [
        Decision(
            None,
            selector=decision.selector,
            tag=decision.tag,
            event_id=span_event_id(run.trace_id, END_OF_RUN),
            ts=run.ts,
            conversation_id=run.conversation_id,
            query_id=run.query_id,
            unmatched=True,
            run_failed=True,
            pickless=True,
        )
        for run in decision.pickless_failures
    ]
    return [replace(decision, pickless_failures=()), *runs]


def content_digest(decision: Decision) -> bytes:
    """What names a decision that has no id, together with how many before it had the same content."""
    return blake2b(_encode(decision), digest_size=12).digest()


def numbered(decision: Decision, digest: bytes, occurrence: int) -> Decision:
    return replace(decision, event_id=f"{digest.hex()}-{occurrence}")


def unit_of(decision: Decision) -> str | None:
    """What the decision may be correlated through. None means that it stands alone."""
    if decision.pickless:  # apart, so that it never displaces a pick
        return f"pickless:{decision.query_id or decision.conversation_id or decision.trace_id}"
    if decision.query_id is not None:
        return QUERY_UNIT + decision.query_id
    if decision.conversation_id is not None:
        return f"conversation:{decision.conversation_id}"
    if decision.trace_id is not None:
        return TRACE_UNIT + decision.trace_id
    return None


def hash_rank(name: str) -> bytes:
    """A place in a fixed random order, which depends on neither arrival nor outcome."""
    return blake2b(name.encode(), digest_size=8).digest()
