"""SQLite behind the stages: a shelf of keyed records for each, and a journal of changes to the tallies."""

import ctypes
import math
import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, groupby, islice
from pathlib import Path
from random import Random
from typing import Any, Generic, TypeVar

import msgspec

from pickwatch.events.errors import PickwatchError, UnavailableError

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"pick")
_ROWS_PER_STATEMENT = 128
_ROWS_PER_SWEEP = 2_000  # a few milliseconds, so that expiry never holds up ingestion

T = TypeVar("T")
Row = tuple[bytes, float, bytes]  # a key, when it was saved, and the packed record
_encode = msgspec.msgpack.Encoder().encode


class Store:
    """One database, owned by one process. Without a path it lives in memory.

    A copy of state that Kafka holds need not reach the disk at each commit, and notes each saved row in
    `written`, for its owner to send on.
    """

    def __init__(self, path: Path | None, *, is_copy: bool = False) -> None:
        self.durable = path is not None
        self.written: list[tuple[str, Row]] | None = [] if is_copy else None
        self._owner = os.getpid()
        self._place = str(path or ":memory:")
        self._shelves: dict[str, Shelf[Any]] = {}
        if path is not None:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self.opening():
            self._db = sqlite3.connect(
                self._place, timeout=0, isolation_level=None, check_same_thread=False, cached_statements=512
            )
            self._prepare(is_copy)

    def _prepare(self, is_copy: bool) -> None:
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
        application, version = self._pragma("application_id"), self._pragma("user_version")
        if application != _APPLICATION_ID and self._pragma("schema_version"):
            raise PickwatchError("it is not a pickwatch database")
        if version > FORMAT_VERSION:
            raise PickwatchError(f"its format is {version}, and this release reads up to {FORMAT_VERSION}")
        self._db.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = {"NORMAL" if is_copy else "FULL"};
            PRAGMA cache_size = {-8_000 if is_copy else -64_000};
            PRAGMA wal_autocheckpoint = 8000;
        """)
        if not version:
            self._db.executescript(f"""
                BEGIN;
                PRAGMA application_id = {_APPLICATION_ID};
                PRAGMA user_version = {FORMAT_VERSION};
                CREATE TABLE journal (id INTEGER PRIMARY KEY AUTOINCREMENT, value BLOB NOT NULL);
                COMMIT;
            """)

    @contextmanager
    def opening(self) -> Iterator[None]:
        """A state that cannot be read is refused and left as it is, never started afresh."""
        try:
            yield
        except (sqlite3.Error, PickwatchError, msgspec.DecodeError) as error:
            if hasattr(self, "_db"):
                self._db.close()
            cause = f"it is damaged ({error})" if isinstance(error, msgspec.DecodeError) else str(error)
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                cause = "another pickwatch is using it"
            raise PickwatchError(f"cannot open {self._place}: {cause}") from None

    def shelf(self, name: str, record: type[T]) -> "Shelf[T]":
        self._shelves[name] = shelf = Shelf(self, self._db, name, record)
        return shelf

    def restore(self, rows: Iterable[tuple[str, Row]]) -> None:
        for name, group in groupby(rows, key=lambda named: named[0]):
            self._shelves[name].put(row for _, row in group)

    def clear(self) -> None:
        for name in self._shelves:
            self._db.execute(f"DELETE FROM {name}")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of it is stored before this returns, or none of it is."""
        if self.durable and os.getpid() != self._owner:
            raise PickwatchError(f"{self._place} belongs to the parent process: send to a sidecar instead")
        if self.written:
            self.written.clear()
        try:
            with self._db:
                self._db.execute("BEGIN")
                yield
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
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
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._db))

    def close(self) -> None:
        if os.getpid() == self._owner:
            self._db.close()

    def _pragma(self, name: str) -> int:
        return int(self._db.execute(f"PRAGMA {name}").fetchone()[0])


