"""SQLite behind the stages: a table of keyed records for each, and a journal of changes to the tallies."""

import ctypes
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final, TypeVar

import msgspec

from pickwatch.events.errors import PickwatchError, UnavailableError
from pickwatch.monitor.storage.key_index import KeyIndex
from pickwatch.monitor.storage.tables import LargeTable, OrderedTable, Row, Table, Written

FORMAT_VERSION: Final = 3
_APPLICATION_ID: Final = int.from_bytes(b"pick")

T = TypeVar("T")
_encode = msgspec.msgpack.Encoder().encode


class Store:
    """One database, owned by one process. Without a path it lives in memory.

    A copy of state that Kafka holds need not reach the disk at each commit, and notes each saved row in
    `written`, for its owner to send on.
    """

    def __init__(self, path: Path | None, *, is_copy: bool = False) -> None:
        self.durable = path is not None
        self.written: Written | None = [] if is_copy else None
        self._owner = os.getpid()
        self._place = str(path or ":memory:")
        self._tables: dict[str, Table[Any]] = {}
        self._key_indexes: list[KeyIndex] = []
        self._was_undone = False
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
        if version < FORMAT_VERSION:
            self._db.executescript(f"""
                BEGIN;
                PRAGMA application_id = {_APPLICATION_ID};
                PRAGMA user_version = {FORMAT_VERSION};
                CREATE TABLE IF NOT EXISTS journal
                    (id INTEGER PRIMARY KEY AUTOINCREMENT, value BLOB NOT NULL);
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

    def table(self, name: str, record: type[T]) -> OrderedTable[T]:
        self._tables[name] = table = OrderedTable(self._db, name, record, self.written)
        return table

    def large_table(self, name: str, record: type[T]) -> LargeTable[T]:
        self._tables[name] = table = LargeTable(self._db, name, record, self.written)
        self._key_indexes.append(table.key_index)
        return table

    def restore(self, rows: Iterable[tuple[str, Row]]) -> None:
        latest: dict[str, dict[bytes, Row]] = {}
        for name, row in rows:
            by_key = latest.setdefault(name, {})
            by_key.pop(row[0], None)  # so that the stalest stay first
            by_key[row[0]] = row
        for name, by_key in latest.items():
            self._tables[name].put(list(by_key.values()))

    def clear(self) -> None:
        for table in self._tables.values():
            table.clear()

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
                for key_index in self._key_indexes if self._was_undone else ():
                    key_index.reload()
                self._was_undone = True  # unless the commit is reached
                yield
            self._was_undone = False
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
            raise UnavailableError(f"cannot use {self._place}: {error}") from error

    def append(self, record: object) -> int:
        """Add to the journal, and return the position."""
        position = self._db.execute("INSERT INTO journal (value) VALUES (?)", (_encode(record),)).lastrowid
        assert position is not None
        return position

    def journal(self, record: type[T]) -> Iterator[tuple[int, T]]:
        decode = msgspec.msgpack.Decoder(record).decode
        for position, value in self._db.execute("SELECT * FROM journal ORDER BY id"):
            yield position, decode(value)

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
