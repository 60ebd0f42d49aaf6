"""OTLP over gRPC."""

import asyncio
from collections.abc import Awaitable, Callable

import grpc
from google.protobuf.duration_pb2 import Duration
from google.rpc import error_details_pb2, status_pb2

from pickwatch.collector.intake import Intake
from pickwatch.collector.payloads import MAX_BODY_BYTES
from pickwatch.collector.reader import SpanReader
from pickwatch.collector.replies import RETRY_AFTER_SECONDS, export_response, failure_of
from pickwatch.events.errors import PickwatchError, UnavailableError
from pickwatch.monitor.step import Batch

_CODES = {code.value[0]: code for code in grpc.StatusCode}
_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_BODY_BYTES),
    ("grpc.so_reuseport", 0),  # or a second sidecar would share the port, and split the evidence
]


def grpc_server(intake: Intake, reader: SpanReader) -> grpc.aio.Server:
    """A server with no port yet. Messages stay bytes, for the reader's own slim schema to decode."""
    services = {
        "trace.v1.TraceService": _export(intake, lambda body: Batch(reader.read_traces(body)), logs=False),
        "logs.v1.LogsService": _export(
            intake, lambda body: Batch(reader.read_logs(body), logs=True), logs=True
        ),
    }
    handlers = [
        grpc.method_handlers_generic_handler(
            f"opentelemetry.proto.collector.{name}", {"Export": grpc.unary_unary_rpc_method_handler(export)}
        )
        for name, export in services.items()
    ]
    return grpc.aio.server(handlers=handlers, options=_OPTIONS)


def _export(
    intake: Intake, decode: Callable[[bytes], Batch], *, logs: bool
) -> Callable[[bytes, "grpc.aio.ServicerContext[bytes, bytes]"], Awaitable[bytes]]:
    async def export(body: bytes, context: "grpc.aio.ServicerContext[bytes, bytes]") -> bytes:
        try:
            receipt = await asyncio.wrap_future(intake.submit(lambda: decode(body), len(body)))
        except PickwatchError as error:
            failure = failure_of(error)
            intake.count_request(failure.outcome)
            trailers = (
                _retry_trailers(failure.grpc, str(error)) if isinstance(error, UnavailableError) else ()
            )
            await context.abort(_CODES[failure.grpc], str(error), trailers)
        intake.count_request("accepted")
        return export_response(receipt, logs=logs).SerializeToString()

    return export


def _retry_trailers(code: int, message: str) -> tuple[tuple[str, bytes], ...]:
    retry = error_details_pb2.RetryInfo(retry_delay=Duration(seconds=RETRY_AFTER_SECONDS))
    status = status_pb2.Status(code=code, message=message)
    status.details.add().Pack(retry)
    # Most exporters read the status details. Python's reads a trailer of its own.
    return (
        ("grpc-status-details-bin", status.SerializeToString()),
        ("google.rpc.retryinfo-bin", retry.SerializeToString()),
    )
