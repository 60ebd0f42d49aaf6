"""Reading and writing JSONL files."""

import gzip
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec

from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Decision
from pickwatch.events.parsing import decision_from

T = TypeVar("T")
STDIN = "-"


def read_decisions(path: str | Path) -> Iterator[Decision]:
    """The decisions of a log, plain or `.gz`, or of standard input for "-"."""
    for _, decision in read_lines(path, decision_from):
        yield decision


def read_lines(path: str | Path, parse: Callable[[str], T]) -> Iterator[tuple[int, T]]:
    """Each line that is not blank, parsed, with its number. An error names the file and the line."""
    try:
        with _open(path) as lines:
            for number, line in enumerate(lines, 1):
                if not line.isspace():
                    yield number, parse(line)
    except BadInputError as error:
        raise BadInputError(f"{path}, line {number}: {error}") from None
    except UnicodeDecodeError as error:
        raise BadInputError(f"{path} is not UTF-8 text ({error.reason}): save it as UTF-8") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadInputError(f"{path}: {error}") from None


def numbered_lines(path: str | Path) -> Iterator[tuple[int, str]]:
    return read_lines(path, str)


def decision_line(decision: Decision, /, **extra: Any) -> bytes:
    # `pool_size` is always written, since readers of selection/v1 expect the key.
    fields = {"chosen": decision.chosen, "pool_size": None, **msgspec.to_builtins(decision), **extra}
    return msgspec.json.encode(fields) + b"\n"


def _open(path: str | Path) -> IO[str]:
    if str(path) == STDIN:
        return open(sys.stdin.fileno(), encoding="utf-8-sig", closefd=False)
    if Path(path).suffix == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig")
    return Path(path).open(encoding="utf-8-sig")
