"""Facts as the span processor sends them to a sidecar. No prompt, argument or document leaves the agent."""

from collections import Counter
from itertools import accumulate
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from pickwatch.events.errors import BadInputError, TooLargeError
from pickwatch.events.model import Label
from pickwatch.monitor.traces.facts import Gap, Reading, TraceFacts
from pickwatch.monitor.transport.counting import MAX_RECORDS, TOO_MANY_RECORDS

CONTENT_TYPE = "application/vnd.pickwatch.facts.v1+msgpack"
Count = Annotated[int, Meta(ge=0)]
_FEW = Meta(max_length=MAX_RECORDS)


class _Message(Struct, omit_defaults=True):
    traces: list[TraceFacts]
    labels: list[Label]
    items: Count
    gaps: dict[Gap, Count]


class _Outline(Struct):
    traces: Annotated[list[Raw], _FEW]
    labels: Annotated[list[Raw], _FEW]


class _TraceOutline(Struct, array_like=True):
    trace_id: Raw
    parents: Annotated[dict[bytes, Raw], _FEW]
    spans: Annotated[list[Raw], _FEW]


_decode = msgspec.msgpack.Decoder(_Message).decode
_decode_trace_outline = msgspec.msgpack.Decoder(_TraceOutline).decode


def encode_facts(reading: Reading) -> bytes:
    fields = {"traces": reading.traces, "labels": reading.labels, "items": reading.items}
    return msgspec.msgpack.encode({**fields, "gaps": dict(reading.gaps)})


def decode_facts(body: bytes) -> Reading:
    try:
        message = _decode(body) if _is_within_limit(body) else None
    except (ValueError, RecursionError) as error:
        raise BadInputError(f"the body is not a message of facts: {error}") from None
    if message is None:
        raise TooLargeError(TOO_MANY_RECORDS)
    for trace in message.traces:
        if len(trace.trace_id) != 16 or any(len(span.span_id) != 8 for span in trace.spans):
            raise BadInputError("a trace id must have 16 bytes, and a span id 8")
    return Reading(message.traces, message.labels, message.items, gaps=Counter[str](message.gaps))


def _is_within_limit(body: bytes) -> bool:
    """Counts the spans and labels without decoding them. No span takes fewer than five bytes."""
    if len(body) <= 5 * MAX_RECORDS:
        return True
    try:
        outline = msgspec.msgpack.decode(body, type=_Outline)
        sizes = (max(len(each.parents), len(each.spans)) for each in map(_decode_trace_outline, outline.traces))
        return all(total <= MAX_RECORDS for total in accumulate(sizes, initial=len(outline.labels)))
    except msgspec.ValidationError as error:
        if f"length <= {MAX_RECORDS}" in str(error):
            return False
        raise
