"""What both transports do with an OTLP request."""

from collections.abc import Callable

from google.protobuf.message import Message

from pickwatch.collector.otlp.reader import SpanReader
from pickwatch.collector.receivers.intake import Intake
from pickwatch.collector.receivers.replies import export_response
from pickwatch.events.errors import PickwatchError, UnavailableError
from pickwatch.monitor.batch import Batch, Receipt
from pickwatch.monitor.transport.compression import decompressed
from pickwatch.monitor.transport.otlp import JSON, PROTOBUF, Signal, check_size

Forward = Callable[[Signal, bytes, str, str], None]


class OtlpService:
    def __init__(self, intake: Intake, reader: SpanReader, forward: Forward | None) -> None:
        self._intake = intake
        self._reader = reader
        self._forward = forward or (lambda *_: None)

    async def export(
        self, signal: Signal, body: bytes, content_type: str = PROTOBUF, encoding: str = "identity"
    ) -> Message:
        def decode() -> Batch:
            return otlp_batch(self._reader, signal, decompressed(body, encoding), json=content_type == JSON)

        receipt = Receipt()
        try:
            if signal != "metrics":  # they show no decision, and are only passed on
                receipt = await self._intake.store(decode, len(body))
        except PickwatchError as error:
            if not isinstance(error, UnavailableError):  # or the client's retry would be forwarded as well
                self._forward(signal, body, content_type, encoding)
            raise
        self._forward(signal, body, content_type, encoding)
        return export_response(signal, receipt)


def otlp_batch(reader: SpanReader, signal: Signal, body: bytes, *, json: bool) -> Batch:
    check_size(signal, body, json=json)
    read = reader.read_logs if signal == "logs" else reader.read_traces
    return Batch(read(body, json=json), logs=signal == "logs")
