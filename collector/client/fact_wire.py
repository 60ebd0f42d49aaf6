"""Facts as the span processor sends them to a sidecar. No prompt, argument or document leaves the agent."""

from collections import Counter
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Label
from pickwatch.monitor.traces.facts import Gap, Reading, TraceFacts

CONTENT_TYPE = "application/vnd.pickwatch.facts.v1+msgpack"
Count = Annotated[int, Meta(ge=0)]


class _Message(Struct, omit_defaults=True):
    traces: list[TraceFacts]
    labels: list[Label]
    items: Count
    gaps: dict[Gap, Count]


_decode = msgspec.msgpack.Decoder(_Message).decode


def encode_facts(reading: Reading) -> bytes:
    fields = {"traces": reading.traces, "labels": reading.labels, "items": reading.items}
    return msgspec.msgpack.encode({**fields, "gaps": dict(reading.gaps)})


def decode_facts(body: bytes) -> Reading:
    try:
        message = _decode(body)
    except (ValueError, RecursionError) as error:
        raise BadInputError(f"the body is not a message of facts: {error}") from None
    for trace in message.traces:
        if len(trace.trace_id) != 16 or any(len(span.span_id) != 8 for span in trace.spans):
            raise BadInputError("a trace id must have 16 bytes, and a span id 8")
    return Reading(message.traces, message.labels, message.items, gaps=Counter[str](message.gaps))
