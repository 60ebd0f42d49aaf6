"""From the body of an OTLP request to facts."""

import codecs
from collections.abc import Iterable, Iterator

from pickwatch.collector.conventions import Conventions
from pickwatch.collector.dialects.values import parsed
from pickwatch.collector.otlp import json as otlp_json
from pickwatch.collector.otlp import protobuf as otlp_protobuf
from pickwatch.collector.otlp.foreign import kind_of_bytes, kind_of_json
from pickwatch.collector.otlp.gathering import Gathering
from pickwatch.collector.otlp.recogniser import Recogniser
from pickwatch.collector.otlp.spans import Batch
from pickwatch.events.errors import BadInputError
from pickwatch.monitor.traces.facts import Reading


class SpanReader:
    """Reads decompressed requests, from any thread.

    A body that cannot be decoded raises `BadInputError`. A bad span or record is only refused.
    Of retrieved documents the top two scores are kept, for their margin, and with `scores` all of them.
    """

    def __init__(
        self, conventions: Conventions | None = None, *, scores: bool = False, joins_twins: bool = True
    ) -> None:
        self._recogniser = Recogniser(conventions or Conventions(), scores, joins_twins)

    def with_twins(self, reading: Reading) -> Reading:
        """For a reading by one of several readers that do not join them."""
        self._recogniser.join_twins(reading.traces)
        return reading

    def read_traces(self, body: bytes, *, json: bool = False) -> Reading:
        gathering = Gathering(self._recogniser)
        for batch in span_batches(body, json, gathering.refuse_undecoded):
            gathering.add_spans(batch)
        return _unless_foreign(gathering.finish(), body, json, "resourceSpans")

    def read_batches(self, batches: Iterable[Batch], *, logs: bool = False) -> Reading:
        """Spans or log records that came in another format."""
        gathering = Gathering(self._recogniser)
        for batch in batches:
            (gathering.add_logs if logs else gathering.add_spans)(batch)
        return gathering.finish()

    def read_logs(self, body: bytes, *, json: bool = False) -> Reading:
        gathering = Gathering(self._recogniser)
        for batch in log_batches(body, json, gathering.refuse_undecoded):
            gathering.add_logs(batch)
        return _unless_foreign(gathering.finish(), body, json, "resourceLogs")


def _unless_foreign(reading: Reading, body: bytes, json: bool, key: str) -> Reading:
    """Both encodings skip the fields that they do not know, so anything may pass for an empty request."""
    if reading.items or not body:
        return reading
    if json and (fields := parsed(body.strip().removeprefix(codecs.BOM_UTF8))) and key not in fields:
        raise BadInputError(f"the request has no `{key}`: it seems to be {kind_of_json(fields)}")
    if not json and not body.startswith(b"\n"):
        raise BadInputError(
            f"the request is not OTLP protobuf: it seems to be {kind_of_bytes(body) or 'something else'}"
        )
    return reading


def span_batches(body: bytes, json: bool, refuse: otlp_json.Refuse) -> Iterator[Batch]:
    return otlp_json.span_batches(body, refuse) if json else otlp_protobuf.span_batches(body)


def log_batches(body: bytes, json: bool, refuse: otlp_json.Refuse) -> Iterator[Batch]:
    return otlp_json.log_batches(body, refuse) if json else otlp_protobuf.log_batches(body)
