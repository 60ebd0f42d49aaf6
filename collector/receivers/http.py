"""The sidecar's write port: OTLP over HTTP, events, labels, promote and reset."""

import asyncio
from collections.abc import Callable, Collection
from functools import partial
from typing import Protocol

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc import code_pb2, status_pb2

from pickwatch.collector.client import fact_wire
from pickwatch.collector.receivers.auth import Guard
from pickwatch.collector.receivers.intake import Intake
from pickwatch.collector.receivers.otlp_service import OtlpService
from pickwatch.collector.receivers.payloads import (
    CAUSES_SHOWN,
    OtlpRequest,
    event_ids,
    events_batch,
    facts_batch,
    labels_batch,
)
from pickwatch.collector.receivers.replies import RETRY_AFTER_SECONDS, failure_of
from pickwatch.collector.receivers.uploads import Uploads
from pickwatch.events.errors import (
    BadInputError,
    PickwatchError,
    UnauthorizedError,
    UnavailableError,
)
from pickwatch.events.model import Label, Name
from pickwatch.monitor.batch import Batch, Receipt
from pickwatch.monitor.pipeline.outcome import Series
from pickwatch.monitor.transport.compression import ENCODINGS, decompressed
from pickwatch.monitor.transport.connections import Connections
from pickwatch.monitor.transport.otlp import JSON, PROTOBUF, SERVICES, Signal

LINES = "application/x-ndjson"
_PROMOTE, _RESET = _ADMIN_PATHS = "/v1/promote", "/v1/reset"


class Administered(Protocol):
    def promote(self, tag: str, *, selector: str | None = None) -> list[Series]: ...

    def reset(self, tag: str, *, selector: str | None = None) -> list[Series]: ...

    def held(self, event_ids: list[str]) -> list[str]: ...

    def pulled(self) -> list[Label]: ...


class _Subject(msgspec.Struct, forbid_unknown_fields=True):
    """A misspelt `selector` must not widen a reset to every selector."""

    tag: Name
    selector: Name | None = None


class HttpReceiver:
    def __init__(
        self,
        service: OtlpService,
        guard: Guard,
        intake: Intake,
        monitor: Administered,
        connections: Connections,
    ) -> None:
        self._intake = intake
        self._service = service
        self._guard = guard
        self._body = Uploads().read
        self._connections = connections
        self._monitor = monitor
        self._routes: dict[str, Handler] = {
            **{f"/v1/{signal}": partial(self._otlp, signal=signal) for signal in SERVICES},
            "/v1/events": partial(self._records, read=events_batch),
            "/v1/labels": partial(self._records, read=labels_batch),
            "/v1/facts": self._facts,
            "/v1/held": self._held,
            "/v1/pulled": self._pulled,
            _PROMOTE: partial(self._administer, act=self._monitor.promote),
            _RESET: partial(self._administer, act=self._monitor.reset),
        }

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._explain_failures])
        app.add_routes([web.post(path, handler) for path, handler in self._routes.items()])
        return app

    async def _otlp(self, request: web.Request, *, signal: Signal) -> web.Response:
        content_type, encoding = _content_type(request, (PROTOBUF, JSON)), _encoding(request)
        sent = OtlpRequest(signal, await self._body(request), content_type, encoding)
        return _message(request, await self._service.export(sent))

    async def _records(self, request: web.Request, *, read: Callable[..., Batch]) -> web.Response:
        is_lines = _content_type(request, (LINES, JSON)) == LINES
        return _summary(await self._store(request, partial(read, is_lines=is_lines)))

    async def _facts(self, request: web.Request) -> web.Response:
        _content_type(request, (fact_wire.CONTENT_TYPE,))
        return _summary(await self._store(request, facts_batch))

    async def _held(self, request: web.Request) -> web.Response:
        return _json(await asyncio.to_thread(self._monitor.held, event_ids(await self._body(request))))

    async def _pulled(self, _: web.Request) -> web.Response:
        return _json(await asyncio.to_thread(self._monitor.pulled))

    async def _administer(self, request: web.Request, *, act: Callable[..., list[Series]]) -> web.Response:
        _content_type(request, (JSON,))
        body = await self._body(request)
        try:
            subject = msgspec.json.decode(body, type=_Subject)
        except (ValueError, RecursionError) as error:
            raise BadInputError(f'expected {{"tag": ..., "selector": ...}}: {error}') from None
        changed = await asyncio.to_thread(act, subject.tag, selector=subject.selector)
        return _json({"series": [{"selector": selector, "tag": tag} for selector, tag in changed]})

    async def _store(self, request: web.Request, read: Callable[[bytes], Batch]) -> Receipt:
        encoding, body = _encoding(request), await self._body(request)
        return await self._intake.store(lambda: read(decompressed(body, encoding)), len(body))

    @web.middleware
    async def _explain_failures(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        headers = {}
        try:
            # Browsers name the page that makes a request, and exporters do not.
            if "Origin" in request.headers:
                raise web.HTTPForbidden(text="a web page may not write to pickwatch")
            check = self._guard.check_admin if request.path in _ADMIN_PATHS else self._guard.check_writer
            check(request.headers.get("Authorization", ""))
            if connection := request.get_extra_info("socket"):
                self._connections.note_use(connection.fileno())
            response = await handler(request)
        except PickwatchError as error:
            failure = failure_of(error)
            status, code, message, outcome = int(failure.http), failure.grpc, str(error), failure.outcome
            if isinstance(error, UnavailableError):
                headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
            elif isinstance(error, UnauthorizedError):
                headers["WWW-Authenticate"] = "Bearer"
        except web.HTTPException as error:
            status, code, message, outcome = (
                error.status,
                code_pb2.INVALID_ARGUMENT,
                error.text or "",
                "invalid",
            )
            if isinstance(error, web.HTTPNotFound):
                message = f"this port has {', '.join(self._routes)}, and reads are on the metrics port"
            elif isinstance(error, web.HTTPMethodNotAllowed):
                headers["Allow"] = "POST"
        else:
            self._intake.count_request("accepted" if response.status == 200 else "invalid")
            return response
        self._intake.count_request(outcome)
        return _message(request, status_pb2.Status(code=code, message=message), status, headers)


def _content_type(request: web.Request, accepted: Collection[str]) -> str:
    if request.content_type not in accepted:
        raise web.HTTPUnsupportedMediaType(text=f"Content-Type must be {' or '.join(accepted)}")
    return request.content_type


def _encoding(request: web.Request) -> str:
    encoding = request.headers.get("Content-Encoding", "").strip().lower() or "identity"
    if encoding not in ENCODINGS:
        raise web.HTTPUnsupportedMediaType(text=f"Content-Encoding must be one of {', '.join(ENCODINGS)}")
    return encoding


def _message(
    request: web.Request, message: Message, status: int = 200, headers: dict[str, str] | None = None
) -> web.Response:
    if request.content_type == PROTOBUF:
        return web.Response(
            body=message.SerializeToString(), status=status, headers=headers, content_type=PROTOBUF
        )
    body = MessageToJson(message, indent=None).encode()
    return web.Response(body=body, status=status, headers=headers, content_type=JSON)


def _summary(receipt: Receipt) -> web.Response:
    refused = len(receipt.refusals)
    accepted = max(receipt.size - refused, 0)
    summary = {"accepted": accepted, "refused": refused, "errors": receipt.refusals[:CAUSES_SHOWN]}
    return _json(summary, status=400 if refused and not accepted else 200)


def _json(value: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type=JSON)
