"""The requests in a file of traces: OTLP as an SDK or the Collector writes it, or another tool's export."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from pickwatch.collector.files.exports import Exports
from pickwatch.collector.files.request import Request
from pickwatch.collector.otlp.foreign import kind_of_bytes
from pickwatch.collector.otlp.protobuf import holds_logs
from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import opened

_LENGTH_BYTES = 4
_HEAD_BYTES = 1024
_LINES_TRIED = 10
# Protobuf may begin with the bytes of a newline, a brace and a quote, but a letter cannot follow them.
_JSON_START = re.compile(r'\s*(\{\s*("[A-Za-z_$@]|\})|\[\s*[{\[\]])')
# A line that holds a whole object. An indented document has none.
_JSON_LINE = re.compile(rb'^\{ ?".*\}[ \t\r]*$', re.MULTILINE)
# Inside one JSON value, a comma would stand here.
_BETWEEN_DOCUMENTS = re.compile(rb"(?<=[}\]])[ \t\r]*\n\s*(?=[{\[])")
_OTLP_START = re.compile(rb'\s*\{\s*"resource(Spans|Logs)"')
# The console exporter's spans and log records, among whatever else the program printed.
_PRINTED_START = re.compile(rb'^\{\r?\n    ("name": .*\n    "context": |"body": )', re.MULTILINE)
_PRINTED = re.compile(rb'^\{\r?\n    "(?:name|body)": .*\n(?:    .*\n)+\}', re.MULTILINE)


def requests_in(path: str | Path) -> Iterator[Request]:
    """One at a time, so that a long export need not fit in memory."""
    with opened(path) as file:
        head = file.read(_HEAD_BYTES)
        encoding = json.detect_encoding(head)
        if _JSON_START.match(head.decode(encoding, errors="ignore")):
            yield from _json_requests(_documents(path, _utf8_pieces(head, file, encoding)))
        elif head.startswith(b"\0"):
            yield from _framed_requests(path, io.BytesIO(head), file)
        else:
            yield from _other_requests(path, head + file.read(), encoding)


def _other_requests(path: str | Path, body: bytes, encoding: str) -> Iterator[Request]:
    text = body if encoding == "utf-8" else body.decode(encoding, errors="replace").encode()
    if _PRINTED_START.search(text):
        yield from _json_requests((str(path), span) for span in _PRINTED.findall(text))
    elif kind := kind_of_bytes(text):
        raise BadInputError(f"{path} holds no spans that can be read: it seems to be {kind}")
    else:
        place = f"{path} (read as protobuf, since it does not begin as JSON)"
        yield Request(place, body, json=False, logs=holds_logs(body))


def _utf8_pieces(head: bytes, rest: io.BufferedIOBase, encoding: str) -> Iterator[bytes]:
    """Each ends where a line does."""
    if encoding != "utf-8":
        return iter([(head + rest.read()).decode(encoding, errors="replace").encode()])
    return chain([head + rest.readline()], rest)


def _json_requests(documents: Iterable[tuple[str, bytes]]) -> Iterator[Request]:
    exports = Exports()
    for place, body in documents:
        yield from Request.of_json(place, body) if _OTLP_START.match(body) else exports.read(place, body)
    yield from exports.finish()


def _documents(path: str | Path, pieces: Iterator[bytes]) -> Iterable[tuple[str, bytes]]:
    """Each line, if one of the first holds a whole object, or else each value in the file."""
    start = b"".join(islice(pieces, _LINES_TRIED))
    if _PRINTED_START.search(start):
        return [(str(path), each) for each in _PRINTED.findall(b"".join([start, *pieces]))]
    if _JSON_LINE.search(start) and not start.lstrip().startswith(b"["):
        lines = chain.from_iterable(map(bytes.splitlines, chain([start], pieces)))
        return ((f"{path}, line {number}", line) for number, line in enumerate(lines, 1) if line.strip())
    return [(str(path), each) for each in _BETWEEN_DOCUMENTS.split(b"".join([start, *pieces]))]


def _framed_requests(path: str | Path, head: io.BytesIO, rest: io.BufferedIOBase) -> Iterator[Request]:
    """The file exporter puts each request's length first. Protobuf itself never begins with a zero."""

    def read(size: int) -> bytes:
        start = head.read(size)
        return start + rest.read(size - len(start))

    at = 0
    while length := read(_LENGTH_BYTES):
        size = int.from_bytes(length)
        if len(length) < _LENGTH_BYTES or len(body := read(size)) < size:
            raise BadInputError(f"{path}: the request at byte {at} is cut short")
        yield Request(f"{path}, byte {at}", body, json=False, logs=holds_logs(body))
        at += _LENGTH_BYTES + size
