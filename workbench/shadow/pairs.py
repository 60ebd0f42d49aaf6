"""A recorded call beside the candidate's request for it, and the two decisions that come of them."""

import json
from dataclasses import dataclass

from msgspec.structs import replace

from pickwatch.events.calls import Json, RecordedCall
from pickwatch.events.model import Decision
from pickwatch.events.tools import tool_digests
from pickwatch.workbench.replay.loading import digest
from pickwatch.workbench.shadow.changes import Changes
from pickwatch.workbench.shadow.replies import Reply

CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True)
class Pair:
    """With no `request`, the call could not be rebuilt. `tokens` is an estimate of the request's size."""

    call: RecordedCall
    request: Json | None
    key: str
    tokens: int
    changes: Changes

    @classmethod
    def of(cls, call: RecordedCall, changes: Changes, candidate: str) -> "Pair":
        request = changes.applied_to(call)
        text = json.dumps(request, sort_keys=True, separators=(",", ":"))
        key = digest([candidate, call.query_id, text])
        return cls(call, request, key, len(text) // CHARACTERS_PER_TOKEN, changes)

    def picks(self, reply: Reply) -> tuple[str, ...]:
        # A model may call a tool that is gone, if the conversation names it. That is no longer the same pick.
        gone = self.changes.removed_picks(self.call, may_be_skills=reply.has_skills)
        picks = tuple(f"{name} (not offered)" if name in gone else name for name in reply.picks)
        return picks[:1] if self.call.decision.kind == "retrieval" else picks  # as in a span

    def before(self, *, lists_tools: bool = False) -> Decision:
        return replace(self.call.decision, tool_digests=_digests(self.call.request) if lists_tools else None)

    def after(
        self, reply: Reply | None, tag: str, min_margin: float = 0.0, *, lists_tools: bool = False
    ) -> Decision:
        """With no pick to show, the line is `unmatched`, which the gate counts against ALLOW."""
        picks = self.picks(reply) if reply else ()
        return replace(
            self.call.decision,
            chosen=picks[0] if picks else None,
            also_chosen=picks[1:],
            pool_size=len((self.request or {}).get("tools", ())) or None,
            tool_digests=_digests(self.request) if lists_tools else None,
            tag=tag,
            event_id=f"shadow:{tag}:{self.call.query_id}",
            trace_id=None,
            deferred=reply is not None and reply.margin is not None and reply.margin < min_margin,
            unmatched=reply is None or reply.failure is not None,
        )


def _digests(request: Json | None) -> dict[str, str] | None:
    return tool_digests((request or {}).get("tools", ())) or None
