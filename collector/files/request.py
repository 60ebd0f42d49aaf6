"""One part of a file of traces, which can be read on its own."""

from collections.abc import Callable, Iterable, Iterator
from typing import Self

from msgspec import Struct

from pickwatch.collector.otlp.reader import SpanReader, log_batches, span_batches
from pickwatch.collector.otlp.spans import Batch
from pickwatch.monitor.traces.facts import Reading


class Request(Struct, frozen=True):
    place: str  # for messages
    body: bytes = b""
    json: bool = True
    logs: bool = False
    exported: Callable[[], Iterable[Batch]] | None = None  # in place of a body, where the file is not OTLP

    @classmethod
    def of_json(cls, place: str, body: bytes) -> Iterator[Self]:
        has_logs = b'"resourceLogs"' in body
        if has_logs:
            yield cls(place, body, logs=True)
        if not has_logs or b'"resourceSpans"' in body:
            yield cls(place, body)

    def read(self, reader: SpanReader) -> Reading:
        if self.exported is not None:
            return reader.read_batches(self.exported(), logs=self.logs)
        return (reader.read_logs if self.logs else reader.read_traces)(self.body, json=self.json)

    def spans(self) -> Iterable[Batch]:
        """With their content, for whoever needs more than facts."""
        return () if self.logs else self.batches(lambda cause: None)

    def batches(self, refuse: Callable[[str], None]) -> Iterable[Batch]:
        if self.exported is not None:
            return self.exported()
        return (log_batches if self.logs else span_batches)(self.body, self.json, refuse)
