"""The one way from the receivers into the monitor: a bounded queue, whose requests share their commits."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

from pickwatch.events.errors import BadInputError, PickwatchError, UnavailableError
from pickwatch.monitor.batch import Batch, Destination, Receipt
from pickwatch.monitor.transport.compression import MAX_BODY_BYTES

Decode = Callable[[], Batch]
# About a second of work. A longer queue would only turn overload into time-outs.
MAX_QUEUED_BYTES = 4 * MAX_BODY_BYTES
_REQUEST_OVERHEAD = 32 * 2**10  # so that a flood of tiny requests is bounded too
# Requests that wait while one is stored share the next sync to disk.
_GROUP_ITEMS = 8_192
# A hand-over to a thread costs a small request a fifth more. So while little is queued and groups are
# stored this fast, the event loop stores them itself. A slow disk or Kafka is waited for on the thread.
_QUICK_SECONDS = 0.02
_LITTLE_BYTES = 2 * 2**20
_logger = logging.getLogger("pickwatch")


class _Request(NamedTuple):
    decode: Decode
    size: int
    answer: "asyncio.Future[Receipt]"


_Results = list[tuple[_Request, Receipt | PickwatchError]]


class Intake:
    """It is called on the receivers' event loop."""

    def __init__(self, destination: Destination, on_stored: Callable[[Batch], None] | None = None) -> None:
        self._on_stored = on_stored or (lambda _: None)
        self._destination = destination
        self._queue = deque[_Request]()
        self._queued_bytes = 0
        self._is_open, self._was_quick = True, False
        self._draining: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, "pickwatch-intake")

    async def store(self, decode: Decode, size: int) -> Receipt:
        """Returns once the batch is stored, and raises a `PickwatchError` if it is not."""
        loop = asyncio.get_running_loop()
        self._queue.append(request := _Request(decode, self._reserve(size), loop.create_future()))
        self._draining = self._draining or loop.create_task(self._drain())
        return await request.answer

    @contextmanager
    def reserving(self, size: int) -> Iterator[None]:
        """For a request that waits elsewhere before it is stored."""
        size = self._reserve(size)
        try:
            yield
        finally:
            self._queued_bytes -= size

    def count_request(self, outcome: str) -> None:
        self._destination.count("requests", outcome)

    async def close(self) -> None:
        """Store what is queued, and refuse the rest."""
        self._is_open = False
        if self._draining:
            await self._draining
        self._thread.shutdown()

    def _reserve(self, size: int) -> int:
        size += _REQUEST_OVERHEAD
        if not self._is_open:
            raise UnavailableError("pickwatch is shutting down")
        if self._queued_bytes + size > MAX_QUEUED_BYTES:
            raise UnavailableError("pickwatch is overloaded")
        self._queued_bytes += size
        return size

    async def _drain(self) -> None:
        while self._queue:
            began = time.monotonic()
            if self._was_quick and self._queued_bytes <= _LITTLE_BYTES:
                results = self._store_group()
            else:
                results = await asyncio.wrap_future(self._thread.submit(self._store_group))
            self._was_quick = time.monotonic() - began < _QUICK_SECONDS
            for request, result in results:
                self._queued_bytes -= request.size
                if request.answer.cancelled():  # a client that hangs up does not stop the work
                    continue
                if isinstance(result, Receipt):
                    request.answer.set_result(result)
                else:
                    request.answer.set_exception(result)
        self._draining = None

    def _store_group(self) -> _Results:
        group: list[tuple[_Request, Batch]] = []
        results: _Results = []
        items = 0
        while self._queue and items < _GROUP_ITEMS:
            request = self._queue.popleft()
            try:
                group.append((request, batch := request.decode()))
                items += batch.size
            except Exception as error:
                results.append((request, _reported(error)))
        return results + self._ingest(group) if group else results

    def _ingest(self, group: list[tuple[_Request, Batch]]) -> _Results:
        try:
            receipts = self._destination.ingest([batch for _, batch in group])
        except Exception as error:
            if len(group) == 1 or isinstance(error, UnavailableError):
                return [(request, _reported(error)) for request, _ in group]
            # One request must not fail its neighbours.
            return [result for member in group for result in self._ingest([member])]
        for _, batch in group:
            self._on_stored(batch)
        return [(request, receipt) for (request, _), receipt in zip(group, receipts, strict=True)]


def _reported(error: Exception) -> PickwatchError:
    if not isinstance(error, PickwatchError):
        _logger.error("a request failed", exc_info=error)
        return PickwatchError(f"internal error: {type(error).__name__}")
    if not isinstance(error, BadInputError):
        _logger.warning("%s", error)
    return error
