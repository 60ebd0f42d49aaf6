"""Groups more items by key than fit in memory, through a temporary file."""

from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import IO, Any, Final, Generic, TypeVar
from zlib import crc32

import msgspec

from pickwatch.events.errors import BadInputError

T = TypeVar("T")
PARTITIONS: Final = 256
MOST_HELD = 16_384
_encode: Final = msgspec.msgpack.Encoder(enc_hook=str).encode  # for the strings that numpy makes


class Spool(Generic[T]):
    """Takes in items, and then gives out each partition once, with its items in the order that they came.

    Every spool puts a key in the same partition, so several can be read side by side.
    """

    def __init__(self, list_type: Any) -> None:
        self._decode = msgspec.msgpack.Decoder(list_type).decode
        self._held: list[list[T]] = [[] for _ in range(PARTITIONS)]
        self._room = MOST_HELD
        self._file: IO[bytes] | None = None
        self._extents: list[list[tuple[int, int]]] = [[] for _ in range(PARTITIONS)]

    def add(self, key: str, item: T) -> None:
        self._held[crc32(key.encode()) % PARTITIONS].append(item)
        self._room -= 1
        if not self._room:
            self._spill()

    def partitions(self) -> Iterator[list[T]]:
        for held, extents in zip(self._held, self._extents, strict=True):
            items: list[T] = []
            for start, size in extents:
                items += self._read(start, size)
            items += held
            held.clear()
            yield items
        if self._file is not None:
            self._file.close()

    def _spill(self) -> None:
        file = self._file = self._file or TemporaryFile()  # noqa: SIM115 (closed once it has been read)
        for held, extents in zip(self._held, self._extents, strict=True):
            extents.append((file.tell(), file.write(_encode(held))))
            held.clear()
        self._room = MOST_HELD

    def _read(self, start: int, size: int) -> list[T]:
        assert self._file is not None
        self._file.seek(start)
        try:
            items: list[T] = self._decode(self._file.read(size))
        except msgspec.ValidationError as error:  # a record that was made in Python has not been checked yet
            raise BadInputError(f"a decision or a label is invalid: {error}") from None
        return items
