"""The workbench's own versioned records, to and from JSON."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from pickwatch.events.errors import BadInputError

T = TypeVar("T")


def typed(fields: object, record: type[T]) -> T:
    try:
        return msgspec.convert(fields, record, strict=False)
    except msgspec.ValidationError as error:
        raise BadInputError(str(error).replace("`$.", "`")) from None


def versioned(fields: Mapping[str, Any], record: type[T], schema: str) -> T:
    """A record that says it is of this schema. A later version may mean something else by the same fields."""
    if fields.get("schema") != schema:
        raise BadInputError(f"`schema` must be {schema!r}, not {fields.get('schema')!r}")
    return typed(fields, record)


def read_document(path: Path, record: type[T]) -> T:
    try:
        return msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=record)
    except ValueError as error:
        raise BadInputError(f"cannot read {path}: {error}") from None


def as_lines(records: Iterable[object]) -> Iterator[bytes]:
    return (msgspec.json.encode(record) + b"\n" for record in records)


def as_document(document: object) -> list[bytes]:
    return [msgspec.json.format(msgspec.json.encode(document)), b"\n"]
