"""Two safe ways to write a file: replace it whole, or add to its end."""

import gzip
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


def is_stream(path: Path) -> bool:
    """Whether this is standard output ("-"), a pipe or a device, which holds nothing that could be lost."""
    return str(path) == "-" or (path.exists() and not path.is_file())


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` if the block succeeds, or standard output for "-"."""
    if str(path) == "-":
        yield sys.stdout.buffer
        sys.stdout.flush()
        return
    if is_stream(path):
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)  # a private file stays private
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def append_lines(path: Path, lines: bytes) -> None:
    """Add whole lines in one write, so that other writers of the file lose nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".gz":
        lines = gzip.compress(b"\n" + lines)  # its last line may be unended, and readers skip a blank one
    elif _is_unended(path):
        lines = b"\n" + lines
    with path.open("ab") as file:
        file.write(lines)


def _is_unended(path: Path) -> bool:
    if not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read(1) != b"\n"
