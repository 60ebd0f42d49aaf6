"""A trace is derived again whole whenever a span joins it, so the spans of a long one are taken in bulk.

They wait on disk until they are a quarter of the trace, or until someone reads. That keeps the cost of a
span the same however long its trace runs, and no reader can tell.
"""

import math
import os
from typing import Final

from msgspec import Struct

from pickwatch.monitor.pipeline.context import Context
from pickwatch.monitor.pipeline.records import StageInputs, TraceUpdate
from pickwatch.monitor.pipeline.routing import trace_update
from pickwatch.monitor.storage.sqlite import Store
from pickwatch.monitor.traces.facts import TraceFacts

LONG: Final = 64  # spans
_WAITING_SHARE: Final = 4
_MOST_KNOWN: Final = 10_000
_TRACE_ID_BYTES: Final = 16


class _Length(Struct):
    links: int  # spans of any kind, in its record
    facts: int
    saved: float
    waiting_links: int = 0
    waiting_facts: int = 0

    @property
    def all_facts(self) -> int:
        return self.facts + self.waiting_facts


class LongTraces:
    """The table is the truth. What is in memory only decides when to take spans out of it."""

    def __init__(self, store: Store) -> None:
        self._waiting = store.table("waiting_spans", list[TraceFacts])
        self._lengths: dict[bytes, _Length] = {}
        self.has_waiting = self._waiting.oldest() is not None

    def __contains__(self, trace_id: bytes) -> bool:
        return trace_id in self._lengths

    def note(self, trace_id: bytes, links: int, facts: int, now: float) -> None:
        """Say how long a trace is, now that it has been derived."""
        if len(self._lengths) >= _MOST_KNOWN:
            self._lengths.clear()
        self._lengths[trace_id] = _Length(links, facts, now)

    def forget(self, through: float = math.inf) -> None:
        """After a rollback or an expiry, a trace saved by some time may be shorter than was noted."""
        self._lengths = {key: each for key, each in self._lengths.items() if each.saved > through}

    def hold_back(self, inputs: StageInputs, context: Context) -> None:
        """Take out of the input what can wait, and refuse what would not fit."""
        for trace_id in self._lengths.keys() & inputs.traces.keys():
            update, length = inputs.traces[trace_id], self._lengths[trace_id]
            links = sum(len(each.parents) for each in update.facts)
            facts = sum(len(each.spans) for each in update.facts)
            if length.facts >= context.limit and update.is_only_spans:
                del inputs.traces[trace_id]
                for _ in range(facts):
                    context.has_room(context.receipt.carrier, length.facts)
            elif _can_wait(update, length, links + facts) and facts < context.limit - length.all_facts:
                self.has_waiting = True
                self._waiting.save({trace_id + os.urandom(8): inputs.traces.pop(trace_id).facts}, context.now)
                length.waiting_links += links
                length.waiting_facts += facts
            elif length.waiting_links or length.waiting_facts:
                self.release(inputs, trace_id)

    def release(self, inputs: StageInputs, trace_id: bytes = b"") -> None:
        """Put the waiting spans of one trace, or of all, into the input."""
        for rest, facts in self._waiting.scan(trace_id).items():
            trace_update(inputs, (trace_id + rest)[:_TRACE_ID_BYTES]).facts += facts
        self._waiting.delete(trace_id)


def _can_wait(update: TraceUpdate, length: _Length, more: int) -> bool:
    waiting = length.waiting_links + length.waiting_facts + more
    return update.is_only_spans and waiting * _WAITING_SHARE < length.links + length.facts
