"""A recorded call beside the candidate's request for it, and the two decisions that come of them."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from pickwatch.events.calls import Json, RecordedCall
from pickwatch.events.model import Decision
from pickwatch.workbench.replay.loading import digest
from pickwatch.workbench.shadow.changes import Changes
from pickwatch.workbench.shadow.replies import Reply

_CHARACTERS_PER_TOKEN = 4
# The gate asks about a tool once it has lost this share of its picks, and this many.
_LOST_SHARE, _LOST_PICKS = 1 / 3, 6


@dataclass(frozen=True)
class Pair:
    """With no `request`, the call could not be rebuilt. `tokens` is an estimate of the request's size."""

    call: RecordedCall
    request: Json | None
    key: str
    tokens: int
    altered: set[str]

    @classmethod
    def of(cls, call: RecordedCall, changes: Changes, candidate: str) -> "Pair":
        request = changes.applied_to(call)
        text = json.dumps(request, sort_keys=True, separators=(",", ":"))
        key = digest([candidate, call.query_id, text])
        return cls(call, request, key, len(text) // _CHARACTERS_PER_TOKEN, changes.altered_picks(call))

    def after(self, reply: Reply | None, tag: str) -> Decision:
        """With no pick to show, the line is `unmatched`, which the gate counts against ALLOW."""
        picks = reply.picks if reply else ()
        if self.call.decision.kind == "retrieval":  # as in a span, the top document is the pick
            picks = picks[:1]
        return replace(
            self.call.decision,
            chosen=picks[0] if picks else None,
            also_chosen=picks[1:],
            pool_size=len((self.request or {}).get("tools", ())) or None,
            tag=tag,
            event_id=f"shadow:{tag}:{self.call.query_id}",
            trace_id=None,
            unmatched=reply is None or reply.failure is not None,
        )


def tools_in_doubt(pairs: Sequence[Pair], done: int, replies: Mapping[str, Reply]) -> list[str]:
    """The tools that may have lost their picks, and whose calls are mostly beyond the first `done` pairs.

    A few hundred pairs can bound ε and hold one or two calls of a rare tool, too few for the gate to object.
    """
    tried, lost, untried, altered = Counter[str](), Counter[str](), Counter[str](), set[str]()
    for at, pair in enumerate(pairs):
        picks = set(pair.call.decision.picks)
        altered |= pair.altered
        if at >= done:
            untried.update(picks)
        elif reply := replies.get(pair.key):
            tried.update(picks)
            lost.update(picks.difference(reply.picks))
    return sorted(
        name
        for name in untried
        if lost[name] < _LOST_PICKS <= lost[name] + untried[name]
        and (lost[name] >= _LOST_SHARE * tried[name] > 0 or (name in altered and tried[name] < _LOST_PICKS))
    )
