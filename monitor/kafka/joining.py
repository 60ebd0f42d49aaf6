"""Joins messages of spans, since a request leaves few traces in each partition and a step has a fixed cost.

They then share the first one's time of receipt, so only messages that cannot tell the difference are joined.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from pickwatch.monitor.kafka.messages import Work
from pickwatch.monitor.pipeline.outcome import Series
from pickwatch.monitor.times import tick_of

# Enough to share the fixed cost. Many more would no longer fit the processor's cache.
ENOUGH_TRACES = 48


class Arrival(NamedTuple):
    at: int  # its place in the round
    received: float
    work: Work


def joined(arrivals: Iterable[Arrival], epochs: Mapping[Series, float]) -> Iterator[Arrival]:
    """In their order. `epochs` may grow with each arrival that is taken."""
    first: Arrival | None = None
    for arrival in arrivals:
        if first is not None and _can_join(arrival, first):
            traces = first.work.inputs.traces
            for trace_id, update in arrival.work.inputs.traces.items():
                if (known := traces.setdefault(trace_id, update)) is not update:
                    known.facts += update.facts
            continue
        if first is not None:
            yield first
        # A reset tells what came before it from what came after by the time of receipt.
        is_open = _is_only_spans(arrival.work) and arrival.received > max(epochs.values(), default=0.0)
        first = arrival if is_open else None
        if not is_open:
            yield arrival
    if first is not None:
        yield first


def _can_join(arrival: Arrival, first: Arrival) -> bool:
    received = first.received
    if len(first.work.inputs.traces) >= ENOUGH_TRACES:
        return False
    if tick_of(arrival.received) != tick_of(received) or not _is_only_spans(arrival.work):
        return False
    # A date that is absent, or later than the time of receipt, is replaced by it.
    for update in arrival.work.inputs.traces.values():
        for facts in update.facts:
            for span in facts.spans:
                if not 0 < span.start < received or (span.statement and span.statement.ts is not None):
                    return False
    return True


def _is_only_spans(work: Work) -> bool:
    """Labels and events are put in order by their time of receipt."""
    traces, *others = work.inputs
    return not (work.resets or any(others)) and all(update.is_only_spans for update in traces.values())
