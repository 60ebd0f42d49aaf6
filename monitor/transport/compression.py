"""Decompresses a request's body, by any codec that the OpenTelemetry Collector offers, up to the limit."""

import io
import mmap
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

from cramjam import DecompressionError, lz4, snappy, zstd
from isal import igzip, isal_zlib

from pickwatch.events.errors import BadInputError, TooLargeError

# What OTLP recommends, before and after decompression.
MAX_BODY_BYTES = 64 * 2**20
TOO_LARGE = f"the request is larger than {MAX_BODY_BYTES >> 20} MiB: send smaller batches"
_BLOCK_BYTES = 4 * 2**20
_SNAPPY_FRAME = b"\xff\x06\x00\x00sNaPpY"


def decompressed(body: bytes, encoding: str) -> bytes:
    try:
        body = ENCODINGS[encoding](body)
    except (OSError, EOFError, isal_zlib.error, DecompressionError) as error:  # type: ignore[misc]
        raise BadInputError(f"the body is not valid {encoding}: {error}") from None
    if len(body) > MAX_BODY_BYTES:
        raise TooLargeError(TOO_LARGE)
    return body


def _gzip(body: bytes) -> bytes:
    stream = igzip.open(io.BytesIO(body))  # type: ignore[no-untyped-call]
    # One read of the whole limit would map that much fresh memory for each request.
    blocks = iter(partial(stream.read, _BLOCK_BYTES), b"")
    return b"".join(islice(blocks, MAX_BODY_BYTES // _BLOCK_BYTES + 1))


def _zlib(body: bytes) -> bytes:
    inflater = isal_zlib.decompressobj()
    body = inflater.decompress(body, MAX_BODY_BYTES + 1)
    if len(body) <= MAX_BODY_BYTES and not inflater.eof:
        raise EOFError("it ends early")
    return body


def _snappy(body: bytes) -> bytes:
    # Older Collectors send frames under this name, and newer ones a single block.
    if body.startswith(_SNAPPY_FRAME):
        return _bounded(snappy.decompress_into, body)
    if snappy.decompress_raw_len(body) > MAX_BODY_BYTES:
        raise TooLargeError(TOO_LARGE)
    return bytes(snappy.decompress_raw(body))


def _bounded(decompress_into: Callable[[bytes, Any], int], body: bytes) -> bytes:
    with mmap.mmap(-1, MAX_BODY_BYTES) as room:  # only the pages that are written take memory
        try:
            return room[: decompress_into(body, room)]
        except DecompressionError as error:
            if "failed to write" in str(error):
                raise TooLargeError(TOO_LARGE) from None
            raise


ENCODINGS: dict[str, Callable[[bytes], bytes]] = {
    "identity": bytes,
    "gzip": _gzip,
    "deflate": _zlib,
    "zlib": _zlib,
    "zstd": partial(_bounded, zstd.decompress_into),
    "snappy": _snappy,
    "x-snappy-framed": _snappy,
    "lz4": partial(_bounded, lz4.decompress_into),
}
