"""Passes OTLP requests on to a backend, which may be slow or dead without the sidecar noticing."""

import logging
import math
import random
import re
import threading
import time
from collections.abc import Callable, Mapping
from queue import SimpleQueue

from pickwatch.events.errors import BadInputError
from pickwatch.exporters.forwarding.senders import Answer, Delivery, Request, sender_for
from pickwatch.monitor.transport.otlp import Signal

MAX_QUEUED_BYTES = 256 * 2**20  # four requests of the largest size that OTLP recommends
DRAIN_SECONDS = 5.0
GIVE_UP_SECONDS = 300.0  # as the OpenTelemetry Collector does
FIRST_BACKOFF_SECONDS = 0.25
_MAX_BACKOFF_SECONDS = 4.0  # below DRAIN_SECONDS, so that each waiting request has a last try
_REQUEST_OVERHEAD = 2**10  # so that a flood of tiny requests is bounded too
_CONCURRENCY = 64  # a backend that takes 200 ms still gets 320 requests a second
_WARNING_SECONDS = 60.0
_HEADER_NAME, _HEADER_VALUE = re.compile(r"[\w.-]+", re.ASCII), re.compile(r"[ -~]*")
_logger = logging.getLogger("pickwatch")


class Forwarder:
    """Each request that is offered is counted once: as sent, partial, rejected or dropped."""

    def __init__(
        self, endpoint: str, headers: Mapping[str, str], count: Callable[[str, str, int], None]
    ) -> None:
        if not all(_HEADER_NAME.fullmatch(k) and _HEADER_VALUE.fullmatch(v) for k, v in headers.items()):
            raise BadInputError("a header to forward needs a name without spaces, and a value in plain ASCII")
        self._sender = sender_for(endpoint, {k.lower(): v.strip() for k, v in headers.items()}, _CONCURRENCY)
        self._count = count
        self._queue: SimpleQueue[Request | None] = SimpleQueue()
        self._changed = threading.Condition()
        self._unsettled: set[Request] = set()  # queued or under way
        self._queued_bytes = 0
        self._is_open = True
        self._abandoned = threading.Event()
        self._warned: dict[Delivery | None, float] = {}
        for _ in range(_CONCURRENCY):
            threading.Thread(target=self._work, name="pickwatch-forwarder", daemon=True).start()

    def offer(self, signal: Signal, body: bytes, content_type: str, encoding: str) -> None:
        """Queue a request, or drop it if there is no room. This never blocks."""
        request = Request(signal, body, content_type, encoding)
        with self._changed:
            if self._is_open and self._queued_bytes + _cost(request) <= MAX_QUEUED_BYTES:
                self._queued_bytes += _cost(request)
                self._unsettled.add(request)
                self._queue.put(request)
            else:
                self._report(Answer("dropped", "the queue is full" if self._is_open else "shutting down"))

    def close(self) -> None:
        """Go on sending for a few seconds, then count what is left as dropped."""
        with self._changed:
            self._is_open = False
            self._changed.wait_for(lambda: not self._unsettled, DRAIN_SECONDS)
            self._abandoned.set()
            for request in list(self._unsettled):
                self._settle(request, Answer("dropped", "shutting down"))
        for _ in range(_CONCURRENCY):
            self._queue.put(None)
        self._sender.close()

    def _work(self) -> None:
        while (request := self._queue.get()) is not None and not self._abandoned.is_set():
            try:
                answer = self._deliver(request)
            except Exception as error:  # only its type, since its text could quote a header
                answer = Answer("dropped", f"internal error: {type(error).__name__}")
            self._settle(request, answer)
            del request  # or each idle thread would hold on to a body

    def _deliver(self, request: Request) -> Answer:
        deadline, backoff = time.monotonic() + GIVE_UP_SECONDS, FIRST_BACKOFF_SECONDS
        while (answer := self._sender.send(request)).outcome is None:
            self._warn(answer)
            pause = max(answer.retry_after, backoff * random.uniform(0.5, 1))
            if time.monotonic() + pause > deadline or self._abandoned.wait(pause):
                return Answer("dropped", answer.cause)
            backoff = min(2 * backoff, _MAX_BACKOFF_SECONDS)
        return answer

    def _settle(self, request: Request, answer: Answer) -> None:
        with self._changed:
            if request in self._unsettled:  # `close` may have given up on it
                self._unsettled.remove(request)
                self._queued_bytes -= _cost(request)
                self._changed.notify_all()
                self._report(answer)

    def _report(self, answer: Answer) -> None:
        assert answer.outcome is not None
        self._count("forwarded", answer.outcome, 1)
        if answer.outcome != "sent":
            self._warn(answer)

    def _warn(self, answer: Answer) -> None:
        now = time.monotonic()
        with self._changed:
            if now - self._warned.get(answer.outcome, -math.inf) < _WARNING_SECONDS:
                return
            self._warned[answer.outcome] = now
        _logger.warning("forwarding: %s (%s)", answer.outcome or "will retry", answer.cause)


def _cost(request: Request) -> int:
    return len(request.body) + _REQUEST_OVERHEAD
