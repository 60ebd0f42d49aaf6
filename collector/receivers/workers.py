"""Processes that read OTLP requests and give back their facts, so that one node can use several cores.

The main process keeps the sockets and the state. So one client on one connection can keep every worker busy.
"""

import asyncio
import multiprocessing
import os
import signal
import threading
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from pickwatch.collector.client.fact_wire import decode_facts, encode_facts
from pickwatch.collector.conventions import Conventions
from pickwatch.collector.otlp.reader import SpanReader
from pickwatch.collector.receivers.payloads import OtlpRequest
from pickwatch.events.errors import UnavailableError
from pickwatch.monitor.traces.facts import Reading
from pickwatch.monitor.transport.tuning import tune_memory

# A body that fits goes through shared memory, since a pipe would cost the main process a fifth of its time.
_SLOT_BYTES = 4 * 2**20
# A worker's own.
_reader: SpanReader
_shared: memoryview


class PackedReading(NamedTuple):
    facts: bytes
    refusals: list[str]

    def unpacked(self) -> Reading:
        reading = decode_facts(self.facts)
        reading.refusals = self.refusals
        return reading


class Workers:
    """They start with the first requests."""

    def __init__(self, count: int, conventions: Conventions, *, scores: bool) -> None:
        spawning = multiprocessing.get_context("spawn")  # a fork would copy gRPC's threads in mid-work
        starts = range(0, 2 * count * _SLOT_BYTES, _SLOT_BYTES)
        self._shared = spawning.RawArray("B", starts.stop)
        self._free_slots = asyncio.LifoQueue[int]()
        for start in starts:
            self._free_slots.put_nowait(start)
        self._new_pool = partial(
            ProcessPoolExecutor, count, spawning, _start, (conventions, scores, self._shared)
        )
        self._pool = self._new_pool()

    async def read(self, request: OtlpRequest) -> PackedReading:
        start, body = await self._free_slots.get(), request.body
        slot = slice(start, start + len(body)) if len(body) <= _SLOT_BYTES else None
        if slot:
            memoryview(self._shared).cast("B")[slot] = body
            request = request._replace(body=b"")
        # A client may hang up, but the slot is not free until the worker has done with it.
        reading = asyncio.create_task(self._hand_over(request, slot))
        reading.add_done_callback(lambda _: self._free_slots.put_nowait(start))
        return await asyncio.shield(reading)

    def close(self) -> None:
        self._pool.shutdown()

    async def _hand_over(self, request: OtlpRequest, slot: slice | None) -> PackedReading:
        pool = self._pool
        try:
            return await asyncio.wrap_future(pool.submit(_read, request, slot))
        except BrokenExecutor:
            if pool is self._pool:
                self._pool = self._new_pool()
            raise UnavailableError("a worker has stopped, and another is starting") from None


def _start(conventions: Conventions, scores: bool, shared: Any) -> None:
    global _reader, _shared
    _shared = memoryview(shared).cast("B")
    _reader = SpanReader(conventions, scores=scores, joins_twins=False)
    tune_memory()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the sidecar still has requests to answer after a Ctrl-C
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _read(request: OtlpRequest, slot: slice | None) -> PackedReading:
    request = request._replace(body=bytes(_shared[slot])) if slot else request
    reading = request.decompressed().read_by(_reader)
    return PackedReading(encode_facts(reading), reading.refusals)