class Shelf(Generic[T]):
    """Records by key. Saving moves a record to the end of its table, so the stalest ones are always first."""

    def __init__(self, store: Store, db: sqlite3.Connection, name: str, record: type[T]) -> None:
        self._written = store.written
        self._db = db
        self._name = name
        self._decode = msgspec.msgpack.Decoder(record).decode
        db.execute(
            f"CREATE TABLE IF NOT EXISTS {name}"
            " (id INTEGER PRIMARY KEY, key BLOB UNIQUE NOT NULL, touched REAL NOT NULL, value BLOB NOT NULL)"
        )

    def load(self, keys: Collection[bytes]) -> dict[bytes, T]:
        found: dict[bytes, T] = {}
        for chunk in _chunks(keys):
            marks = ",".join("?" * len(chunk))
            rows = self._db.execute(f"SELECT key, value FROM {self._name} WHERE key IN ({marks})", chunk)
            found |= {key: self._decode(value) for key, value in rows}
        return found

    def save(self, records: Mapping[bytes, T], now: float, *, limit: float = math.inf) -> list[bytes]:
        """Returns the keys of the records that take more bytes than the limit, which are not saved."""
        rows = [(key, now, _encode(record)) for key, record in records.items()]
        if too_large := [key for key, _, value in rows if len(value) > limit]:
            rows = [row for row in rows if len(row[2]) <= limit]
        self.put(rows)
        if self._written is not None:
            self._written += [(self._name, row) for row in rows]
        return too_large

    def put(self, rows: Iterable[Row]) -> None:
        # Many rows a statement: sqlite3 gives up the GIL at each one, and a busy agent is slow to return it.
        for chunk in _chunks(rows):
            statement = (
                f"REPLACE INTO {self._name} (key, touched, value) VALUES {','.join(['(?,?,?)'] * len(chunk))}"
            )
            self._db.execute(statement, list(chain.from_iterable(chunk)))

    def scan(self, prefix: bytes = b"") -> dict[bytes, T]:
        """The records whose keys begin with a prefix, by the rest of the key."""
        query = f"SELECT key, value FROM {self._name} WHERE key BETWEEN ? AND ?"
        rows = self._db.execute(query, (prefix, prefix + b"\xff" * 64))
        return {key.removeprefix(prefix): self._decode(value) for key, value in rows}

    def draw(self, share: float, rng: Random) -> Iterator[T]:
        """Each record with the same chance, at a cost that follows the number drawn."""
        bounds = f"SELECT (SELECT min(id) FROM {self._name}), (SELECT max(id) FROM {self._name})"
        first, last = self._db.execute(bounds).fetchone()
        ids = range(0) if first is None else range(first, last + 1)
        for chunk in _chunks(rng.sample(ids, min(int(share * len(ids) + rng.random()), len(ids)))):
            query = f"SELECT value FROM {self._name} WHERE id IN ({','.join('?' * len(chunk))})"
            yield from (self._decode(value) for (value,) in self._db.execute(query, chunk))

    def oldest(self) -> float | None:
        """When the stalest record was last saved."""
        row = self._db.execute(f"SELECT touched FROM {self._name} ORDER BY id LIMIT 1").fetchone()
        return None if row is None else float(row[0])

    def sweep(self, through: float) -> float | None:
        """Delete some of the records last saved at or before a time, and return the latest such time."""
        if (oldest := self.oldest()) is None or oldest > through:
            return None
        stalest = f"SELECT id, touched FROM {self._name} ORDER BY id LIMIT {_ROWS_PER_SWEEP}"
        query = f"SELECT max(id), max(touched) FROM ({stalest}) WHERE touched <= ?"
        last, touched = self._db.execute(query, (through,)).fetchone()
        self._db.execute(f"DELETE FROM {self._name} WHERE id <= ? AND touched <= ?", (last, through))
        return float(touched)


def _chunks(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, _ROWS_PER_STATEMENT)), [])
