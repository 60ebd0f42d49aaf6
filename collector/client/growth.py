"""Ids for the decisions of a log that has none, which stay the same when the log grows.

An id is a digest of the whole log and a place in it. From a log's lines alone, one that has grown cannot be
told from another that begins alike. So the length and the digest of each log are remembered, and a log
that begins with the whole of an earlier one keeps the ids of that part.
"""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

import msgspec
from msgspec import Struct

# Two logs with fewer different lines than this may begin alike by chance.
_DISTINCTIVE_LINES = 20


class _Version(Struct, frozen=True, array_like=True, gc=False):
    """A log as it was once read."""

    length: int
    digest: str
    earlier: str | None  # the digest of the version that it grew from
    path: str | None  # a digest too; None if its lines are distinctive enough to know it under any name


class LineIds:
    def __init__(self, path: Path) -> None:
        self._path = _digest(os.fsencode(path.resolve())).hexdigest()
        remembered = list(_remembered())
        self._known = {version.digest: version for version in remembered}
        self._own = {version.digest for version in remembered if version.path in (None, self._path)}
        self._lengths = {version.length for version in self._known.values()}
        self._digest = _digest(b"")
        self._length = 0
        self._distinct: set[bytes] = set()
        self._earlier: str | None = None

    def add(self, line: bytes) -> None:
        self._digest.update(line)
        self._length += 1
        if len(self._distinct) < _DISTINCTIVE_LINES:
            self._distinct.add(line)
        if self._length in self._lengths and (digest := self._digest.hexdigest()) in self._own:
            self._earlier = digest

    def remember(self) -> None:
        version = self._version()
        if version.digest not in self._own:
            _store().parent.mkdir(parents=True, exist_ok=True)
            with _store().open("ab") as file:
                file.write(b"\n" + msgspec.json.encode(version))

    def __iter__(self) -> Iterator[str]:
        """The id of each line that was added."""
        versions = deque([self._version()])
        while earlier := self._known.get(versions[0].earlier or ""):
            versions.appendleft(earlier)
        start = 0
        for version in versions:
            yield from (f"{version.digest}-{number}" for number in range(start + 1, version.length + 1))
            start = version.length

    def _version(self) -> _Version:
        digest = self._digest.hexdigest()
        earlier = self._known[digest].earlier if digest in self._known else self._earlier
        is_distinctive = len(self._distinct) == _DISTINCTIVE_LINES
        return _Version(self._length, digest, earlier, None if is_distinctive else self._path)


def _digest(data: bytes) -> blake2b:
    return blake2b(data, digest_size=12)


def _store() -> Path:
    return (
        Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser() / "pickwatch" / "logs.jsonl"
    )


def _remembered() -> Iterator[_Version]:
    with suppress(OSError):
        for line in _store().read_bytes().split():
            with suppress(ValueError):  # a write that was cut short
                yield msgspec.json.decode(line, type=_Version)
