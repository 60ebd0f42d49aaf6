"""The folder of a recording, which stays within its size and age.

A conversation's level is the number of leading zero bits in its hash, so each level has half as many as the
one below. Files are kept by hour and level. When the folder is full the lowest level goes, and what remains
is still a sample of whole conversations, at one rate over the whole period.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from pickwatch.events.atomic import append_lines
from pickwatch.events.errors import BadInputError
from pickwatch.events.identity import hash_rank

MEGABYTES = 1_000  # some tens of thousands of calls, where a verdict takes a few thousand at most
SECONDS = 7 * 24 * 3600.0  # a whole week's mix of traffic
_HOUR = "%Y-%m-%dT%H"
_NAME = re.compile(r"calls-(\d{4}-\d\d-\d\dT\d\d)-level(\d+)\.jsonl")
_SWEEP_SECONDS = 60.0


@dataclass(frozen=True)
class Recording:
    """Where whole model calls are kept, and the limits on the folder's size and on their age."""

    folder: str | Path
    megabytes: float = MEGABYTES
    seconds: float = SECONDS

    def __post_init__(self) -> None:
        if not (self.megabytes > 0 and self.seconds >= 3600):
            raise BadInputError("a recording needs a size above zero, and an age of at least an hour")


class _File(NamedTuple):
    level: int
    start: float
    size: int
    path: Path


def level_of(conversation: str) -> int:
    digest = hash_rank(f"record:{conversation}")
    return 8 * len(digest) - int.from_bytes(digest).bit_length()


def recorded_files(folder: Path) -> list[Path]:
    return (
        [each for each in sorted(folder.iterdir()) if _NAME.fullmatch(each.name)] if folder.is_dir() else []
    )


class RecordingFolder:
    """Several processes may share one. It deletes only files whose names it could have made."""

    def __init__(self, recording: Recording, clock: Callable[[], float]) -> None:
        self._path = Path(recording.folder).expanduser()
        self._max_bytes, self._max_age, self._clock = recording.megabytes * 1e6, recording.seconds, clock
        self._unwritten: dict[int, list[bytes]] = defaultdict(list)
        self._path.mkdir(0o700, parents=True, exist_ok=True)
        if not os.access(self._path, os.W_OK):
            raise BadInputError(f"cannot record in {self._path}: it is not writable")
        if all(_NAME.fullmatch(each.name) for each in self._path.iterdir()):
            # A mounted volume has another owner. The files are still private.
            with suppress(PermissionError):
                self._path.chmod(0o700)
        self._lowest = min((each.level for each in self._files()), default=0)
        self._room = self._sweep_at = 0.0
        self.flush()

    def takes(self, level: int) -> bool:
        return level >= self._lowest

    def add(self, level: int, lines: list[bytes]) -> None:
        if lines and self.takes(level):
            self._unwritten[level] += lines

    def flush(self) -> None:
        unwritten, self._unwritten = self._unwritten, defaultdict(list)
        hour = datetime.fromtimestamp(self._clock(), UTC).strftime(_HOUR)
        try:
            for level, lines in unwritten.items():
                path = self._path / f"calls-{hour}-level{level}.jsonl"
                path.touch(0o600)
                append_lines(path, b"".join(lines))
                self._room -= sum(map(len, lines))
        finally:  # a full disk must not keep old content alive
            if self._room < 0 or self._clock() >= self._sweep_at:
                self._sweep()

    def _sweep(self) -> None:
        now = self._clock()
        files = self._files()
        for file in files:
            if file.start + self._max_age <= now:
                file.path.unlink(missing_ok=True)
        files = [file for file in files if file.start + self._max_age > now]
        size = sum(file.size for file in files)
        if size < self._max_bytes / 4 and now >= self._sweep_at:  # traffic has fallen
            self._lowest = max(self._lowest - 1, 0)
        for file in sorted(files):
            if size > self._max_bytes:
                self._lowest = max(self._lowest, file.level + 1)
            if not self.takes(file.level):
                file.path.unlink(missing_ok=True)
                size -= file.size
        # Other processes may be writing too, so the folder is looked at well before it could be full.
        self._room, self._sweep_at = min(self._max_bytes - size, self._max_bytes / 100), now + _SWEEP_SECONDS

    def _files(self) -> list[_File]:
        files = []
        for path in self._path.iterdir():
            if found := _NAME.fullmatch(path.name):
                with suppress(FileNotFoundError, ValueError):
                    start = datetime.strptime(found[1], _HOUR).replace(tzinfo=UTC).timestamp()
                    files.append(_File(int(found[2]), start, path.stat().st_size, path))
        return files
