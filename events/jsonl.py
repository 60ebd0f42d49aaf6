"""Reading and writing logs: JSONL, and the same records as a JSON array or a table."""

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, dropwhile
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Decision
from pickwatch.events.parsing import LENIENT_JSON, decision_from
from pickwatch.events.sheets.tables import Cells, is_header, is_table, table_rows

T = TypeVar("T")
Entry = str | Mapping[str, Any]  # a line of JSONL, an element of an array, or the `Cells` of a row
STDIN = "-"
_GZIP_MAGIC = b"\x1f\x8b"
_BUFFER_BYTES = 2**16
_BETWEEN_VALUES = re.compile(r"[\s,\[\]]*")


def read_decisions(path: str | Path) -> Iterator[Decision]:
    """The decisions of a log, plain or gzipped, or of standard input for "-"."""
    with entries_in(path) as entries:
        for number, entry in entries:
            try:
                yield decision_from(entry.fields() if type(entry) is Cells else entry)
            except BadInputError as error:
                refuse_unless_blank(path, number, entry, error)


def read_lines(path: str | Path, parse: Callable[[str], T]) -> Iterator[tuple[int, T]]:
    """Each line that is not blank, parsed, with its number. An error names the file and the line."""
    with _text(path) as file:
        for number, line in enumerate(file, 1):
            try:
                if not line.isspace():
                    yield number, parse(line)
            except BadInputError as error:
                refuse_unless_blank(path, number, line, error)


def numbered_lines(path: str | Path) -> Iterator[tuple[int, str]]:
    return read_lines(path, str)


@contextmanager
def entries_in(path: str | Path, as_table: bool = False) -> Iterator[Iterator[tuple[int, Entry]]]:
    """The records of a log by line number, blank lines among them. Its first line shows its form."""
    as_table = as_table or is_table(Path(path))
    with _text(path) as file:
        rest = enumerate(file, 1)
        number, first = next(dropwhile(lambda each: each[1].isspace(), rest), (0, "\n"))
        lines = chain([(number, first)], rest)
        if first.lstrip().startswith("[") or first.strip() == "{":
            yield json_values(path, "\n" * (number - 1) + first + file.read())
        elif number and not first.lstrip().startswith("{") and (as_table or is_header(first)):
            yield table_rows(path, lines)
        else:
            yield lines


def is_blank_line(entry: Entry) -> bool:
    return isinstance(entry, str) and entry.isspace()


def refuse_unless_blank(path: str | Path, number: int, entry: Entry, error: BadInputError) -> None:
    """Blank lines are rare, so they are looked for only among those that fail."""
    if not is_blank_line(entry):
        raise BadInputError(f"{path}, line {number}: {error}") from None


def json_values(path: str | Path, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """The objects of an array, or several that follow each other, each with the number of its first line."""
    at = depth = counted = 0
    number = 1
    while (between := _BETWEEN_VALUES.match(text, at)) and between.end() < len(text):
        depth += between[0].count("[") - between[0].count("]")
        number, counted = number + text.count("\n", counted, between.end()), between.end()
        try:
            value, at = LENIENT_JSON.raw_decode(text, between.end())
        except (json.JSONDecodeError, RecursionError) as error:
            raise BadInputError(f"{path} is not whole JSON: {error}") from None
        if not isinstance(value, dict):
            raise BadInputError(f"{path}, line {number}: expected a JSON object, not {value!r:.40}")
        yield number, value
    if depth + text.count("[", at) != text.count("]", at):
        raise BadInputError(f"{path} is not whole JSON: its array does not end")


def decision_line(decision: Decision, /, **extra: Any) -> bytes:
    # `pool_size` is always written, since readers of selection/v1 expect the key.
    fields = {"chosen": decision.chosen, "pool_size": None, **msgspec.to_builtins(decision), **extra}
    return msgspec.json.encode(fields) + b"\n"


@contextmanager
def opened(path: str | Path) -> Iterator[Any]:
    """The bytes of a file or of standard input, unzipped if they are gzip, whatever the file is called."""
    raw = io.FileIO(sys.stdin.fileno(), closefd=False) if str(path) == STDIN else io.FileIO(str(path))
    try:
        with io.BufferedReader(raw, _BUFFER_BYTES) as file:
            yield gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP_MAGIC) else file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadInputError(f"{path}: {error}") from None


@contextmanager
def _text(path: str | Path) -> Iterator[io.TextIOWrapper]:
    try:
        with opened(path) as file, io.TextIOWrapper(file, encoding="utf-8-sig") as text:
            yield text
    except UnicodeDecodeError as error:
        raise BadInputError(f"{path} is not UTF-8 text ({error.reason}): save it as UTF-8") from None
