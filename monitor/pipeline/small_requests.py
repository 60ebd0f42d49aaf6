"""Most of what a small request costs is paid once for each request, however few spans it has.

So its facts are only appended to a table. They pass through the stages together with those of the next
requests, after a second, or as soon as someone reads.
"""

import os
from collections.abc import Collection, Iterable
from typing import Final

from msgspec import Struct

from pickwatch.monitor.storage.sqlite import Store
from pickwatch.monitor.traces.facts import Reading, TraceFacts

_MOST_SPANS: Final = 1_024  # that wait at one time
_SMALL_SPANS, _SMALL_BYTES = 128, 64 * 2**10
_LONGEST_WAIT: Final = 1.0


class Request(Struct, array_like=True, gc=False):
    received: float
    traces: list[TraceFacts]
    items: int
    gaps: dict[str, int]


class SmallRequests:
    """The table is the truth. What is in memory only decides when to empty it."""

    def __init__(self, store: Store) -> None:
        self._table = store.table("small_requests", Request)
        self._since = self._table.oldest()
        self.spans = 0 if self._since is None else _MOST_SPANS

    def __bool__(self) -> bool:
        return self._since is not None

    def are_due(self, now: float) -> bool:
        since = self._since
        return since is not None and (self.spans >= _MOST_SPANS or abs(now - since) > _LONGEST_WAIT)

    def add(self, reading: Reading, now: float, room: float) -> bool:
        """Returns whether it was small enough, and kept the waiting spans within `room`."""
        if reading.items > _SMALL_SPANS:
            return False
        # A span may show several responses, and so have several facts.
        spans = max(reading.items, sum([len(trace.spans) for trace in reading.traces]))
        request = Request(now, reading.traces, reading.items, dict(reading.gaps))
        if self.spans + spans >= room or self._table.save({os.urandom(8): request}, now, limit=_SMALL_BYTES):
            return False
        self.spans, self._since = self.spans + spans, now if self._since is None else self._since
        return True

    def waiting(self) -> dict[bytes, Request]:
        return self._table.scan()

    def remove(self, keys: Collection[bytes]) -> None:
        self._table.remove(keys)

    def mark_empty(self) -> None:
        """Once their removal is committed."""
        self.spans, self._since = 0, None


def together(requests: Iterable[Request]) -> Reading:
    reading = Reading()
    for request in requests:
        reading.traces += request.traces
        reading.items += request.items
        reading.gaps.update(request.gaps)
    return reading
