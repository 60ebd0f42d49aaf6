"""Writes a log whole or not at all, and shows and saves the progress of long work."""

import gzip
import io
import signal
import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext, redirect_stdout, suppress
from pathlib import Path
from typing import IO, TypeVar

from pickwatch.events.atomic import replacing

T = TypeVar("T")
INTERRUPTED = 130
_SAVE_SECONDS = 2.0
_WORK_PER_SAVE = 20  # so that rewriting a large log takes a twentieth of the run at most


def write_lines(path: str | Path, lines: Iterable[bytes]) -> None:
    """For the Python API. A command writes through `OutputFile`, which guards what is there."""
    with replacing(Path(path)) as file, compressed_as(Path(path), file) as stream:
        stream.writelines(lines)


def compressed_as(path: Path, file: IO[bytes]) -> AbstractContextManager[IO[bytes]]:
    """Gzipped if the name ends in .gz, since that is how it will be read."""
    if path.suffix != ".gz":
        return nullcontext(file)
    # The level of the gzip command. Python's own, 9, takes several times as long for a few percent.
    return io.BufferedWriter(gzip.GzipFile("", "wb", 6, file))


def collect(results: Generator[T], description: str, total: int, save: Callable[[list[T]], None]) -> list[T]:
    """Results that cost money, until they end or the run is stopped. They are saved however it ends."""
    finished: list[T] = []
    save_at = 0.0  # the first result is saved at once, so a bad destination shows early
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # Closing drops the work that is queued. What a user's function prints must not spoil --json.
        with suppress(KeyboardInterrupt), closing(results), redirect_stdout(sys.stderr):
            for result in with_progress(results, description, total):
                finished.append(result)
                if (start := time.monotonic()) >= save_at:
                    save(finished)
                    save_at = start + max(_SAVE_SECONDS, _WORK_PER_SAVE * (time.monotonic() - start))
    finally:
        signal.signal(signal.SIGTERM, previous)
        save(finished)
    return finished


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
