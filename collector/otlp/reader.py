"""From the body of an OTLP request to facts."""

from collections.abc import Iterator

from pickwatch.collector.conventions import Conventions
from pickwatch.collector.otlp import json as otlp_json
from pickwatch.collector.otlp import protobuf as otlp_protobuf
from pickwatch.collector.otlp.gathering import Gathering
from pickwatch.collector.otlp.recogniser import Recogniser
from pickwatch.collector.otlp.spans import Batch
from pickwatch.monitor.traces.facts import Reading


class SpanReader:
    """Reads decompressed requests, from any thread.

    A body that cannot be decoded raises `BadInputError`. A bad span or record is only refused.
    Of retrieved documents the top two scores are kept, for their margin, and with `scores` all of them.
    """

    def __init__(self, conventions: Conventions | None = None, *, scores: bool = False) -> None:
        self._recogniser = Recogniser(conventions or Conventions(), scores)

    def read_traces(self, body: bytes, *, json: bool = False) -> Reading:
        gathering = Gathering(self._recogniser)
        for batch in span_batches(body, json, gathering.refuse_undecoded):
            gathering.add_spans(batch)
        return gathering.finish()

    def read_logs(self, body: bytes, *, json: bool = False) -> Reading:
        gathering = Gathering(self._recogniser)
        for batch in log_batches(body, json, gathering.refuse_undecoded):
            gathering.add_logs(batch)
        return gathering.finish()


def span_batches(body: bytes, json: bool, refuse: otlp_json.Refuse) -> Iterator[Batch]:
    return otlp_json.span_batches(body, refuse) if json else otlp_protobuf.span_batches(body)


def log_batches(body: bytes, json: bool, refuse: otlp_json.Refuse) -> Iterator[Batch]:
    return otlp_json.log_batches(body, refuse) if json else otlp_protobuf.log_batches(body)
