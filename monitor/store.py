"""SQLite behind the stages: a shelf of keyed records for each, and a journal of changes to the tallies."""

import ctypes
import os
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from random import Random
from typing import Generic, TypeVar

import msgspec

from pickwatch.events.errors import PickwatchError, UnavailableError

FORMAT_VERSION = 1
FILE_NAME = "pickwatch.sqlite"
_APPLICATION_ID = int.from_bytes(b"pick")
_KEYS_PER_QUERY = 128
_ROWS_PER_SWEEP = 2_000  # a few milliseconds, so that expiry never holds up ingestion

T = TypeVar("T")
_encode = msgspec.msgpack.Encoder().encode


class Store:
    """One database, owned by one process. Without a directory it lives in memory."""

    def __init__(self, directory: Path | None) -> None:
        self.durable = directory is not None
        self._owner = os.getpid()
        self._place = str(directory / FILE_NAME) if directory else ":memory:"
        if directory is not None:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._db = sqlite3.connect(
                self._place, timeout=0, isolation_level=None, check_same_thread=False, cached_statements=512
            )
        except sqlite3.Error as error:
            raise PickwatchError(f"cannot open {self._place}: {error}") from None
        try:
            self._prepare()
        except (sqlite3.Error, PickwatchError) as error:
            self._db.close()
            busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
            cause = "another pickwatch is using it" if busy else error
            raise PickwatchError(f"cannot open {self._place}: {cause}") from None

    def _prepare(self) -> None:
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
        application, version = self._pragma("application_id"), self._pragma("user_version")
        if application != _APPLICATION_ID and self._pragma("schema_version"):
            raise PickwatchError("it is not a pickwatch database")
        if version > FORMAT_VERSION:
            raise PickwatchError(f"its format is {version}, and this release reads up to {FORMAT_VERSION}")
        self._db.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = FULL;
            PRAGMA cache_size = -64000;
            PRAGMA wal_autocheckpoint = 8000;
            BEGIN IMMEDIATE;
            PRAGMA application_id = {_APPLICATION_ID};
            PRAGMA user_version = {FORMAT_VERSION};
            CREATE TABLE IF NOT EXISTS journal (id INTEGER PRIMARY KEY AUTOINCREMENT, value BLOB NOT NULL);
            COMMIT;
        """)

    def shelf(self, name: str, record: type[T]) -> "Shelf[T]":
        return Shelf(self._db, name, record)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of it reaches the disk before this returns, or none of it does."""
        if self.durable and os.getpid() != self._owner:
            raise PickwatchError(f"{self._place} belongs to the parent process: send to a sidecar instead")
        try:
            with self._db:
                self._db.execute("BEGIN")
                yield
        except sqlite3.DatabaseError as error:
            raise UnavailableError(f"cannot use {self._place}: {error}") from error

    def append(self, record: object) -> int:
        """Add to the journal, and return the position."""
        position = self._db.execute("INSERT INTO journal (value) VALUES (?)", (_encode(record),)).lastrowid
        assert position is not None
        return position

    def journal(self, record: type[T]) -> Iterator[tuple[int, T]]:
        decode = msgspec.msgpack.Decoder(record).decode
        return ((at, decode(value)) for at, value in self._db.execute("SELECT * FROM journal ORDER BY id"))

    def trim_journal(self, through: int) -> None:
        self._db.execute("DELETE FROM journal WHERE id <= ?", (through,))

    def bytes_used(self) -> int:
        return (self._pragma("page_count") - self._pragma("freelist_count")) * self._pragma("page_size")

    def disown(self) -> None:
        """In a forked child, closing the connection, even at exit, would delete the parent's log."""
        if self.durable:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._db))

    def close(self) -> None:
        if os.getpid() == self._owner:
            self._db.close()

    def _pragma(self, name: str) -> int:
        return int(self._db.execute(f"PRAGMA {name}").fetchone()[0])


class Shelf(Generic[T]):
    """Records by key. Saving moves a record to the end of its table, so the stalest ones are always first."""

    def __init__(self, db: sqlite3.Connection, name: str, record: type[T]) -> None:
        self._db = db
        self._name = name
        self._decode = msgspec.msgpack.Decoder(record).decode
        db.execute(
            f"CREATE TABLE IF NOT EXISTS {name}"
            " (id INTEGER PRIMARY KEY, key BLOB UNIQUE NOT NULL, touched REAL NOT NULL, value BLOB NOT NULL)"
        )

    def load(self, keys: Collection[bytes]) -> dict[bytes, T]:
        found: dict[bytes, T] = {}
        remaining = iter(keys)
        while chunk := list(islice(remaining, _KEYS_PER_QUERY)):
            marks = ",".join("?" * len(chunk))
            rows = self._db.execute(f"SELECT key, value FROM {self._name} WHERE key IN ({marks})", chunk)
            found |= {key: self._decode(value) for key, value in rows}
        return found

    def save(self, records: Mapping[bytes, T], now: float) -> None:
        # Many rows a statement: sqlite3 gives up the GIL at each one, and a busy agent is slow to return it.
        remaining = iter(records.items())
        while chunk := list(islice(remaining, _KEYS_PER_QUERY)):
            values = [value for key, record in chunk for value in (key, now, _encode(record))]
            marks = ",".join(["(?,?,?)"] * len(chunk))
            self._db.execute(f"REPLACE INTO {self._name} (key, touched, value) VALUES {marks}", values)

    def scan(self, prefix: bytes = b"") -> dict[bytes, T]:
        query = f"SELECT key, value FROM {self._name} WHERE key BETWEEN ? AND ?"
        return {key: self._decode(value) for key, value in self._db.execute(query, _range(prefix))}

    def delete(self, prefix: bytes) -> None:
        self._db.execute(f"DELETE FROM {self._name} WHERE key BETWEEN ? AND ?", _range(prefix))

    def draw(self, share: float, rng: Random) -> Iterator[T]:
        """Each record with the same chance, at a cost that follows the number drawn."""
        bounds = f"SELECT (SELECT min(id) FROM {self._name}), (SELECT max(id) FROM {self._name})"
        first, last = self._db.execute(bounds).fetchone()
        if first is None:
            return
        ids = range(first, last + 1)
        drawn = rng.sample(ids, min(int(share * len(ids) + rng.random()), len(ids)))
        query = f"SELECT value FROM {self._name} WHERE id IN (SELECT value FROM json_each(?))"
        yield from (self._decode(value) for (value,) in self._db.execute(query, (str(drawn),)))

    def oldest(self) -> float | None:
        """When the stalest record was last saved."""
        row = self._db.execute(f"SELECT touched FROM {self._name} ORDER BY id LIMIT 1").fetchone()
        return None if row is None else float(row[0])

    def sweep(self, through: float) -> float | None:
        """Delete some of the records last saved at or before a time, and return the latest such time."""
        stalest = f"SELECT id, touched FROM {self._name} ORDER BY id LIMIT {_ROWS_PER_SWEEP}"
        query = f"SELECT max(id), max(touched) FROM ({stalest}) WHERE touched <= ?"
        last, touched = self._db.execute(query, (through,)).fetchone()
        if last is None:
            return None
        self._db.execute(f"DELETE FROM {self._name} WHERE id <= ? AND touched <= ?", (last, through))
        return float(touched)


def _range(prefix: bytes) -> tuple[bytes, bytes]:
    return prefix, prefix + b"\xff" * 64
