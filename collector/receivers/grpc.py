"""OTLP over gRPC."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack

import grpc
from google.protobuf.duration_pb2 import Duration
from google.rpc import error_details_pb2, status_pb2

from pickwatch.collector.receivers import uploads
from pickwatch.collector.receivers.auth import Guard
from pickwatch.collector.receivers.otlp_service import OtlpService
from pickwatch.collector.receivers.payloads import OtlpRequest
from pickwatch.collector.receivers.replies import RETRY_AFTER_SECONDS, failure_of
from pickwatch.events.errors import BadInputError, PickwatchError, UnavailableError
from pickwatch.monitor.transport.compression import MAX_BODY_BYTES
from pickwatch.monitor.transport.otlp import SERVICES, Signal

_CODES = {code.value[0]: code for code in grpc.StatusCode}
_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_BODY_BYTES),
    ("grpc.so_reuseport", 0),  # or a second sidecar would share the port, and split the evidence
    ("grpc.server_handshake_timeout_ms", 10_000),  # a busy client can take several seconds
    ("grpc.max_connection_idle_ms", 30_000),  # a client connects again when it next has a call
]
# A message's size is not known until it has been read, so only a few are read at once.
_READ_AT_ONCE = 2
_TURN_SECONDS = 0.25


def grpc_server(
    service: OtlpService, guard: Guard, count_request: Callable[[str], None], most_connections: int
) -> grpc.aio.Server:
    """A server with no port yet. Messages stay bytes, for the reader's own slim schema to decode."""
    turns = asyncio.Semaphore(_READ_AT_ONCE)

    def handler(signal: Signal) -> "grpc.RpcMethodHandler[bytes, bytes]":
        async def export(_: object, context: "grpc.aio.ServicerContext[bytes, bytes]") -> bytes:
            metadata = context.invocation_metadata() or ()
            try:
                guard.check_writer(
                    next((str(value) for key, value in metadata if key == "authorization"), "")
                )
                response = await service.export(OtlpRequest(signal, await _message(context, turns)))
            except PickwatchError as error:
                failure, cause = failure_of(error), str(error)
                trailers = _retry_trailers(failure.grpc, cause) if isinstance(error, UnavailableError) else ()
            else:
                count_request("accepted")
                return response.SerializeToString()
            # Outside the `except`, or gRPC would keep the error, and with it the message.
            count_request(failure.outcome)
            return await context.abort(_CODES[failure.grpc], cause, trailers)

        # The same on the wire as a unary call, whose message gRPC would read before the token is checked.
        return grpc.stream_unary_rpc_method_handler(export)

    handlers = [
        grpc.method_handlers_generic_handler(each.name, {"Export": handler(signal)})
        for signal, each in SERVICES.items()
    ]
    options = [*_OPTIONS, ("grpc.max_allowed_incoming_connections", most_connections)]
    return grpc.aio.server(handlers=handlers, options=options)


async def _message(context: "grpc.aio.ServicerContext[bytes, bytes]", turns: asyncio.Semaphore) -> bytes:
    """A slow client gives up its turn and goes on without one, so that it holds up no other."""
    await turns.acquire()
    turn = ExitStack()  # which gives it back only once
    turn.callback(turns.release)
    turn.callback(asyncio.get_running_loop().call_later(_TURN_SECONDS, turn.close).cancel)
    try:
        with turn:
            async with asyncio.timeout(uploads.UPLOAD_SECONDS):
                body = await context.read()
    except TimeoutError:
        raise UnavailableError(uploads.TOO_SLOW) from None
    if not isinstance(body, bytes):
        raise BadInputError("the call has no message that can be read")
    return body


def _retry_trailers(code: int, message: str) -> tuple[tuple[str, bytes], ...]:
    retry = error_details_pb2.RetryInfo(retry_delay=Duration(seconds=RETRY_AFTER_SECONDS))
    status = status_pb2.Status(code=code, message=message)
    status.details.add().Pack(retry)
    # Most exporters read the status details. Python's reads a trailer of its own.
    return (
        ("grpc-status-details-bin", status.SerializeToString()),
        ("google.rpc.retryinfo-bin", retry.SerializeToString()),
    )
