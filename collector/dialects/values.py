"""Checks on the values that go into a fact, and tolerant access to JSON of any shape."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final, TypeVar

import msgspec

from pickwatch.events.errors import BadInputError
from pickwatch.events.model import MAX_NAME_LENGTH

T = TypeVar("T")
REDACTED: Final = "__REDACTED__"
# An agent offers the same few tool lists over and over. These two bound a cache at a few megabytes.
_CACHED_TEXTS: Final = 64
_LONGEST_CACHED_TEXT: Final = 128 * 1024
_SAMPLED_CHARACTERS: Final = 32

_decode = msgspec.json.Decoder().decode


def parsed(value: Any) -> Any:
    """JSON text as values, or None if it is not JSON or was cut short. Nested values pass as they are."""
    if type(value) is bytes:  # LangSmith has sent its JSON so
        value = value.decode(errors="replace")
    if not isinstance(value, str):
        return value
    try:
        return _decode(value)
    except (ValueError, RecursionError):
        return _leniently_parsed(value)


def _leniently_parsed(text: str) -> Any:
    # Python writes NaN and JavaScript writes half a surrogate pair, and msgspec takes neither.
    try:
        return json.loads(text) if text.endswith(("]", "}")) else None
    except (ValueError, RecursionError):
        return None


def is_cut_json(value: Any) -> bool:
    """Whether a value begins as JSON and does not parse, so that a length limit is the likely cause."""
    return isinstance(value, str) and value.startswith(("[", "{")) and parsed(value) is None


def remembering(read: Callable[[Any], T]) -> Callable[[Any], T]:
    """`read`, with its answers for recent texts kept."""
    known: dict[str, tuple[str, T]] = {}

    def read_or_recall(value: Any) -> T:
        if type(value) is not str or len(value) > _LONGEST_CACHED_TEXT:
            return read(value)
        # Comparing two long texts is many times cheaper than hashing one, so only a sample is hashed.
        sample = value[:: 1 + len(value) // _SAMPLED_CHARACTERS]
        entry = known.get(sample)
        if entry is None or entry[0] != value:
            if len(known) >= _CACHED_TEXTS:
                known.clear()
            entry = known[sample] = value, read(value)
        return entry[1]

    return read_or_recall


def fields_of(value: Any) -> Mapping[str, Any]:
    return value if type(value) is dict or (value and isinstance(value, Mapping)) else {}


def items_of(value: Any) -> Sequence[Any]:
    return value if type(value) is list or type(value) is tuple else ()


def is_list(value: Any) -> bool:
    return type(value) is list or type(value) is tuple


def text_of(value: Any) -> str:
    return value if isinstance(value, str) else ""


def name_of(value: Any) -> str | None:
    """The name of a tool, a document or a series, or None if there is none. An unusable one is refused."""
    if type(value) is not str:
        return name_of(str(value)) if type(value) is int else None
    if len(value) > MAX_NAME_LENGTH:
        raise BadInputError(f"a name is longer than {MAX_NAME_LENGTH} characters")
    if value.isascii():
        return value if value and value != REDACTED else None
    return value.encode(errors="replace").decode()


def id_of(value: Any) -> str | None:
    """An id that only helps to match spans, so an unusable one is left out and nothing is refused."""
    usable = type(value) is str and 0 < len(value) <= MAX_NAME_LENGTH and value.isascii()
    return value if usable and value != REDACTED else None
