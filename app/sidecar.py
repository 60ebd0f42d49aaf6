"""Wires the receivers, the monitor and the exporters together."""

import asyncio
import ssl
import threading
from collections.abc import Coroutine, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

import grpc

from pickwatch.collector.conventions import Conventions
from pickwatch.collector.otlp.reader import SpanReader
from pickwatch.collector.receivers.auth import Guard
from pickwatch.collector.receivers.grpc import grpc_server
from pickwatch.collector.receivers.http import HttpReceiver
from pickwatch.collector.receivers.intake import Intake
from pickwatch.collector.receivers.listener import Listener
from pickwatch.collector.receivers.otlp_service import OtlpService
from pickwatch.events.errors import BadInputError, PickwatchError
from pickwatch.exporters.event_file import EventFile
from pickwatch.exporters.page.commands import WritePort
from pickwatch.exporters.prometheus.archive import ArchiveCollector
from pickwatch.live import Monitor
from pickwatch.monitor.backend import Backend
from pickwatch.monitor.batch import Destination
from pickwatch.monitor.config import Rules
from pickwatch.monitor.engine import Engine
from pickwatch.monitor.kafka.settings import Kafka
from pickwatch.monitor.transport.connections import Connections, files_for_each_port
from pickwatch.monitor.transport.loops import new_event_loop
from pickwatch.settings import Serving, join_address, split_address, state_directory

if TYPE_CHECKING:
    from pickwatch.collector.content.recorder import Recorder
    from pickwatch.collector.receivers.workers import Workers

T = TypeVar("T")
_DRAIN_SECONDS = 10
_MOST_HTTP_CONNECTIONS = 2_048


class Sidecar:
    """Runs on threads of its own until closed. `grpc`, `http` and `metrics` are the bound addresses."""

    def __init__(
        self, serving: Serving, rules: Rules, conventions: Conventions, kafka: Kafka | None = None
    ) -> None:
        self._serving = serving
        self._guard = Guard(serving.token, serving.admin_token)
        self._tls = _tls_context(serving)
        archive = _archive_gauges(serving)
        kafka = kafka or Kafka()
        # Closed in the reverse order, so that each part drains into the next.
        with ExitStack() as self._stack:
            enter = self._stack.enter_context
            self.monitor = enter(Monitor(serving.state, backend=_backend(serving, rules, conventions, kafka)))
            self._loop = enter(_event_loop())
            count, forward, on_stored = self.monitor.count, None, None
            if serving.forward:
                from pickwatch.exporters.forwarding.forwarder import Forwarder

                forwarder = Forwarder(serving.forward, serving.headers_to_forward(), count)
                forward = enter(closing(forwarder)).offer
            if serving.events_out:
                on_stored = enter(closing(EventFile(serving.events_out, rules.retention, count))).offer
            self._intake = Intake(_judged(self.monitor, serving), on_stored)
            recorder = enter(_recorder(serving, conventions))
            self._stack.callback(lambda: self._run(self._intake.close()))
            scores = bool(serving.events_out or serving.confidence)
            self._otlp = OtlpService(
                self._intake,
                SpanReader(conventions, scores=scores),
                forward,
                recorder,
                enter(_workers(serving, conventions, scores)),
            )
            if kafka.otlp_topic:
                self._run(self._read_topic(kafka))
            with _listening("--grpc", serving.grpc):
                self.grpc = self._run(self._serve_grpc())
            with _listening("--http", serving.http):
                self.http = self._run(self._serve_http())
            # Last, since it is what says that the sidecar is ready.
            with _listening("--metrics", serving.metrics):
                tls = self._tls if serving.read_tls else None
                writes = WritePort(f"{'https' if self._tls else 'http'}://{self.http}", bool(serving.token))
                self.metrics = self.monitor.serve(
                    serving.metrics, archive, token=serving.read_token, tls=tls, write_port=writes
                )
            self._running = self._stack.pop_all()

    def close(self) -> None:
        """Stop listening, answer the requests under way, and close the state."""
        self._running.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _serve_grpc(self) -> str:
        serving = self._serving
        server = grpc_server(self._otlp, self._guard, self._intake.count_request, files_for_each_port())
        if serving.tls_key and serving.tls_cert:
            credentials = grpc.ssl_server_credentials(
                [(serving.tls_key.read_bytes(), serving.tls_cert.read_bytes())]
            )
            port = server.add_secure_port(serving.grpc, credentials)
        else:
            port = server.add_insecure_port(serving.grpc)
        await server.start()
        self._stack.callback(lambda: self._run(server.stop(_DRAIN_SECONDS)))
        return join_address(split_address(serving.grpc)[0], port)

    async def _serve_http(self) -> str:
        connections = Connections(min(files_for_each_port(), _MOST_HTTP_CONNECTIONS))
        receiver = HttpReceiver(self._otlp, self._guard, self._intake, self.monitor, connections)
        listener = Listener(receiver.application(), connections, _DRAIN_SECONDS)
        self._stack.callback(lambda: self._run(listener.stop()))
        host, port = split_address(self._serving.http)
        return join_address(host, await listener.start(host, port, self._tls))

    async def _read_topic(self, kafka: Kafka) -> None:
        from pickwatch.collector.receivers.kafka import read_otlp_topic
        from pickwatch.monitor.kafka.clients import keep_running

        work = partial(read_otlp_topic, kafka, self._otlp, self.monitor)
        task = asyncio.create_task(keep_running(f"reading {kafka.otlp_topic}", work))

        async def stop() -> None:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

        self._stack.callback(lambda: self._run(stop()))

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


