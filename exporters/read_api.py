"""The read port: the live page, metrics, status, verdicts and health.

It has threads of its own, so it keeps answering however busy the write ports are.
"""

import socket
import threading
from collections.abc import Callable, Iterable
from functools import partial
from http import HTTPStatus
from socketserver import TCPServer, ThreadingMixIn
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import msgspec
from prometheus_client.registry import Collector

from pickwatch.estimators.counts import Verdict
from pickwatch.events.errors import BadInputError, UnavailableError
from pickwatch.exporters import flagger
from pickwatch.exporters.history import History
from pickwatch.exporters.page import view
from pickwatch.exporters.prometheus.exposition import MetricsApp
from pickwatch.monitor.live import LiveMonitor

T = TypeVar("T")
MAX_HOOK_BYTES = 64 * 1024
_HEADERS = [
    ("Cache-Control", "no-store"),
    ("Content-Security-Policy", view.CONTENT_SECURITY_POLICY),
    ("X-Content-Type-Options", "nosniff"),
]


class _Reply(NamedTuple):
    body: bytes
    content_type: str
    status: HTTPStatus = HTTPStatus.OK


class _VerdictQuery(msgspec.Struct, forbid_unknown_fields=True):
    """A misspelt `baseline` must not quietly give the verdict against another tag."""

    tag: str
    selector: str | None = None
    baseline: str | None = None


class _SampleQuery(msgspec.Struct, forbid_unknown_fields=True):
    tag: str
    n: int
    selector: str | None = None
    seed: int | None = None
    unanswered: bool = False


class _Route(NamedTuple):
    reply: Callable[[WSGIEnvironment], _Reply]
    method: str = "GET"


class ReadApi:
    def __init__(self, monitor: LiveMonitor, history: History, *collectors: Collector) -> None:
        self._monitor = monitor
        self._metrics = MetricsApp(history, *collectors)
        self._routes = {
            "/": _Route(lambda _: _Reply(view.render(history.look()), "text/html; charset=utf-8")),
            "/healthz": _Route(lambda _: _json({"status": "ok"})),
            "/readyz": _Route(self._readiness),
            "/v1/status": _Route(lambda _: _json(monitor.snapshot())),
            "/v1/verdict": _Route(self._verdict),
            "/v1/sample": _Route(self._sample),
        }
        for hook, verdict in flagger.HOOKS.items():
            self._routes[f"/v1/flagger/{hook}"] = _Route(partial(self._flagger_hook, verdict), "POST")
        self._unknown_path = f"this is the read port, which has /metrics, {', '.join(self._routes)}"
        self._routes |= {f"/{name}": _Route(partial(_asset, name)) for name in view.ASSETS}

    def __call__(self, environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"] == "/metrics":
            return self._metrics(environ, respond)
        body, content_type, status = self._reply(environ)
        respond(f"{status.value} {status.phrase}", [("Content-Type", content_type), *_HEADERS])
        return [body]

    def _reply(self, environ: WSGIEnvironment) -> _Reply:
        route = self._routes.get(environ["PATH_INFO"])
        if route is None:
            return _message(HTTPStatus.NOT_FOUND, self._unknown_path)
        if environ["REQUEST_METHOD"] != route.method:
            return _message(HTTPStatus.METHOD_NOT_ALLOWED, f"use {route.method}")
        try:
            return route.reply(environ)
        except BadInputError as error:
            return _message(HTTPStatus.BAD_REQUEST, str(error))
        except UnavailableError as error:
            return _message(HTTPStatus.SERVICE_UNAVAILABLE, str(error))

    def _readiness(self, _: WSGIEnvironment) -> _Reply:
        if (reason := self._monitor.unready()) is not None:
            raise UnavailableError(reason)
        return _json({"status": "ok"})

    def _verdict(self, environ: WSGIEnvironment) -> _Reply:
        asked = _query(environ, _VerdictQuery)
        return _json(self._monitor.verdict(asked.tag, selector=asked.selector, baseline=asked.baseline))

    def _sample(self, environ: WSGIEnvironment) -> _Reply:
        asked = _query(environ, _SampleQuery)
        return _json(
            self._monitor.sample(
                asked.tag, asked.n, selector=asked.selector, seed=asked.seed, unanswered=asked.unanswered
            )
        )

    def _flagger_hook(self, succeeds_on: Verdict, environ: WSGIEnvironment) -> _Reply:
        return _message(*flagger.answer(self._monitor, succeeds_on, _body(environ)))


class ReadServer(ThreadingMixIn, WSGIServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, app: WSGIApplication, host: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _QuietHandler)
        self.set_app(app)
        threading.Thread(target=self.serve_forever, args=(0.1,), name="pickwatch-reads", daemon=True).start()

    def server_bind(self) -> None:
        # The inherited method looks the host's name up, which can stall for seconds.
        TCPServer.server_bind(self)
        self.server_name, self.server_port = self.socket.getsockname()[:2]
        self.setup_environ()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _QuietHandler(WSGIRequestHandler):
    timeout = 30

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes are not news."""


def _query(environ: WSGIEnvironment, shape: type[T]) -> T:
    """A blank parameter counts as absent."""
    try:
        return msgspec.convert(dict(parse_qsl(environ["QUERY_STRING"])), shape, strict=False)
    except msgspec.ValidationError as error:
        raise BadInputError(f"the query takes {', '.join(shape.__annotations__)}: {error}") from None


def _body(environ: WSGIEnvironment) -> bytes:
    length = environ.get("CONTENT_LENGTH", "")
    if not (length.isdecimal() and float(length) <= MAX_HOOK_BYTES):
        raise BadInputError(f"a hook needs a Content-Length of at most {MAX_HOOK_BYTES}")
    return bytes(environ["wsgi.input"].read(int(length)))


def _asset(name: str, _: WSGIEnvironment) -> _Reply:
    return _Reply(view.asset(name), view.ASSETS[name])


def _json(value: object, status: HTTPStatus = HTTPStatus.OK) -> _Reply:
    return _Reply(msgspec.json.encode(value), "application/json", status)


def _message(status: HTTPStatus, text: str) -> _Reply:
    return _json({"message": text}, status)
