"""Turns the body of a write request into a batch, or for OTLP hands it to a `SpanReader`."""

import codecs
from collections.abc import Callable
from itertools import accumulate
from typing import Annotated, NamedTuple, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from pickwatch.collector.client.fact_wire import decode_facts
from pickwatch.collector.otlp.reader import SpanReader
from pickwatch.events.errors import BadInputError, TooLargeError
from pickwatch.events.parsing import decision_from, label_from
from pickwatch.monitor.batch import Batch
from pickwatch.monitor.traces.facts import Reading
from pickwatch.monitor.transport.compression import decompressed
from pickwatch.monitor.transport.counting import MAX_RECORDS, TOO_MANY_RECORDS, check_json
from pickwatch.monitor.transport.otlp import JSON, PROTOBUF, Signal, check_size

T = TypeVar("T")
CAUSES_SHOWN = 20
_FEW = Meta(max_length=MAX_RECORDS)
_SMALLEST_FACT_BYTES = 5
_MAX_LOOKUPS = 10_000  # writers wait for them


class _FactsOutline(Struct):
    traces: Annotated[list[Raw], _FEW]
    labels: Annotated[list[Raw], _FEW]


class _TraceOutline(Struct, array_like=True):
    trace_id: Raw
    parents: Annotated[dict[bytes, Raw], _FEW]
    spans: Annotated[list[Raw], _FEW]


class OtlpRequest(NamedTuple):
    signal: Signal
    body: bytes
    content_type: str = PROTOBUF
    encoding: str = "identity"

    @property
    def is_json(self) -> bool:
        return self.content_type == JSON

    def decompressed(self) -> "OtlpRequest":
        return OtlpRequest(self.signal, decompressed(self.body, self.encoding), self.content_type)

    def read_by(self, reader: SpanReader) -> Reading:
        """Once it is decompressed."""
        check_size(self.signal, self.body, json=self.is_json)
        read = reader.read_logs if self.signal == "logs" else reader.read_traces
        return read(self.body, json=self.is_json)


def facts_batch(body: bytes) -> Batch:
    if len(body) > _SMALLEST_FACT_BYTES * MAX_RECORDS and _has_too_many_facts(body):
        raise TooLargeError(TOO_MANY_RECORDS)
    return Batch(decode_facts(body))


def events_batch(body: bytes, *, is_lines: bool) -> Batch:
    decisions, refusals = _records(body, decision_from, is_lines)
    return Batch(decisions=decisions, unread=[("decisions", cause) for cause in refusals])


def labels_batch(body: bytes, *, is_lines: bool) -> Batch:
    labels, refusals = _records(body, label_from, is_lines)
    return Batch(labels=labels, unread=[("labels", cause) for cause in refusals])


def event_ids(body: bytes) -> list[str]:
    try:
        ids: list[str] = msgspec.json.decode(body, type=Annotated[list[str], Meta(max_length=_MAX_LOOKUPS)])
    except ValueError as error:
        raise BadInputError(f"expected a JSON array of event ids: {error}") from None
    return ids


def _has_too_many_facts(body: bytes) -> bool:
    """Counts the spans and labels without decoding them."""
    try:
        outline = msgspec.msgpack.decode(body, type=_FactsOutline)
        traces = map(msgspec.msgpack.Decoder(_TraceOutline).decode, outline.traces)
        sizes = (max(len(trace.parents), len(trace.spans)) for trace in traces)
        return any(total > MAX_RECORDS for total in accumulate(sizes, initial=len(outline.labels)))
    except (ValueError, RecursionError) as error:  # any other fault is left to the decoder
        return f"length <= {MAX_RECORDS}" in str(error)


def _records(body: bytes, parse: Callable[[bytes | Raw], T], is_lines: bool) -> tuple[list[T], list[str]]:
    body = body.removeprefix(codecs.BOM_UTF8)
    texts: list[bytes] | list[Raw] = _lines(body) if is_lines else _elements(body)
    records: list[T] = []
    refusals: list[str] = []
    for number, text in enumerate(texts, 1):
        try:
            if not (isinstance(text, bytes) and not text.strip()):
                records.append(parse(text))
        except BadInputError as error:
            place = f"{'line' if is_lines else 'element'} {number}"
            refusals.append(f"{place}: {error}" if len(refusals) < CAUSES_SHOWN else "cannot be read")
    return records, refusals


def _lines(body: bytes) -> list[bytes]:
    ends = body.count(b"\n")
    if b"\r" in body:
        ends += body.count(b"\r") - body.count(b"\r\n")
    if ends + (not body.endswith((b"\n", b"\r"))) > MAX_RECORDS:
        raise TooLargeError(TOO_MANY_RECORDS)
    check_json(body, record_depth=0, lines=ends + 1)
    return body.splitlines()


def _elements(body: bytes) -> list[Raw]:
    check_json(body, record_depth=1)
    try:
        if body.lstrip().startswith(b"{"):
            return [msgspec.json.decode(body, type=Raw)]
        return msgspec.json.decode(body, type=list[Raw])
    except (ValueError, RecursionError) as error:
        raise BadInputError(
            f"expected a JSON array, or lines sent as application/x-ndjson: {error}"
        ) from None
