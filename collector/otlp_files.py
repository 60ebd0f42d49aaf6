"""The OTLP requests in a file: one request, or many as the Collector's file exporter writes them."""

import gzip
import json
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from pickwatch.collector.otlp_protobuf import holds_logs
from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import STDIN

_GZIP_MAGIC = b"\x1f\x8b"
_LENGTH_BYTES = 4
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
    content = _content(path)
    encoding = json.detect_encoding(content)
    if _JSON_START.match(content[:1024].decode(encoding, errors="ignore")):
        yield from _json_requests(path, content, encoding)
    elif content.startswith(b"\0"):
        yield from _framed_requests(path, content)
    else:
        yield Request(
            f"{path} (read as protobuf, since it does not begin as JSON)",
            content,
            json=False,
            logs=holds_logs(content),
        )


def _content(path: str | Path) -> bytes:
    content = sys.stdin.buffer.read() if str(path) == STDIN else Path(path).read_bytes()
    try:
        return gzip.decompress(content) if content.startswith(_GZIP_MAGIC) else content
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadInputError(f"{path}: {error}") from None


def _json_requests(path: str | Path, content: bytes, encoding: str) -> Iterator[Request]:
    if encoding != "utf-8":
        content = content.decode(encoding, errors="replace").encode()
    documents = [(str(path), content)]
    if _JSON_LINE.search(content):
        lines = enumerate(content.splitlines(), 1)
        documents = [(f"{path}, line {number}", line) for number, line in lines if line.strip()]
    for place, body in documents:
        has_logs = b'"resourceLogs"' in body
        if has_logs:
            yield Request(place, body, json=True, logs=True)
        if not has_logs or b'"resourceSpans"' in body:
            yield Request(place, body, json=True, logs=False)


def _framed_requests(path: str | Path, content: bytes) -> Iterator[Request]:
    """The file exporter puts each request's length first. Protobuf itself never begins with a zero."""
    at = 0
    while at < len(content):
        start = at + _LENGTH_BYTES
        end = start + int.from_bytes(content[at:start])
        if end > len(content):
            raise BadInputError(f"{path}: the request at byte {at} is cut short")
        body = content[start:end]
        yield Request(f"{path}, byte {at}", body, json=False, logs=holds_logs(body))
        at = end
