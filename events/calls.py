"""A recorded call, with its content. Only local commands hold one: it never reaches a sidecar's state."""

from typing import Any

from msgspec import Struct

from pickwatch.events.model import Decision

Json = dict[str, Any]


class RecordedCall(Struct, frozen=True):
    """`request` is a body for OpenAI's chat completions. `problem` says why it, or its tools, are missing."""

    query_id: str
    decision: Decision  # `unmatched` if the spans do not show what was picked
    request: Json | None = None
    problem: str | None = None
