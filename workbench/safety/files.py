"""JSON as Python writes it, read so that one bad record does not hide the rest."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from pickwatch.events.atomic import append_lines
from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import numbered_lines
from pickwatch.workbench.records import typed

T = TypeVar("T")
Fields = dict[str, Any]


def fields_of(text: str | bytes) -> Fields:
    # msgspec refuses NaN, which agentdescent may write in a field that we only carry along.
    try:
        return typed(json.loads(text), Fields)
    except (ValueError, RecursionError) as error:
        raise BadInputError(str(error)) from None


def readable_lines(path: Path, parse: Callable[[Fields], T], unreadable: list[str]) -> Iterator[T]:
    """Each line that can be parsed. The others are described in `unreadable`."""
    for number, line in numbered_lines(path):
        try:
            yield parse(fields_of(line))
        except BadInputError as error:
            unreadable.append(f"{path}, line {number}: {error}")


def append_line(path: Path, fields: Fields) -> None:
    append_lines(path, json.dumps(fields).encode() + b"\n")
