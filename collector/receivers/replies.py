"""What OTLP says to answer, for both transports: https://opentelemetry.io/docs/specs/otlp/"""

from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, cast

from google.protobuf.message import Message
from google.rpc import code_pb2

from pickwatch.collector.receivers.payloads import CAUSES_SHOWN
from pickwatch.events.errors import (
    BadInputError,
    PickwatchError,
    TooLargeError,
    UnauthorizedError,
    UnavailableError,
)
from pickwatch.monitor.batch import Receipt
from pickwatch.monitor.transport.otlp import SERVICES, Signal

RETRY_AFTER_SECONDS = 1


@dataclass(frozen=True)
class Failure:
    http: HTTPStatus
    grpc: int
    outcome: str  # as counted in the metrics


_FAILURES: dict[type[PickwatchError], Failure] = {
    TooLargeError: Failure(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, code_pb2.RESOURCE_EXHAUSTED, "too_large"),
    BadInputError: Failure(HTTPStatus.BAD_REQUEST, code_pb2.INVALID_ARGUMENT, "invalid"),
    UnauthorizedError: Failure(HTTPStatus.UNAUTHORIZED, code_pb2.UNAUTHENTICATED, "unauthorized"),
    # Not 429, which several releases of Python's exporter do not retry.
    UnavailableError: Failure(HTTPStatus.SERVICE_UNAVAILABLE, code_pb2.UNAVAILABLE, "unavailable"),
    PickwatchError: Failure(HTTPStatus.INTERNAL_SERVER_ERROR, code_pb2.INTERNAL, "failed"),
}


def failure_of(error: PickwatchError) -> Failure:
    return next(failure for kind, failure in _FAILURES.items() if isinstance(error, kind))


def export_response(signal: Signal, receipt: Receipt) -> Message:
    """Success, with `partial_success` set only when something was refused."""
    response: Any = SERVICES[signal].response()
    if receipt.refusals:
        setattr(response.partial_success, SERVICES[signal].rejected, len(receipt.refusals))
        response.partial_success.error_message = "; ".join(
            list(dict.fromkeys(receipt.refusals))[:CAUSES_SHOWN]
        )
    return cast(Message, response)
