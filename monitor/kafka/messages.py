"""What crosses the topics: facts, decisions, labels and counts, and never a prompt."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from itertools import groupby
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from pickwatch.events.errors import BadInputError, PickwatchError, TooLargeError
from pickwatch.monitor.counts.changes import Changes, SavedCounters
from pickwatch.monitor.kafka.clients import MAX_MESSAGE_BYTES
from pickwatch.monitor.pipeline.by_unit import SERIES_KEY_BYTES
from pickwatch.monitor.pipeline.outcome import Series
from pickwatch.monitor.pipeline.records import StageInputs, UnitRecord

T = TypeVar("T")
FORMAT_VERSION = 2
HEAD_KEY = b"head"
_MAGIC = b"pkw"
_HEADER = _MAGIC + bytes([FORMAT_VERSION])
MESSAGE_BYTES = 2**19  # what is aimed at; one large record can take more
_LARGEST_VALUE = MAX_MESSAGE_BYTES - 2**10


class Work(Struct, array_like=True, omit_defaults=True, gc=False):
    """Input for one partition. Its time of receipt is the broker's, since a publisher's clock may be wild."""

    inputs: StageInputs
    resets: dict[Series, float] = {}  # the new epochs


class Entry(Struct, array_like=True, omit_defaults=True, gc=False):
    """One line of the journal: changes to the counts, and the offset that they bring a partition to."""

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


def work_by_partition(inputs: StageInputs, partitions: int) -> list[tuple[int, bytes]]:
    """Messages for the partitions that own the keys."""
    parts = defaultdict[int, list[tuple[int, bytes, object]]](list)
    for stage, updates in enumerate(inputs):
        for key, update in updates.items():
            parts[zlib.crc32(key) % partitions].append((stage, key, update))
    return [(partition, value) for partition, part in parts.items() for value in _packed(part, _work)]


def journal_entries(changes: Changes, progress: dict[int, int]) -> list[bytes]:
    """One entry if it can fit, so that no reader sees half of a round."""
    if len(whole := pack(Entry(changes, progress))) <= _LARGEST_VALUE:
        return [whole]

    def entry(counts: list[tuple[Series, Any, int, int]]) -> Entry:
        part = defaultdict[Series, list[Any]](list)
        for series, key, tick, count in counts:
            part[series].append((key, {tick: count}))
        return Entry({series: replace(changes[series], counts=each) for series, each in part.items()})

    counts = [
        (series, key, *amount)
        for series, change in changes.items()
        for key, amounts in change.entries()
        for amount in amounts.items()
    ]
    closing = Entry({series: replace(change, counts=[]) for series, change in changes.items()}, progress)
    return [*_packed(counts, entry), pack(closing)]


def counters_parts(key: bytes, counters: SavedCounters) -> dict[bytes, bytes]:
    packed = zlib.compress(pack(counters), 1)
    starts = range(0, len(packed), MESSAGE_BYTES)
    return {
        key + part.to_bytes(4): packed[start : start + MESSAGE_BYTES] for part, start in enumerate(starts)
    }


def counters_in(parts: dict[bytes, bytes]) -> Iterator[SavedCounters]:
    for _, keys in groupby(sorted(parts), key=lambda key: key[:SERIES_KEY_BYTES]):
        # This stops at the end of the stream, before any parts left over from a larger version.
        yield unpack(zlib.decompressobj().decompress(b"".join(parts[key] for key in keys)), SavedCounters)


def _work(update: list[tuple[int, bytes, object]]) -> Work:
    inputs = StageInputs()
    stages = list(inputs)
    for stage, key, item in update:
        stages[stage][key] = item
    return Work(inputs)


def _packed(items: list[T], message: Callable[[list[T]], object]) -> list[bytes]:
    """As few messages as halving needs."""
    whole, half = pack(message(items)), len(items) // 2
    if len(whole) > MESSAGE_BYTES and half:
        return _packed(items[:half], message) + _packed(items[half:], message)
    if len(whole) > _LARGEST_VALUE:
        raise TooLargeError(f"the input for one trace or event id passes {MAX_MESSAGE_BYTES >> 20} MiB")
    return [whole]


@cache
def _decoder(kind: type[T]) -> "msgspec.msgpack.Decoder[T]":
    return msgspec.msgpack.Decoder(kind)
