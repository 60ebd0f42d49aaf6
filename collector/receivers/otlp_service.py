"""What every way in does with an OTLP request."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from google.protobuf.message import Message

from pickwatch.collector.otlp.reader import SpanReader, log_batches, span_batches
from pickwatch.collector.receivers.intake import Intake
from pickwatch.collector.receivers.payloads import OtlpRequest
from pickwatch.collector.receivers.replies import export_response
from pickwatch.events.errors import PickwatchError, UnavailableError
from pickwatch.monitor.batch import Batch, Receipt
from pickwatch.monitor.traces.facts import Reading
from pickwatch.monitor.transport.otlp import Signal

if TYPE_CHECKING:
    from pickwatch.collector.content.recorder import Recorder
    from pickwatch.collector.receivers.workers import Workers

Forward = Callable[[Signal, bytes, str, str], None]
_WORTH_A_WORKER = 32 * 2**10  # a smaller body costs more to hand over than to read


class OtlpService:
    def __init__(
        self,
        intake: Intake,
        reader: SpanReader,
        forward: Forward | None = None,
        recorder: "Recorder | None" = None,
        workers: "Workers | None" = None,
    ) -> None:
        self._intake = intake
        self._reader = reader
        self._forward = forward or (lambda *_: None)
        self._recorder = recorder
        self._workers = workers

    async def export(self, request: OtlpRequest) -> Message:
        receipt = Receipt()
        try:
            if request.signal != "metrics":  # they show no decision, and are only passed on
                receipt = await self.store(request)
        except PickwatchError as error:
            if not isinstance(error, UnavailableError):  # or the client's retry would be forwarded as well
                self._forward(*request)
            raise
        self._forward(*request)
        return export_response(request.signal, receipt)

    async def store(self, request: OtlpRequest) -> Receipt:
        size = len(request.body)
        if self._workers is None or size < _WORTH_A_WORKER:
            return await self._intake.store(lambda: self._read(request), size)
        with self._intake.reserving(size):
            packed = await self._workers.read(request)
        # Here, since two spans of one response may have gone to two workers.
        return await self._intake.store(
            lambda: self._batch(self._reader.with_twins(packed.unpacked()), request), size
        )

    def _read(self, request: OtlpRequest) -> Batch:
        request = request.decompressed()
        return self._batch(request.read_by(self._reader), request)

    def _batch(self, reading: Reading, request: OtlpRequest) -> Batch:
        is_logs = request.signal == "logs"
        if self._recorder:
            batches = log_batches if is_logs else span_batches
            found = batches(request.decompressed().body, request.is_json, lambda cause: None)
            self._recorder.add(found, is_logs=is_logs)
        return Batch(reading, logs=is_logs)
