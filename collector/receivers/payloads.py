"""Turns the body of a write request into a batch. OTLP itself is read by `SpanReader`."""

import codecs
import io
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import TypeVar

import msgspec
from isal import igzip, isal_zlib

from pickwatch.events.errors import BadInputError, TooLargeError
from pickwatch.events.parsing import decision_from, label_from
from pickwatch.monitor.batch import Batch

T = TypeVar("T")
# What OTLP recommends, before and after decompression.
MAX_BODY_BYTES = 64 * 2**20
TOO_LARGE = f"the request is larger than {MAX_BODY_BYTES >> 20} MiB: send smaller batches"
_BLOCK_BYTES = 4 * 2**20
MAX_LINES = 500_000
CAUSES_SHOWN = 20
ENCODINGS = ("identity", "gzip", "deflate")


def decompressed(body: bytes, encoding: str) -> bytes:
    try:
        if encoding == "gzip":
            stream = igzip.open(io.BytesIO(body))  # type: ignore[no-untyped-call]
            # One read of the whole limit would map that much fresh memory for each request.
            blocks = iter(partial(stream.read, _BLOCK_BYTES), b"")
            body = b"".join(islice(blocks, MAX_BODY_BYTES // _BLOCK_BYTES + 1))
        elif encoding == "deflate":
            inflater = isal_zlib.decompressobj()
            body = inflater.decompress(body, MAX_BODY_BYTES + 1)
            if len(body) <= MAX_BODY_BYTES and not inflater.eof:
                raise EOFError("it ends early")
    except (OSError, EOFError, isal_zlib.error) as error:  # type: ignore[misc]
        raise BadInputError(f"the body is not valid {encoding}: {error}") from None
    if len(body) > MAX_BODY_BYTES:
        raise TooLargeError(TOO_LARGE)
    return body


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
    if body.count(b"\n" if is_lines else b",") > (MAX_LINES if is_lines else 8 * MAX_LINES):
        raise TooLargeError(f"the request has more than {MAX_LINES:,} records: send smaller batches")
    texts: list[bytes] | list[msgspec.Raw] = body.splitlines() if is_lines else _elements(body)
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


def _elements(body: bytes) -> list[msgspec.Raw]:
    try:
        if body.lstrip().startswith(b"{"):
            return [msgspec.json.decode(body, type=msgspec.Raw)]
        return msgspec.json.decode(body, type=list[msgspec.Raw])
    except (ValueError, RecursionError) as error:
        raise BadInputError(
            f"expected a JSON array, or lines sent as application/x-ndjson: {error}"
        ) from None
