"""One attempt at an OTLP export, and what its answer means: https://opentelemetry.io/docs/specs/otlp/"""

import gzip
import io
import json
import zlib
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import grpc
import urllib3
from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from google.rpc import error_details_pb2, status_pb2
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces

from pickwatch.events.errors import BadInputError

Signal = Literal["traces", "logs"]
Delivery = Literal["sent", "partial", "rejected", "dropped"]

TIMEOUT_SECONDS = 30.0
_MAX_REQUEST_BYTES, _MAX_REPLY_BYTES = 64 * 2**20, 4 * 2**20
_JSON = "application/json"
_HEX_IDS = ("traceId", "spanId", "parentSpanId")
_HTTP_RETRYABLE = (429, 502, 503, 504)
_GRPC_RETRYABLE = ("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS")


@dataclass(frozen=True, eq=False)
class Request:
    signal: Signal
    body: bytes
    content_type: str
    encoding: str


@dataclass(frozen=True)
class Answer:
    outcome: Delivery | None  # None when another attempt may succeed
    cause: str = ""  # never the backend's own words, which could quote a header or a prompt
    retry_after: float = 0.0


@dataclass(frozen=True)
class _Service:
    name: str
    request: type[Message]
    response: type[Message]
    rejected: str


_SERVICES: dict[Signal, _Service] = {
    "traces": _Service(
        "trace.v1.TraceService",
        traces.ExportTraceServiceRequest,
        traces.ExportTraceServiceResponse,
        "rejected_spans",
    ),
    "logs": _Service(
        "logs.v1.LogsService",
        logs.ExportLogsServiceRequest,
        logs.ExportLogsServiceResponse,
        "rejected_log_records",
    ),
}


class Sender(Protocol):
    def send(self, request: Request) -> Answer: ...

    def close(self) -> None: ...


def sender_for(endpoint: str, headers: Mapping[str, str], connections: int) -> Sender:
    with suppress(ValueError):
        url = urllib3.util.parse_url(endpoint)
        if url.host and not (url.auth or url.query or url.fragment):
            if url.scheme in ("http", "https"):
                return _HttpSender(url.url.rstrip("/").removesuffix("/v1/traces"), headers, connections)
            if url.scheme in ("grpc", "grpcs") and url.path in (None, "/"):
                return _GrpcSender(f"{url.host}:{url.port or 4317}", headers, is_secure=url.scheme == "grpcs")
    raise BadInputError(
        "an endpoint to forward to must look like https://HOST/PATH, http://HOST:4318, grpc://HOST:4317"
        " or grpcs://HOST:4317; credentials go in a header"
    )


class _HttpSender:
    def __init__(self, base: str, headers: Mapping[str, str], connections: int) -> None:
        self._base = base
        self._headers = headers
        # With retries off no redirect is followed either, so the headers reach no other host.
        self._pool = urllib3.PoolManager(maxsize=connections, retries=False, timeout=TIMEOUT_SECONDS)

    def send(self, request: Request) -> Answer:
        headers = {**self._headers, "content-type": request.content_type}
        if request.encoding != "identity":
            headers["content-encoding"] = request.encoding
        url = f"{self._base}/v1/{request.signal}"
        try:
            with self._pool.request(
                "POST", url, body=request.body, headers=headers, preload_content=False
            ) as response:
                reply = response.read(_MAX_REPLY_BYTES)
        except urllib3.exceptions.HTTPError as error:
            return Answer(None, str(error.__cause__ or error))
        if response.status // 100 == 2:
            return _accepted(request, reply, is_json=_JSON in response.headers.get("Content-Type", ""))
        cause = f"HTTP {response.status}"
        if response.status not in _HTTP_RETRYABLE:
            return Answer("rejected", cause)
        with suppress(urllib3.exceptions.InvalidHeader):
            return Answer(None, cause, urllib3.Retry().get_retry_after(response) or 0.0)
        return Answer(None, cause)

    def close(self) -> None:
        self._pool.clear()


class _GrpcSender:
    def __init__(self, address: str, headers: Mapping[str, str], *, is_secure: bool) -> None:
        # By default gRPC leaves a dead backend alone for up to two minutes.
        options = [("grpc.max_reconnect_backoff_ms", 2_000)]
        self._channel = (
            grpc.secure_channel(address, grpc.ssl_channel_credentials(), options)
            if is_secure
            else grpc.insecure_channel(address, options)
        )
        self._metadata = tuple(headers.items())

    def send(self, request: Request) -> Answer:
        try:
            message = _protobuf(request)
        except (ValueError, TypeError, OSError, EOFError, RecursionError, zlib.error, json_format.Error):
            return Answer("rejected", "the body is not OTLP, so gRPC cannot carry it")
        export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(
            f"/opentelemetry.proto.collector.{_SERVICES[request.signal].name}/Export"
        )
        compression = None if request.encoding == "identity" else grpc.Compression.Gzip
        try:
            reply = export(message, TIMEOUT_SECONDS, self._metadata, compression=compression)
        except grpc.RpcError as error:
            code, delay = error.code().name, _retry_delay(error)
            may_retry = code in _GRPC_RETRYABLE or (code == "RESOURCE_EXHAUSTED" and delay is not None)
            return Answer(None if may_retry else "rejected", f"gRPC {code}", delay or 0.0)
        return _accepted(request, reply, is_json=False)

    def close(self) -> None:
        self._channel.close()


def _accepted(request: Request, reply: bytes, *, is_json: bool) -> Answer:
    service = _SERVICES[request.signal]
    response: Any = service.response()
    with suppress(ValueError, DecodeError, json_format.Error):  # some backends answer in their own words
        if is_json:
            json_format.Parse(reply, response, ignore_unknown_fields=True)
        else:
            response.ParseFromString(reply)
    rejected = getattr(response.partial_success, service.rejected)
    return Answer("partial", f"the backend refused {rejected} items") if rejected else Answer("sent")


def _retry_delay(error: grpc.RpcError) -> float | None:
    trailers: Any = error.trailing_metadata()
    retry = error_details_pb2.RetryInfo()
    with suppress(DecodeError):
        status = status_pb2.Status.FromString(dict(trailers or ()).get("grpc-status-details-bin", b""))
        if any(detail.Unpack(retry) for detail in status.details):
            return float(retry.retry_delay.ToNanoseconds() / 1e9)
    return None


def _protobuf(request: Request) -> bytes:
    """The message as gRPC carries it, whichever way HTTP did."""
    body = request.body
    if request.encoding == "gzip":
        body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(_MAX_REQUEST_BYTES + 1)
    elif request.encoding == "deflate":
        body = zlib.decompressobj().decompress(body, _MAX_REQUEST_BYTES + 1)
    if len(body) > _MAX_REQUEST_BYTES:
        raise ValueError("too large")
    if not request.content_type.startswith(_JSON):
        return body
    fields, message = json.loads(body, object_hook=_with_base64_ids), _SERVICES[request.signal].request()
    return json_format.ParseDict(fields, message, ignore_unknown_fields=True).SerializeToString()


def _with_base64_ids(fields: dict[str, Any]) -> dict[str, Any]:
    # OTLP writes ids in hex, where protobuf's own JSON has base64.
    return fields | {
        key: b64encode(bytes.fromhex(fields[key])).decode() for key in _HEX_IDS if fields.get(key)
    }
