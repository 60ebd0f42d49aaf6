"""Hands each OTLP request to the recorder."""

from pickwatch.collector.content.recorder import Recorder
from pickwatch.collector.conventions import Conventions
from pickwatch.collector.otlp.reader import SpanReader, log_batches, span_batches
from pickwatch.monitor.traces.facts import Reading


class RecordingReader(SpanReader):
    """Records what it reads, whichever transport brought it."""

    def __init__(self, recorder: Recorder, conventions: Conventions, *, scores: bool) -> None:
        super().__init__(conventions, scores=scores)
        self._recorder = recorder

    def read_traces(self, body: bytes, *, json: bool = False) -> Reading:
        reading = super().read_traces(body, json=json)
        self._recorder.add(span_batches(body, json, lambda cause: None))
        return reading

    def read_logs(self, body: bytes, *, json: bool = False) -> Reading:
        reading = super().read_logs(body, json=json)
        self._recorder.add(log_batches(body, json, lambda cause: None), is_logs=True)
        return reading
