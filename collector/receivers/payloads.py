"""Turns the body of a write request into a batch. OTLP itself is read by `SpanReader`."""

import codecs
from collections.abc import Callable
from typing import TypeVar

import msgspec

from pickwatch.collector.client.fact_wire import decode_facts
from pickwatch.events.errors import BadInputError, TooLargeError
from pickwatch.events.parsing import decision_from, label_from
from pickwatch.monitor.batch import Batch
from pickwatch.monitor.transport.counting import MAX_RECORDS, TOO_MANY_RECORDS, check_json

T = TypeVar("T")
CAUSES_SHOWN = 20


def facts_batch(body: bytes) -> Batch:
    return Batch(decode_facts(body))


def events_batch(body: bytes, *, is_lines: bool) -> Batch:
    decisions, refusals = _records(body, decision_from, is_lines)
    return Batch(decisions=decisions, unread=[("decisions", cause) for cause in refusals])


def labels_batch(body: bytes, *, is_lines: bool) -> Batch:
    labels, refusals = _records(body, label_from, is_lines)
    return Batch(labels=labels, unread=[("labels", cause) for cause in refusals])


def _records(
    body: bytes, parse: Callable[[bytes | msgspec.Raw], T], is_lines: bool
) -> tuple[list[T], list[str]]:
    body = body.removeprefix(codecs.BOM_UTF8)
    texts: list[bytes] | list[msgspec.Raw] = _lines(body) if is_lines else _elements(body)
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
    return body.splitlines()


def _elements(body: bytes) -> list[msgspec.Raw]:
    check_json(body, record_depth=1)
    try:
        if body.lstrip().startswith(b"{"):
            return [msgspec.json.decode(body, type=msgspec.Raw)]
        return msgspec.json.decode(body, type=list[msgspec.Raw])
    except (ValueError, RecursionError) as error:
        raise BadInputError(
            f"expected a JSON array, or lines sent as application/x-ndjson: {error}"
        ) from None
