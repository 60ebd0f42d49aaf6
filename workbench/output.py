"""Writes a log whole or not at all, and shows the progress of long work."""

import gzip
import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import IO, TypeVar

from pickwatch.events.atomic import replacing

T = TypeVar("T")


def write_lines(path: str | Path, lines: Iterable[bytes]) -> None:
    """Gzipped if the name ends in .gz, since that is how it will be read."""
    path = Path(path)
    with replacing(path) as file, _gzipping(file) if path.suffix == ".gz" else nullcontext(file) as stream:
        stream.writelines(lines)


def _gzipping(file: IO[bytes]) -> IO[bytes]:
    # The level of the gzip command. Python's own, 9, takes several times as long for a few percent.
    return io.BufferedWriter(gzip.GzipFile("", "wb", 6, file))


def with_progress(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """The same items, counted on a bar if standard error is a terminal."""
    return _counted(items, description, total) if sys.stderr.isatty() else iter(items)


def _counted(items: Iterable[T], description: str, total: int | None) -> Iterator[T]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    count = TextColumn("{task.completed:,.0f}" + (f" of {total:,}" if total else ""))
    columns = TextColumn("{task.description}", markup=False), BarColumn(), count, TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        yield from bar.track(items, total, description=description)
