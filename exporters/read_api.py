"""The read port's routes: the live page, metrics, status, verdicts and health."""

from base64 import b64decode
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus
from typing import NamedTuple, TypeVar
from urllib.parse import parse_qsl
from wsgiref.types import StartResponse, WSGIEnvironment
from wsgiref.util import application_uri

import msgspec
from prometheus_client.registry import Collector

from pickwatch.estimators.counts import Verdict
from pickwatch.events.errors import BadInputError, UnavailableError
from pickwatch.exporters import flagger
from pickwatch.exporters.export_stream import ExportQuery, body_of
from pickwatch.exporters.history import History
from pickwatch.exporters.page import view
from pickwatch.exporters.page.commands import Commands, WritePort
from pickwatch.exporters.page.listing import Filter
from pickwatch.exporters.prometheus.exposition import MetricsApp
from pickwatch.monitor.live import LiveMonitor
from pickwatch.monitor.transport.tokens import bears

T = TypeVar("T")
MAX_HOOK_BYTES = 64 * 1024
_HEADERS = [
    ("Cache-Control", "no-store"),
    ("Content-Security-Policy", view.CONTENT_SECURITY_POLICY),
    ("X-Content-Type-Options", "nosniff"),
]
_HTML = "text/html; charset=utf-8"
_PROBES = ("/healthz", "/readyz")  # a kubelet has no token
_WITH_IDS = ("/v1/sample", "/v1/disagreements", "/v1/export")
_CHALLENGES = [("WWW-Authenticate", 'Basic realm="pickwatch"'), ("WWW-Authenticate", "Bearer")]
_NEEDS_TOKEN = "reading needs the sidecar's read token: set PICKWATCH_READ_TOKEN, or give it as the password"
_IDS_ARE_OFF = (
    "beyond loopback, the ids of decisions are given only once the sidecar has a PICKWATCH_READ_TOKEN"
)


@dataclass(frozen=True)
class Access:
    """Who may read. Whoever knows a decision's id can look up its trace, or aim a label at it."""

    token: str | None = field(repr=False)
    is_on_loopback: bool  # the port and not the peer, since a proxy makes every peer look local

    @property
    def shows_ids(self) -> bool:
        return self.is_on_loopback or self.token is not None

    def admits(self, authorization: str) -> bool:
        """A browser, or a hook that is only a URL, gives the token as a password."""
        scheme, _, credentials = authorization.partition(" ")
        if scheme.lower() == "basic":
            with suppress(ValueError):
                authorization = "Bearer " + b64decode(credentials).decode().partition(":")[2]
        return self.token is None or bears(authorization, self.token)


class _Reply(NamedTuple):
    body: bytes | Iterable[bytes]
    content_type: str
    status: HTTPStatus = HTTPStatus.OK


class _StatusQuery(msgspec.Struct):
    idle: bool = False


class _VersionQuery(msgspec.Struct):
    tag: str
    selector: str | None = None


class _VerdictQuery(msgspec.Struct, forbid_unknown_fields=True):
    """A misspelt `baseline` must not quietly give the verdict against another tag."""

    tag: str
    selector: str | None = None
    baseline: str | None = None


class _SampleQuery(msgspec.Struct, forbid_unknown_fields=True):
    tag: str
    n: int | None = None
    selector: str | None = None
    seed: int | None = None
    unanswered: bool = False
    runs: bool = False


class _DisagreementsQuery(msgspec.Struct, forbid_unknown_fields=True):
    tag: str
    n: int
    selector: str | None = None
    baseline: str | None = None


class _Route(NamedTuple):
    reply: Callable[[WSGIEnvironment], _Reply]
    method: str = "GET"


