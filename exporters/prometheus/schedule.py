"""When to begin on the metrics, so that they are ready and still recent when the next scrape comes."""

import threading
from collections.abc import Hashable

_MOST_SCRAPERS = 16
_JITTER = 0.1  # seconds by which even a regular scrape may be late


class Schedule:
    """`cost` is how many seconds the metrics take to work out, and `max_age` how long they then last."""

    def __init__(self, max_age: float) -> None:
        self._max_age = max_age
        self._lock = threading.Lock()
        self._last: dict[Hashable, tuple[float, float]] = {}
        self._due: dict[Hashable, list[float]] = {}

    def scraped(self, scraper: Hashable, asked: float, answered: float) -> None:
        with self._lock:
            if before := self._last.pop(scraper, None):
                # Prometheus keeps a beat, and a script pauses after each answer.
                self._due[scraper] = [2 * asked - before[0], answered + asked - before[1]]
            self._last[scraper] = asked, answered
            if len(self._last) > _MOST_SCRAPERS:
                del self._last[oldest := next(iter(self._last))]
                self._due.pop(oldest, None)

    def next_start(self, last_start: float, cost: float) -> float | None:
        """It leaves as much room for a scrape that is early as for one that is late."""
        with self._lock:
            due = min((each for times in self._due.values() for each in times), default=None)
        if due is None or cost > 2 * self._max_age:  # then a wrong guess costs more than a right one saves
            return None
        room = max((self._max_age - cost) / 2, _JITTER)
        return max(due - self._max_age + room, last_start + room)

    def started(self, now: float) -> None:
        """That serves the scrapes that come while it lasts."""
        with self._lock:
            for times in self._due.values():
                times[:] = [each for each in times if each >= now + self._max_age]
