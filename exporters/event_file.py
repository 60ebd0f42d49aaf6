"""Writes the sidecar's decisions to a JSONL file, from a thread of its own."""

import logging
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from pathlib import Path

from pickwatch.events.log import DecisionLog
from pickwatch.events.model import Decision
from pickwatch.monitor.batch import Batch
from pickwatch.monitor.traces.buffer import TraceBuffer, decisions_in

_INTERVAL_SECONDS = 0.5
_MAX_BATCHES = 10_000
_RECENT_IDS = 100_000  # an older repeat is written again, under the same id
_logger = logging.getLogger("pickwatch")


class EventFile:
    """A line cannot be revised, so a trace's decisions are written once it has fallen quiet."""

    def __init__(self, path: Path, retention: float, count: Callable[[str, str, int], None]) -> None:
        self._log = DecisionLog(path)
        self._count = count
        self._retention = retention
        self._recent: OrderedDict[object, None] = OrderedDict()
        self._buffer = TraceBuffer()
        self._batches: deque[Batch] = deque()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="pickwatch-events-out", daemon=True)
        self._thread.start()

    def offer(self, batch: Batch) -> None:
        if len(self._batches) < _MAX_BATCHES:
            self._batches.append(batch)
        else:
            self._count(
                "events_out",
                "dropped",
                len(batch.decisions) + len(decisions_in(filter(None, [batch.reading]))),
            )

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._closing.wait(_INTERVAL_SECONDS):
            self._write(self._take() + self._buffer.settled(time.monotonic()))
        self._write(self._take() + self._buffer.flush())

    def _take(self) -> list[Decision]:
        events: list[Decision] = []
        for _ in range(len(self._batches)):
            batch = self._batches.popleft()
            events += batch.decisions
            if batch.reading is not None:
                self._buffer.add(batch.reading, time.monotonic())
        return events

    def _write(self, decisions: list[Decision]) -> None:
        decisions = [decision for decision in decisions if self._is_news(decision)]
        if not decisions:
            return
        try:
            self._log.extend(decisions)
        except OSError as error:
            _logger.warning("cannot write %d decisions: %s", len(decisions), error)
            self._count("events_out", "dropped", len(decisions))
        else:
            self._count("events_out", "written", len(decisions))

    def _is_news(self, decision: Decision) -> bool:
        if decision.ts and decision.ts <= time.time() - self._retention:
            return False
        key = decision.selector, decision.tag, decision.event_id, decision.chosen, decision.target
        if decision.event_id is not None and key in self._recent:
            return False
        self._recent[key] = None
        if len(self._recent) > _RECENT_IDS:
            self._recent.popitem(last=False)
        return True
