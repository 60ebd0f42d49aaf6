"""Groups more items by key than fit in memory, through a temporary file."""

from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import IO, Any, Final, Generic, TypeVar
from zlib import crc32

import msgspec

from pickwatch.events.errors import BadInputError

T = TypeVar("T")
PARTITIONS: Final = 256
BUFFER_BYTES = 2**15  # for each partition
_encode_into: Final = msgspec.msgpack.Encoder(enc_hook=str).encode_into  # for the strings that numpy makes
_ARRAY: Final = b"\xdd"  # msgpack's mark for an array, which a count of four bytes follows


class Spool(Generic[T]):
    """Takes in items, and then gives out each partition once, with its items in the order that they came.

    Every spool puts a key in the same partition, so several can be read side by side.
    """

    def __init__(self, list_type: Any) -> None:
        self._decode = msgspec.msgpack.Decoder(list_type).decode
        self._buffers = [bytearray() for _ in range(PARTITIONS)]
        self._sizes = [0] * PARTITIONS
        self._extents: list[list[tuple[int, int]]] = [[] for _ in range(PARTITIONS)]
        self._file: IO[bytes] | None = None

    def add(self, key: str, item: T) -> None:
        at = crc32(key.encode()) % PARTITIONS
        buffer = self._buffers[at]
        _encode_into(item, buffer, -1)
        self._sizes[at] += 1
        if len(buffer) > BUFFER_BYTES:
            file = self._file = self._file or TemporaryFile()  # noqa: SIM115 (closed once it has been read)
            self._extents[at].append((file.tell(), file.write(buffer)))
            buffer.clear()

    def __bool__(self) -> bool:
        return any(self._sizes)

    def partitions(self, *, keep: bool = False) -> Iterator[list[T]]:
        """With `keep`, they can be read again."""
        for buffer, size, extents in zip(self._buffers, self._sizes, self._extents, strict=True):
            packed = b"".join([_ARRAY, size.to_bytes(4), *[self._read(*each) for each in extents], buffer])
            if not keep:
                buffer.clear()
            try:
                items: list[T] = self._decode(packed)
            except msgspec.ValidationError as error:  # a record that was made in Python is unchecked till now
                raise BadInputError(f"a decision or a label is invalid: {error}") from None
            yield items
        if self._file is not None and not keep:
            self._file.close()

    def _read(self, start: int, size: int) -> bytes:
        assert self._file is not None
        self._file.seek(start)
        return self._file.read(size)
