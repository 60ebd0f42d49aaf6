"""One attempt at an OTLP export, and what its answer means: https://opentelemetry.io/docs/specs/otlp/"""

import json
import threading
from base64 import b64encode
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import grpc
import urllib3
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2

from pickwatch.events.errors import BadInputError
from pickwatch.monitor.transport.compression import decompressed
from pickwatch.monitor.transport.otlp import JSON, SERVICES, Signal, check_size

Delivery = Literal["sent", "partial", "rejected", "dropped"]

TIMEOUT_SECONDS = 30.0
_MAX_REPLY_BYTES = _SMALL_BYTES = 4 * 2**20
_LARGE_AT_ONCE = 4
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
            return _accepted(request, reply, is_json=JSON in response.headers.get("Content-Type", ""))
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
        # The queue is bounded in compressed bytes, so these bound what decompressing and converting add.
        self._one_at_a_time, self._few_large = threading.Lock(), threading.Semaphore(_LARGE_AT_ONCE)

    def send(self, request: Request) -> Answer:
        with ExitStack() as stack:
            with self._one_at_a_time:
                try:
                    message = _protobuf(request)
                except (ValueError, TypeError, RecursionError, json_format.Error):
                    return Answer(
                        "rejected", "the body is not OTLP within the limits, so gRPC cannot carry it"
                    )
                if len(message) > len(request.body) + _SMALL_BYTES:
                    stack.enter_context(self._few_large)
            return self._export(request, message)

    def _export(self, request: Request, message: bytes) -> Answer:
        export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(
            f"/{SERVICES[request.signal].name}/Export"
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
    service = SERVICES[request.signal]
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
    body, is_json = decompressed(request.body, request.encoding), request.content_type.startswith(JSON)
    if not is_json:
        return body
    check_size(request.signal, body, json=True)
    fields, message = json.loads(body, object_hook=_with_base64_ids), SERVICES[request.signal].request()
    return json_format.ParseDict(fields, message, ignore_unknown_fields=True).SerializeToString()


def _with_base64_ids(fields: dict[str, Any]) -> dict[str, Any]:
    # OTLP writes ids in hex, where protobuf's own JSON has base64.
    return fields | {
        key: b64encode(bytes.fromhex(fields[key])).decode() for key in _HEX_IDS if fields.get(key)
    }