def _backend(serving: Serving, rules: Rules, conventions: Conventions, kafka: Kafka) -> Backend:
    directory, index_responses = state_directory(serving.state), bool(conventions.evaluations)
    if not kafka.hosts:
        return Engine(rules, directory, index_responses=index_responses, gathers=True)
    from pickwatch.monitor.kafka.cluster import Replica

    return Replica(kafka, rules, directory, index_responses=index_responses)


def _recorder(serving: Serving, conventions: Conventions) -> "AbstractContextManager[Recorder | None]":
    if serving.record is None:
        return nullcontext()
    from pickwatch.collector.content.folder import Recording
    from pickwatch.collector.content.recorder import Recorder

    return closing(Recorder(Recording(serving.record, serving.record_mb, serving.record_age), conventions))


def _workers(
    serving: Serving, conventions: Conventions, scores: bool
) -> "AbstractContextManager[Workers | None]":
    if not serving.workers:
        return nullcontext()
    from pickwatch.collector.receivers.workers import Workers

    return closing(Workers(serving.workers, conventions, scores=scores))


def _archive_gauges(serving: Serving) -> ArchiveCollector:
    if serving.archive is None:
        return ArchiveCollector(None)
    from pickwatch.workbench.safety.report import safety_report

    assess = partial(
        safety_report,
        serving.archive,
        audit=serving.archive_audit,
        bias_threshold=serving.archive_bias_threshold,
        min_exam=serving.archive_min_exam,
    )
    assess()  # a mistyped path stops the start
    return ArchiveCollector(assess)


def _judged(monitor: Monitor, serving: Serving) -> Destination:
    if serving.confidence is None:
        return monitor
    from pickwatch.workbench.judges.confidence.scoring import Scoring

    return Scoring(monitor, serving.confidence)


def _tls_context(serving: Serving) -> ssl.SSLContext | None:
    if serving.tls_cert is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(serving.tls_cert, serving.tls_key, password="")
    except OSError as error:
        raise BadInputError(
            f"cannot use {serving.tls_cert} with {serving.tls_key}: {error.strerror}"
        ) from None
    return context


@contextmanager
def _event_loop() -> Iterator[asyncio.AbstractEventLoop]:
    loop = new_event_loop()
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
