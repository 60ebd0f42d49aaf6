"""Wires the receivers, the monitor and the read port together."""

import asyncio
import threading
from collections.abc import Coroutine, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from typing import Any, Self, TypeVar

import uvloop
from aiohttp import web

from pickwatch.collector.conventions import Conventions
from pickwatch.collector.grpc_receiver import grpc_server
from pickwatch.collector.http_receiver import HttpReceiver
from pickwatch.collector.intake import Intake
from pickwatch.collector.reader import SpanReader
from pickwatch.events.errors import PickwatchError
from pickwatch.live import Monitor
from pickwatch.monitor.rules import Rules
from pickwatch.settings import Serving, join_address, split_address

T = TypeVar("T")
_DRAIN_SECONDS = 10


class Sidecar:
    """Runs on threads of its own until closed. `grpc`, `http` and `metrics` are the bound addresses."""

    def __init__(self, serving: Serving, rules: Rules, conventions: Conventions) -> None:
        with ExitStack() as stack:
            index_responses = bool(conventions.evaluations)
            self.monitor = stack.enter_context(
                Monitor(serving.state, index_responses=index_responses, **asdict(rules))
            )
            self._loop = stack.enter_context(_event_loop())
            intake, reader = Intake(self.monitor), SpanReader(conventions)
            stack.callback(intake.close)
            with _listening("--grpc", serving.grpc):
                self.grpc = self._run(self._serve_grpc(serving.grpc, intake, reader, stack))
            with _listening("--http", serving.http):
                self.http = self._run(self._serve_http(serving.http, intake, reader, stack))
            # Last, since it is what says that the sidecar is ready.
            with _listening("--metrics", serving.metrics):
                self.metrics = self.monitor.serve(serving.metrics)
            self._stack = stack.pop_all()

    def close(self) -> None:
        """Stop listening, answer the requests under way, and close the state."""
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _serve_grpc(self, address: str, intake: Intake, reader: SpanReader, stack: ExitStack) -> str:
        server = grpc_server(intake, reader)
        port = server.add_insecure_port(address)
        await server.start()
        stack.callback(lambda: self._run(server.stop(_DRAIN_SECONDS)))
        return join_address(split_address(address)[0], port)

    async def _serve_http(self, address: str, intake: Intake, reader: SpanReader, stack: ExitStack) -> str:
        runner = HttpReceiver(intake, reader, self.monitor).runner()
        await runner.setup()
        stack.callback(lambda: self._run(runner.cleanup()))
        host, port = split_address(address)
        await web.TCPSite(runner, host, port).start()
        return join_address(host, runner.addresses[0][1])

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


@contextmanager
def _event_loop() -> Iterator[asyncio.AbstractEventLoop]:
    loop = uvloop.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="pickwatch-receivers", daemon=True)
    thread.start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@contextmanager
def _listening(flag: str, address: str) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:  # gRPC raises the second, and gives no cause
        cause = getattr(error, "strerror", None) or "it is taken, or not an address of this machine"
        raise PickwatchError(f"cannot listen on {address} ({cause}): choose another with {flag}") from None
