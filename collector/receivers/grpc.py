"""OTLP over gRPC."""

from collections.abc import Callable

import grpc
from google.protobuf.duration_pb2 import Duration
from google.rpc import error_details_pb2, status_pb2

from pickwatch.collector.receivers.auth import Guard
from pickwatch.collector.receivers.otlp_service import OtlpService, Signal
from pickwatch.collector.receivers.payloads import MAX_BODY_BYTES
from pickwatch.collector.receivers.replies import RETRY_AFTER_SECONDS, failure_of
from pickwatch.events.errors import PickwatchError, UnavailableError

_SERVICES: dict[Signal, str] = {"traces": "trace.v1.TraceService", "logs": "logs.v1.LogsService"}
_CODES = {code.value[0]: code for code in grpc.StatusCode}
_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_BODY_BYTES),
    ("grpc.so_reuseport", 0),  # or a second sidecar would share the port, and split the evidence
]


def grpc_server(service: OtlpService, guard: Guard, count_request: Callable[[str], None]) -> grpc.aio.Server:
    """A server with no port yet. Messages stay bytes, for the reader's own slim schema to decode."""

    def handler(signal: Signal) -> "grpc.RpcMethodHandler[bytes, bytes]":
        async def export(body: bytes, context: "grpc.aio.ServicerContext[bytes, bytes]") -> bytes:
            metadata = context.invocation_metadata() or ()
            try:
                guard.check_writer(
                    next((str(value) for key, value in metadata if key == "authorization"), "")
                )
                response = await service.export(signal, body)
            except PickwatchError as error:
                failure = failure_of(error)
                count_request(failure.outcome)
                trailers = (
                    _retry_trailers(failure.grpc, str(error)) if isinstance(error, UnavailableError) else ()
                )
                await context.abort(_CODES[failure.grpc], str(error), trailers)
            count_request("accepted")
            return response.SerializeToString()

        return grpc.unary_unary_rpc_method_handler(export)

    handlers = [
        grpc.method_handlers_generic_handler(
            f"opentelemetry.proto.collector.{name}", {"Export": handler(signal)}
        )
        for signal, name in _SERVICES.items()
    ]
    return grpc.aio.server(handlers=handlers, options=_OPTIONS)


def _retry_trailers(code: int, message: str) -> tuple[tuple[str, bytes], ...]:
    retry = error_details_pb2.RetryInfo(retry_delay=Duration(seconds=RETRY_AFTER_SECONDS))
    status = status_pb2.Status(code=code, message=message)
    status.details.add().Pack(retry)
    # Most exporters read the status details. Python's reads a trailer of its own.
    return (
        ("grpc-status-details-bin", status.SerializeToString()),
        ("google.rpc.retryinfo-bin", retry.SerializeToString()),
    )
