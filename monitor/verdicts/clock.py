"""A time that notes how long the answers that were read from it will hold."""

import math

from pickwatch.monitor.counts.buckets import Timeline

# Against rounding. To look again too soon costs only time.
_MARGIN_SECONDS = 0.01


class Clock:
    __slots__ = ("_until", "now")

    def __init__(self, now: float) -> None:
        self.now = now
        self._until = math.inf

    def holds_at(self, now: float) -> bool:
        return self.now <= now < self._until

    def wake_at(self, moment: float) -> None:
        """An answer may be different from this moment on, unless the moment has passed."""
        if moment > self.now - _MARGIN_SECONDS:
            self._until = min(self._until, moment - _MARGIN_SECONDS)

    def age_of(self, ts: float, *, limit: float) -> float:
        """For comparing with the limit, and for nothing else."""
        self.wake_at(ts + limit)
        return self.now - ts

    def edge_in(self, timeline: Timeline, *, ahead: float = 0.0) -> float:
        """The time up to which to read a timeline."""
        self.wake_at((timeline.next(self.now + ahead) or math.inf) - ahead)
        return self.now + ahead
