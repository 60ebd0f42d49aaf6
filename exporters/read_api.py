"""The read port: metrics, status, verdicts and health.

It has threads of its own, so it keeps answering however busy the write ports are.
"""

import socket
import threading
from collections.abc import Callable, Iterable
from http import HTTPStatus
from socketserver import TCPServer, ThreadingMixIn
from typing import Any
from urllib.parse import parse_qsl
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import msgspec
from prometheus_client import CollectorRegistry, make_wsgi_app

from pickwatch.events.errors import BadInputError, UnavailableError
from pickwatch.monitor.live import LiveMonitor

Query = dict[str, str]


class _SampleQuery(msgspec.Struct, forbid_unknown_fields=True):
    tag: str
    n: int
    selector: str | None = None
    seed: int | None = None


class ReadApi:
    def __init__(self, monitor: LiveMonitor, registry: CollectorRegistry) -> None:
        self._monitor = monitor
        self._metrics = make_wsgi_app(registry)
        self._routes: dict[str, Callable[[Query], object]] = {
            "/healthz": lambda _: {"status": "ok"},
            "/readyz": self._readiness,
            "/v1/status": lambda _: monitor.snapshot(),
            "/v1/verdict": self._verdict,
            "/v1/sample": self._sample,
        }

    def __call__(self, environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if path != "/metrics" and path not in self._routes:
            routes = ", ".join(["/metrics", *self._routes])
            return _json(
                respond, {"message": f"this is the read port, which has {routes}"}, HTTPStatus.NOT_FOUND
            )
        if environ["REQUEST_METHOD"] != "GET":
            return _json(respond, {"message": "use GET"}, HTTPStatus.METHOD_NOT_ALLOWED)
        if path == "/metrics":
            metrics: Iterable[bytes] = self._metrics(environ, respond)
            return metrics
        try:
            return _json(respond, self._routes[path](dict(parse_qsl(environ.get("QUERY_STRING", "")))))
        except BadInputError as error:
            return _json(respond, {"message": str(error)}, HTTPStatus.BAD_REQUEST)
        except UnavailableError as error:
            return _json(respond, {"message": str(error)}, HTTPStatus.SERVICE_UNAVAILABLE)

    def _readiness(self, _: Query) -> object:
        if (reason := self._monitor.unready()) is not None:
            raise UnavailableError(reason)
        return {"status": "ok"}

    def _sample(self, query: Query) -> object:
        try:
            asked = msgspec.convert(query, _SampleQuery, strict=False)
        except msgspec.ValidationError as error:
            raise BadInputError(f"bad query: {error}") from None
        return self._monitor.sample(asked.tag, asked.n, selector=asked.selector, seed=asked.seed)

    def _verdict(self, query: Query) -> object:
        # A misspelt `baseline` would quietly give the verdict against another tag.
        if "tag" not in query or query.keys() - {"tag", "selector", "baseline"}:
            raise BadInputError("the query takes `tag`, and optionally `selector` and `baseline`")
        return self._monitor.verdict(
            query["tag"], selector=query.get("selector"), baseline=query.get("baseline")
        )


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


def _json(respond: StartResponse, value: object, status: HTTPStatus = HTTPStatus.OK) -> list[bytes]:
    headers = [("Content-Type", "application/json"), ("X-Content-Type-Options", "nosniff")]
    respond(f"{status.value} {status.phrase}", [*headers, ("Cache-Control", "no-store")])
    return [msgspec.json.encode(value)]
