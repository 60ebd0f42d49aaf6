"""What both transports do with an OTLP request."""

import asyncio
from collections.abc import Callable
from typing import Literal

from google.protobuf.message import Message

from pickwatch.collector.otlp.reader import SpanReader
from pickwatch.collector.receivers.intake import Intake
from pickwatch.collector.receivers.payloads import decompressed
from pickwatch.collector.receivers.replies import export_response
from pickwatch.events.errors import PickwatchError, UnavailableError
from pickwatch.monitor.batch import Batch

PROTOBUF, JSON = "application/x-protobuf", "application/json"
Signal = Literal["traces", "logs"]
Forward = Callable[[Signal, bytes, str, str], None]


class OtlpService:
    def __init__(self, intake: Intake, reader: SpanReader, forward: Forward | None) -> None:
        self._intake = intake
        self._reader = reader
        self._forward = forward or (lambda *_: None)

    async def export(
        self, signal: Signal, body: bytes, content_type: str = PROTOBUF, encoding: str = "identity"
    ) -> Message:
        logs = signal == "logs"
        read = self._reader.read_logs if logs else self._reader.read_traces

        def decode() -> Batch:
            return Batch(read(decompressed(body, encoding), json=content_type == JSON), logs=logs)

        try:
            receipt = await asyncio.wrap_future(self._intake.submit(decode, len(body)))
        except PickwatchError as error:
            if not isinstance(error, UnavailableError):  # or the client's retry would be forwarded as well
                self._forward(signal, body, content_type, encoding)
            raise
        self._forward(signal, body, content_type, encoding)
        return export_response(receipt, logs=logs)
