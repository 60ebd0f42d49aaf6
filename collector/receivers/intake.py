"""The one way from the receivers into the monitor: a bounded queue and a thread that commits in groups."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from queue import SimpleQueue

from pickwatch.events.errors import BadInputError, PickwatchError, UnavailableError
from pickwatch.monitor.batch import Batch, Destination, Receipt
from pickwatch.monitor.transport.compression import MAX_BODY_BYTES

# About a second of work. A longer queue would only turn overload into time-outs.
MAX_QUEUED_BYTES = 4 * MAX_BODY_BYTES
_REQUEST_OVERHEAD = 32 * 2**10  # so that a flood of tiny requests is bounded too
# Requests that wait while one is stored share the next sync to disk.
_GROUP_ITEMS = 8_192
_logger = logging.getLogger("pickwatch")


@dataclass
class _Request:
    decode: Callable[[], Batch]
    size: int
    answer: Future[Receipt] = field(default_factory=Future)


class Intake:
    def __init__(self, destination: Destination, on_stored: Callable[[Batch], None] | None = None) -> None:
        self._on_stored = on_stored or (lambda _: None)
        self._destination = destination
        self._queue: SimpleQueue[_Request | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._queued_bytes = 0
        self._is_open = True
        self._thread = threading.Thread(target=self._run, name="pickwatch-intake", daemon=True)
        self._thread.start()

    def submit(self, decode: Callable[[], Batch], size: int) -> Future[Receipt]:
        """The future resolves once the batch is stored. It fails with a `PickwatchError` if it is not."""
        request = _Request(decode, size + _REQUEST_OVERHEAD)
        request.answer.set_running_or_notify_cancel()  # a client that hangs up does not stop the work
        with self._lock:
            if self._is_open and self._queued_bytes + request.size <= MAX_QUEUED_BYTES:
                self._queued_bytes += request.size
                self._queue.put(request)
                return request.answer
        cause = "pickwatch is overloaded" if self._is_open else "pickwatch is shutting down"
        request.answer.set_exception(UnavailableError(cause))
        return request.answer

    def count_request(self, outcome: str) -> None:
        self._destination.count("requests", outcome)

    def close(self) -> None:
        """Store what is queued, and refuse the rest."""
        with self._lock:
            self._is_open = False
            self._queue.put(None)
        self._thread.join()

    def _run(self) -> None:
        group: list[tuple[_Request, Batch]] = []
        items = 0
        while (request := self._queue.get()) is not None:
            try:
                batch = request.decode()
                group.append((request, batch))
                items += batch.size
            except Exception as error:
                self._answer(request, error)
            if self._queue.empty() or items >= _GROUP_ITEMS:
                self._store(group)
                group, items = [], 0
        self._store(group)

    def _store(self, group: list[tuple[_Request, Batch]]) -> None:
        try:
            receipts = self._destination.ingest([batch for _, batch in group]) if group else []
        except Exception as error:
            for member in group:
                if len(group) == 1 or isinstance(error, UnavailableError):
                    self._answer(member[0], error)
                else:  # one request must not fail its neighbours
                    self._store([member])
        else:
            for (request, batch), receipt in zip(group, receipts, strict=True):
                self._on_stored(batch)
                self._answer(request, receipt)

    def _answer(self, request: _Request, result: Receipt | Exception) -> None:
        with self._lock:
            self._queued_bytes -= request.size
        if isinstance(result, Receipt):
            request.answer.set_result(result)
            return
        if not isinstance(result, PickwatchError):
            _logger.error("a request failed", exc_info=result)
            result = PickwatchError(f"internal error: {type(result).__name__}")
        elif not isinstance(result, BadInputError):
            _logger.warning("%s", result)
        request.answer.set_exception(result)
