"""A recorded call beside the candidate's request for it, and the two decisions that come of them."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from pickwatch.events.calls import Json, RecordedCall
from pickwatch.events.model import Decision
from pickwatch.monitor.verdicts.evidence.targets import LOST_PICKS, LOST_SHARE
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

    def after(self, reply: Reply | None, tag: str, min_margin: float = 0.0) -> Decision:
        """With no pick to show, the line is `unmatched`, which the gate counts against ALLOW."""
        picks = self.picks(reply) if reply else ()
        return replace(
            self.call.decision,
            chosen=picks[0] if picks else None,
            also_chosen=picks[1:],
            pool_size=len((self.request or {}).get("tools", ())) or None,
            tag=tag,
            event_id=f"shadow:{tag}:{self.call.query_id}",
            trace_id=None,
            deferred=reply is not None and reply.margin is not None and reply.margin < min_margin,
            unmatched=reply is None or reply.failure is not None,
        )


def calls_in_doubt(pairs: Sequence[Pair], done: int, replies: Mapping[str, Reply]) -> list[Pair]:
    """The calls past the first `done` that it takes to tell whether a rare tool has lost its picks.

    A few hundred pairs can bound ε and hold one or two calls of such a tool, too few for the gate to object.
    """
    tried, lost, untried = Counter[str](), Counter[str](), defaultdict[str, list[int]](list)
    for at, pair in enumerate(pairs):
        picks = pair.changes.renamed_picks(pair.call)
        if at >= done:
            for name in picks:
                untried[name].append(at)
        elif reply := replies.get(pair.key):
            tried.update(picks)
            lost.update(picks.difference(pair.picks(reply)))
    owed = set[int]()
    for name, places in untried.items():
        is_altered = tried[name] < LOST_PICKS and pairs[places[0]].changes.alters(name, pairs[places[0]].call)
        is_suspect = is_altered or lost[name] >= LOST_SHARE * tried[name] > 0
        if is_suspect and lost[name] < LOST_PICKS <= lost[name] + len(places):
            owed.update(places[: LOST_PICKS - lost[name]])
    return [pairs[at] for at in sorted(owed)]
