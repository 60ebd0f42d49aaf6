"""The recorded picks that enter a verdict. A label or a score on any other would be wasted."""

import math
from collections.abc import Sequence

from pickwatch.events.identity import hash_rank, span_event_id
from pickwatch.events.model import Decision
from pickwatch.monitor.pipeline.outcome import Outcome
from pickwatch.monitor.times import tick_of
from pickwatch.monitor.verdicts.evidence.stretches import overlap
from pickwatch.workbench.logs import run
from pickwatch.workbench.review.items import Item, Pick


def counted_picks(decisions: Sequence[Decision], *, side_by_side: bool = False) -> list[Item]:
    """In a random order that never changes. With `side_by_side`, two tags are kept to when both ran."""
    outcomes: list[Outcome] = []
    done = run(decisions, "the recording", lambda each, is_probe: None if is_probe else outcomes.append(each))
    counters = sorted((each for series, each in done.counts if series[0]), key=lambda each: each.span)
    shared = overlap(counters[0], counters[1]) if side_by_side and len(counters) == 2 else None
    since, until = shared or (-math.inf, math.inf)
    picks = [
        each.pick for each in outcomes if each.pick.is_drawn and since < tick_of(each.pick.when) <= until
    ]
    # Not the hash that drew each within its run, or long runs would come first.
    picks.sort(key=lambda pick: hash_rank(f"review:{pick.event_id}"))
    # By its span, which leads to the recorded call even where the agent gave the decision an id.
    spans = {each.event_id: (each.trace_id or "", each.span_id or "") for each in decisions}
    return [
        Item((Pick(pick.tag, pick.names),), None, span_event_id(*span), span[0], pick.selector)
        for pick in picks
        if (span := spans[pick.event_id])
    ]
