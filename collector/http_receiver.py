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

from pickwatch.collector import fact_wire
from pickwatch.collector.intake import Intake
from pickwatch.collector.payloads import (
    ENCODINGS,
    MAX_BODY_BYTES,
    TOO_LARGE,
    decompressed,
    events_batch,
    labels_batch,
)
from pickwatch.collector.reader import SpanReader
from pickwatch.collector.replies import CAUSES_SHOWN, RETRY_AFTER_SECONDS, export_response, failure_of
from pickwatch.events.errors import BadInputError, PickwatchError, TooLargeError, UnavailableError
from pickwatch.events.model import Name
from pickwatch.monitor.outcome import Series
from pickwatch.monitor.step import Batch, Receipt

PROTOBUF, JSON, LINES = "application/x-protobuf", "application/json", "application/x-ndjson"


class Administered(Protocol):
    def promote(self, tag: str, *, selector: str | None = None) -> list[Series]: ...

    def reset(self, tag: str, *, selector: str | None = None) -> list[Series]: ...


class _Subject(msgspec.Struct, forbid_unknown_fields=True):
    """A misspelt `selector` must not widen a reset to every selector."""

    tag: Name
    selector: Name | None = None


class HttpReceiver:
    def __init__(self, intake: Intake, reader: SpanReader, monitor: Administered) -> None:
        self._intake = intake
        self._reader = reader
        self._monitor = monitor

    def runner(self) -> web.AppRunner:
        app = web.Application(middlewares=[self._explain_failures])
        routes: dict[str, Handler] = {
            "/v1/traces": partial(self._otlp, logs=False),
            "/v1/logs": partial(self._otlp, logs=True),
            "/v1/events": partial(self._records, read=events_batch),
            "/v1/labels": partial(self._records, read=labels_batch),
            "/v1/facts": self._facts,
            "/v1/promote": partial(self._administer, act=self._monitor.promote),
            "/v1/reset": partial(self._administer, act=self._monitor.reset),
        }
        app.add_routes([web.post(path, handler) for path, handler in routes.items()])
        return web.AppRunner(
            app, access_log=None, auto_decompress=False, read_bufsize=2**21, shutdown_timeout=10
        )

    async def _otlp(self, request: web.Request, *, logs: bool) -> web.Response:
        is_json = _content_type(request, (PROTOBUF, JSON)) == JSON
        read = self._reader.read_logs if logs else self._reader.read_traces
        receipt = await self._store(request, lambda body: Batch(read(body, json=is_json), logs=logs))
        return _message(request, export_response(receipt, logs=logs))

    async def _records(self, request: web.Request, *, read: Callable[..., Batch]) -> web.Response:
        is_lines = _content_type(request, (LINES, JSON)) == LINES
        return _summary(await self._store(request, partial(read, is_lines=is_lines)))

    async def _facts(self, request: web.Request) -> web.Response:
        _content_type(request, (fact_wire.CONTENT_TYPE,))
        return _summary(await self._store(request, lambda body: Batch(fact_wire.decode_facts(body))))

    async def _administer(self, request: web.Request, *, act: Callable[..., list[Series]]) -> web.Response:
        _content_type(request, (JSON,))
        try:
            subject = msgspec.json.decode(await _body(request), type=_Subject)
        except (ValueError, RecursionError) as error:
            raise BadInputError(f'expected {{"tag": ..., "selector": ...}}: {error}') from None
        changed = await asyncio.to_thread(act, subject.tag, selector=subject.selector)
        return _json({"series": [{"selector": selector, "tag": tag} for selector, tag in changed]})

    async def _store(self, request: web.Request, read: Callable[[bytes], Batch]) -> Receipt:
        encoding = request.headers.get("Content-Encoding", "").strip().lower() or "identity"
        if encoding not in ENCODINGS:
            raise web.HTTPUnsupportedMediaType(text=f"Content-Encoding must be one of {', '.join(ENCODINGS)}")
        body = await _body(request)
        return await asyncio.wrap_future(
            self._intake.submit(lambda: read(decompressed(body, encoding)), len(body))
        )

    @web.middleware
    async def _explain_failures(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        headers = {}
        try:
            # Browsers name the page that makes a request, and exporters do not.
            if "Origin" in request.headers:
                raise web.HTTPForbidden(text="a web page may not write to pickwatch")
            response = await handler(request)
        except PickwatchError as error:
            failure = failure_of(error)
            status, code, message, outcome = int(failure.http), failure.grpc, str(error), failure.outcome
            if isinstance(error, UnavailableError):
                headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
        except web.HTTPException as error:
            status, code, message, outcome = (
                error.status,
                code_pb2.INVALID_ARGUMENT,
                error.text or "",
                "invalid",
            )
            if isinstance(error, web.HTTPNotFound):
                message = "no such route: this is the write port, and reads are on the metrics port"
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


async def _body(request: web.Request) -> bytes:
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise TooLargeError(TOO_LARGE)
    chunks, size = [], 0
    try:
        async for chunk in request.content.iter_any():
            chunks.append(chunk)
            if (size := size + len(chunk)) > MAX_BODY_BYTES:
                raise TooLargeError(TOO_LARGE)
    except (ConnectionError, web.RequestPayloadError) as error:
        raise BadInputError(f"the body is cut short or badly framed: {error}") from None
    return b"".join(chunks)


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