class ReadApi:
    def __init__(
        self,
        monitor: LiveMonitor,
        history: History,
        access: Access,
        *collectors: Collector,
        write_port: WritePort | None = None,
    ) -> None:
        self._access, self._history, self._write_port = access, history, write_port
        self._monitor = monitor
        if not access.shows_ids:
            monitor.hide_examples()
        self._metrics = MetricsApp(history, *collectors)
        self._routes = {
            "/": _Route(self._overview),
            "/version": _Route(self._version),
            "/healthz": _Route(lambda _: _json({"status": "ok"})),
            "/readyz": _Route(self._readiness),
            "/v1/status": _Route(self._status),
            "/v1/verdict": _Route(self._verdict),
            "/v1/sample": _Route(self._sample),
            "/v1/disagreements": _Route(self._disagreements),
            "/v1/export": _Route(self._export),
        }
        for hook, verdict in flagger.HOOKS.items():
            self._routes[f"/v1/flagger/{hook}"] = _Route(partial(self._flagger_hook, verdict), "POST")
        self._unknown_path = f"this is the read port, which has /metrics, {', '.join(self._routes)}"
        self._routes |= {f"/{name}": _Route(partial(_asset, name)) for name in view.ASSETS}

    def __call__(self, environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        path, headers = environ["PATH_INFO"], _HEADERS
        if path not in _PROBES and not self._access.admits(environ.get("HTTP_AUTHORIZATION", "")):
            reply, headers = _message(HTTPStatus.UNAUTHORIZED, _NEEDS_TOKEN), [*headers, *_CHALLENGES]
        elif path in _WITH_IDS and not self._access.shows_ids:
            reply = _message(HTTPStatus.FORBIDDEN, _IDS_ARE_OFF)
        elif path == "/metrics":
            return self._metrics(environ, respond)
        else:
            reply = self._reply(environ)
        respond(
            f"{reply.status.value} {reply.status.phrase}", [("Content-Type", reply.content_type), *headers]
        )
        return [reply.body] if isinstance(reply.body, bytes) else reply.body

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

    def _overview(self, environ: WSGIEnvironment) -> _Reply:
        wanted = _query(environ, Filter)
        return _Reply(view.overview(self._history.look(), self._commands(environ), wanted), _HTML)

    def _version(self, environ: WSGIEnvironment) -> _Reply:
        asked = _query(environ, _VersionQuery)
        page = view.version(self._history.look(), self._commands(environ), asked.tag, asked.selector)
        return _Reply(page, _HTML)

    def _commands(self, environ: WSGIEnvironment) -> Commands:
        return Commands(application_uri(environ).rstrip("/"), self._write_port, self._access.shows_ids)

    def _readiness(self, _: WSGIEnvironment) -> _Reply:
        if (reason := self._monitor.unready()) is not None:
            raise UnavailableError(reason)
        return _json({"status": "ok"})

    def _status(self, environ: WSGIEnvironment) -> _Reply:
        return _json(self._monitor.snapshot(include_idle=_query(environ, _StatusQuery).idle))

    def _verdict(self, environ: WSGIEnvironment) -> _Reply:
        asked = _query(environ, _VerdictQuery)
        return _json(self._monitor.verdict(asked.tag, selector=asked.selector, baseline=asked.baseline))

    def _sample(self, environ: WSGIEnvironment) -> _Reply:
        asked = _query(environ, _SampleQuery)
        return _json(
            self._monitor.sample(
                asked.tag,
                asked.n,
                selector=asked.selector,
                seed=asked.seed,
                unanswered=asked.unanswered,
                runs=asked.runs,
            )
        )

    def _disagreements(self, environ: WSGIEnvironment) -> _Reply:
        asked = _query(environ, _DisagreementsQuery)
        return _json(
            self._monitor.disagreements(asked.tag, asked.n, selector=asked.selector, baseline=asked.baseline)
        )

    def _export(self, environ: WSGIEnvironment) -> _Reply:
        asked = _query(environ, ExportQuery)
        return _Reply(
            body_of(self._monitor.export(asked.tag, selector=asked.selector)), "application/x-ndjson"
        )

    def _flagger_hook(self, succeeds_on: Verdict, environ: WSGIEnvironment) -> _Reply:
        return _message(*flagger.answer(self._monitor, succeeds_on, _body(environ)))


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
