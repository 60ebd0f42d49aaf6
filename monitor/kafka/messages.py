"""What crosses the topics: facts, decisions, labels and counts, and never a prompt."""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import TypeVar

import msgspec
from msgspec import Struct

from pickwatch.events.errors import BadInputError, PickwatchError
from pickwatch.monitor.by_unit import UnitRecord
from pickwatch.monitor.inboxes import Inboxes
from pickwatch.monitor.ledger import Changes
from pickwatch.monitor.outcome import Series

T = TypeVar("T")
FORMAT_VERSION = 1
HEAD_KEY = b"head"
_MAGIC = b"pkw"
_HEADER = _MAGIC + bytes([FORMAT_VERSION])
_KEYS_PER_MESSAGE = 1_000


class Work(Struct, array_like=True, omit_defaults=True, gc=False):
    """Input for one partition."""

    received: float
    inboxes: Inboxes
    resets: list[Series] = []


class Entry(Struct, array_like=True, omit_defaults=True, gc=False):
    """One line of the journal: changes to the tallies, and the offset that they bring a partition to."""

    changes: Changes
    progress: dict[int, int] = {}


class Head(Struct, array_like=True, gc=False):
    """Closes a checkpoint."""

    position: int  # the last entry of the journal that it includes
    progress: dict[int, int]


class NewerFormatError(PickwatchError):
    """Skipping such a message would lose it, so work stops until this replica is upgraded."""


def pack(message: object) -> bytes:
    return _HEADER + msgspec.msgpack.encode(message)


def unpack(value: bytes | None, kind: type[T]) -> T:
    if value is None or len(value) <= len(_HEADER) or not value.startswith(_MAGIC):
        raise BadInputError("it is not a message of pickwatch's")
    if (version := value[len(_MAGIC)]) > FORMAT_VERSION:
        raise NewerFormatError(f"Kafka holds format {version}, and this release reads up to {FORMAT_VERSION}")
    try:
        message: T = _decoder(kind).decode(memoryview(value)[len(_HEADER) :])  # type: ignore[arg-type]
    except (ValueError, RecursionError) as error:
        raise BadInputError(str(error)) from None
    return message


def unpack_query(value: bytes | None) -> UnitRecord:
    _, record = unpack(value, tuple[float, bytes])
    return unpack(_HEADER + record, UnitRecord)


def by_partition(inboxes: Inboxes, partitions: int, now: float) -> Iterator[tuple[int, bytes]]:
    """Messages for the partitions that own the keys."""
    parts = defaultdict[int, Inboxes](Inboxes)
    sizes = defaultdict[int, int](int)
    for name, inbox in zip(Inboxes.__struct_fields__, inboxes, strict=True):
        for key, news in inbox.items():
            partition = zlib.crc32(key) % partitions
            getattr(parts[partition], name)[key] = news
            sizes[partition] += 1
            if sizes[partition] % _KEYS_PER_MESSAGE == 0:
                yield partition, pack(Work(now, parts.pop(partition)))
    yield from ((partition, pack(Work(now, part))) for partition, part in parts.items())


@cache
def _decoder(kind: type[T]) -> "msgspec.msgpack.Decoder[T]":
    return msgspec.msgpack.Decoder(kind)
