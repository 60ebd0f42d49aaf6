"""The OTLP requests in a file: one request, or many as the Collector's file exporter writes them."""

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from msgspec import Struct

from pickwatch.collector.otlp.protobuf import holds_logs
from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import STDIN

_GZIP_MAGIC = b"\x1f\x8b"
_LENGTH_BYTES = 4
_HEAD_BYTES = 1024
_BUFFER_BYTES = 2**20
# Protobuf may begin with the bytes of a newline, a brace and a quote, but a letter cannot follow them.
_JSON_START = re.compile(r'\s*(\{\s*("[A-Za-z_$@]|\})|\[\s*[{\]])')
# A line that holds a whole object. An indented document has none.
_JSON_LINE = re.compile(rb'^\{ ?"resource.*\}[ \t\r]*$', re.MULTILINE)


class Request(Struct, frozen=True):
    place: str  # for messages
    body: bytes
    json: bool
    logs: bool


def requests_in(path: str | Path) -> Iterator[Request]:
    """One at a time, so that a long export need not fit in memory."""
    try:
        with _opened(path) as file:
            head = file.read(_HEAD_BYTES)
            encoding = json.detect_encoding(head)
            if _JSON_START.match(head.decode(encoding, errors="ignore")):
                yield from _json_requests(path, _utf8_pieces(head, file, encoding))
            elif head.startswith(b"\0"):
                yield from _framed_requests(path, io.BytesIO(head), file)
            else:
                place, body = (
                    f"{path} (read as protobuf, since it does not begin as JSON)",
                    head + file.read(),
                )
                yield Request(place, body, json=False, logs=holds_logs(body))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadInputError(f"{path}: {error}") from None


@contextmanager
def _opened(path: str | Path) -> Iterator[io.BufferedIOBase]:
    raw = io.FileIO(sys.stdin.fileno(), closefd=False) if str(path) == STDIN else io.FileIO(str(path))
    with io.BufferedReader(raw, _BUFFER_BYTES) as file:
        yield gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP_MAGIC) else file


def _utf8_pieces(head: bytes, rest: io.BufferedIOBase, encoding: str) -> Iterator[bytes]:
    """Each ends where a line does."""
    if encoding != "utf-8":
        return iter([(head + rest.read()).decode(encoding, errors="replace").encode()])
    return chain([head + rest.readline()], rest)


def _json_requests(path: str | Path, pieces: Iterator[bytes]) -> Iterator[Request]:
    for place, body in _documents(path, pieces):
        has_logs = b'"resourceLogs"' in body
        if has_logs:
            yield Request(place, body, json=True, logs=True)
        if not has_logs or b'"resourceSpans"' in body:
            yield Request(place, body, json=True, logs=False)


def _documents(path: str | Path, pieces: Iterator[bytes]) -> Iterable[tuple[str, bytes]]:
    """Each line, if any holds a whole object, or else the file."""
    read = bytearray()
    for piece in pieces:
        read += piece
        if _JSON_LINE.search(piece):
            lines = chain.from_iterable(map(bytes.splitlines, chain([bytes(read)], pieces)))
            return ((f"{path}, line {number}", line) for number, line in enumerate(lines, 1) if line.strip())
    return [(str(path), bytes(read))]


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
