"""Watches an agent from inside its own process."""

import logging
import os
import threading
import time
import weakref
from collections import deque
from dataclasses import replace
from pathlib import Path

from opentelemetry import context
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor

from pickwatch.collector.content.folder import Recording
from pickwatch.collector.content.recorder import Recorder
from pickwatch.collector.conventions import Conventions
from pickwatch.collector.sdk.reader import Asked, Hook, SdkReader, batch_of
from pickwatch.collector.sdk.sinks import sink_for
from pickwatch.events.errors import UnavailableError
from pickwatch.events.log import DecisionLog
from pickwatch.monitor.batch import Destination
from pickwatch.monitor.kafka.settings import Kafka
from pickwatch.monitor.traces.facts import Reading

_INTERVAL_SECONDS = 0.2
_RETRY_SECONDS = 1.0
_SHUTDOWN_MILLIS = 10_000
_SPANS_PER_SEND = 2_048
_LOG_EVERY_SECONDS = 60.0
_logger = logging.getLogger("pickwatch")
_running: weakref.WeakSet["SelectionSpanProcessor"] = weakref.WeakSet()


class SelectionSpanProcessor(SpanProcessor):
    """Turns finished spans into decisions for a `DecisionLog`, a `Monitor`, a sidecar's URL or `Kafka`.

    The agent's thread only queues each span, and calls any hooks. Nothing is raised into it: `errors` counts
    what went wrong, and `dropped` the spans that were lost.

    Args:
        log: Where the decisions go.
        tag: The version under test, for spans that have no `pickwatch.tag`.
        target_fn: Gives the right pick for a span that records a selection, or None. The span is a dict, with
            its attributes under "attributes". It runs in the agent's thread, as the span ends.
        pool_size_fn: Likewise gives the number of candidates.
        conventions: Other attribute names, pool sizes and evaluations.
        max_queue: How many spans may wait to be read, and as many again to be sent.
        record: A folder in which to keep a sample of whole model calls, for `pickwatch shadow`.
    """

    def __init__(
        self,
        log: DecisionLog | Destination | Kafka | str,
        tag: str | None = None,
        target_fn: Hook | None = None,
        pool_size_fn: Hook | None = None,
        *,
        conventions: Conventions | None = None,
        max_queue: int = 65_536,
        record: Recording | str | Path | None = None,
    ) -> None:
        conventions = conventions or Conventions()
        self._conventions = conventions if tag is None else replace(conventions, tag=tag)
        self._reader = SdkReader(self._conventions)
        self._recording = Recording(record) if isinstance(record, str | Path) else record
        self._destination = log
        hooks = {"target": target_fn, "pool_size": pool_size_fn}
        self._hooks = {field: hook for field, hook in hooks.items() if hook}
        self._max_queue = max_queue
        self._is_shut_down = False
        self._start()
        _running.add(self)

    def _start(self) -> None:
        """Also run in a forked child, which has no thread, and must not send its parent's spans again."""
        self.errors = self.dropped = 0
        self._sink = sink_for(self._destination)
        self._recorder = Recorder(self._recording, self._conventions) if self._recording else None
        self._queue: deque[ReadableSpan | Asked] = deque()
        self._unsent: deque[Reading] = deque()
        self._flushes: deque[threading.Event] = deque()
        self._wake = threading.Event()
        self._retry_at = self._log_at = 0.0
        threading.Thread(target=self._run, name="pickwatch-processor", daemon=True).start()

    def on_end(self, span: ReadableSpan) -> None:
        if len(self._queue) >= self._max_queue:
            self.dropped += 1
        elif not self._hooks:
            self._queue.append(span)
        else:
            try:
                # Hooks may read the agent's state, which will have moved on by the time the thread wakes.
                self._queue.append(self._reader.ask(span, self._hooks))
            except Exception as error:
                self.dropped += 1
                self._report(error)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Wait until every span that has ended is stored, and say whether that happened in time."""
        if self._is_shut_down:
            return False
        done = threading.Event()
        self._flushes.append(done)
        self._wake.set()
        return done.wait(timeout_millis / 1000)

    def shutdown(self) -> None:
        if self._is_shut_down:
            return
        if not self.force_flush(_SHUTDOWN_MILLIS):
            self.dropped += len(self._queue) + sum(reading.items for reading in self._unsent.copy())
        self._is_shut_down, self._max_queue = True, 0
        _running.discard(self)
        self._wake.set()
        if self._recorder:
            self._recorder.close()
        if self.dropped:
            _logger.warning("the span processor dropped %d spans", self.dropped)

    def _run(self) -> None:
        # Or an instrumented HTTP client would make spans of our own requests, without end.
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        while not self._is_shut_down:
            self._wake.wait(_INTERVAL_SECONDS)
            self._wake.clear()
            flushes = len(self._flushes)
            self._read()
            if (flushes or time.monotonic() >= self._retry_at) and self._send(flush=flushes > 0):
                for _ in range(flushes):
                    self._flushes.popleft().set()
        self._sink.close()

    def _read(self) -> None:
        room = self._max_queue - sum(reading.items for reading in self._unsent)
        waiting = len(self._queue)
        for start in range(0, waiting, _SPANS_PER_SEND):
            items = [self._queue.popleft() for _ in range(min(_SPANS_PER_SEND, waiting - start))]
            if self._recorder:
                self._recorder.add(map(batch_of, items))
            if start >= room:
                self.dropped += len(items)
            else:
                self._unsent.extend(self._readings(items))

    def _readings(self, items: list[ReadableSpan | Asked]) -> list[Reading]:
        try:
            reading = self._reader.read(items)
        except Exception as error:
            self.dropped += len(items)
            self._report(error)
            return []
        for cause in reading.refusals:
            self._report(cause)
        reading.refusals = []
        return [reading]

    def _send(self, *, flush: bool) -> bool:
        try:
            while self._unsent:
                self._send_oldest()
            self._sink.settle(flush=flush)
        except Exception as error:
            self._report(error)
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            return False
        return True

    def _send_oldest(self) -> None:
        try:
            for cause in self._sink.send(self._unsent[0]):
                self._report(cause)
        except (UnavailableError, OSError):
            raise
        except Exception as error:
            self.dropped += self._unsent[0].items
            self._report(error)
        self._unsent.popleft()

    def _report(self, problem: Exception | str) -> None:
        self.errors += 1
        if (now := time.monotonic()) >= self._log_at:
            self._log_at = now + _LOG_EVERY_SECONDS
            _logger.warning("span processor: %s (errors so far: %d)", problem, self.errors)


def _restart_all() -> None:
    for processor in _running:
        processor._start()


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_restart_all)
