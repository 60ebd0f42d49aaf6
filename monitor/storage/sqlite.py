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
from pickwatch.monitor.storage.integrity import CommitFile, DamagedError, add_checksums, checksum, verified
from pickwatch.monitor.storage.key_index import KeyIndex
from pickwatch.monitor.storage.tables import LargeTable, OrderedTable, Row, Table, Written

FORMAT_VERSION: Final = 3
_APPLICATION_ID: Final = int.from_bytes(b"pick")
_LAST_POSITION: Final = "(SELECT coalesce(max(seq), 0) FROM sqlite_sequence)"
_RECOVERY: Final = (
    "Restore its folder from a backup, or move the folder away and send the decisions and labels again"
)

T = TypeVar("T")
_encode = msgspec.msgpack.Encoder().encode


class _UnopenedError(PickwatchError):
    """Its message is complete."""


class Store:
    """One database, owned by one process. Without a path it lives in memory.

    A copy of state that Kafka holds need not reach the disk at each commit, and notes each saved row in
    `written`, for its owner to send on. If it is damaged it is deleted, and so rebuilt from Kafka.
    """

    def __init__(self, path: Path | None, *, is_copy: bool = False) -> None:
        self.durable = path is not None
        self.written: Written | None = [] if is_copy else None
        self.damage: str | None = None  # once it is set, nothing more is read or stored
        self._owner = os.getpid()
        self._path, self._is_copy = path, is_copy
        self._place = str(path or ":memory:")
        self._commit_file = CommitFile(path) if path and not is_copy else None
        self._tables: dict[str, Table[Any]] = {}
        self._unchecked: list[Table[Any]] = []
        self._key_indexes: list[KeyIndex] = []
        self._was_undone = False
        if path is not None:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self.opening():
            self._check_file()
            self._db = sqlite3.connect(
                self._place, timeout=0, isolation_level=None, check_same_thread=False, cached_statements=512
            )
            self._prepare()
            self._check_commits()

    def _check_file(self) -> None:
        """SQLite would take a missing or empty file for a new database, and delete the log beside it."""
        if self._path and self._commit_file:
            commits, exists = self._commit_file.read(), self._path.exists()
            if commits is None and not exists:
                self._commit_file.write(0)
            elif commits != 0 and not (exists and self._path.stat().st_size):
                raise DamagedError(f"the file is {'empty' if exists else 'missing'}")

    def _prepare(self) -> None:
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
        application, version = self._pragma("application_id"), self._pragma("user_version")
        if application != _APPLICATION_ID and self._pragma("schema_version"):
            raise PickwatchError("it is not a pickwatch database")
        if version > FORMAT_VERSION:
            raise PickwatchError(f"its format is {version}, and this release reads up to {FORMAT_VERSION}")
        self._db.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = {"NORMAL" if self._is_copy else "FULL"};
            PRAGMA cache_size = {-8_000 if self._is_copy else -64_000};
            PRAGMA wal_autocheckpoint = 8000;
            PRAGMA cell_size_check = ON;
        """)
        if version < FORMAT_VERSION:
            self._db.executescript(f"""
                BEGIN;
                PRAGMA application_id = {_APPLICATION_ID};
                PRAGMA user_version = {FORMAT_VERSION};
                CREATE TABLE IF NOT EXISTS journal
                    (id INTEGER PRIMARY KEY AUTOINCREMENT, value BLOB NOT NULL);
                CREATE TABLE IF NOT EXISTS progress AS SELECT
                    0 AS commits, 0 AS schema_version, 0 AS schema_checksum,
                    coalesce((SELECT min(id) - 1 FROM journal), {_LAST_POSITION}) AS trimmed;
                COMMIT;
            """)
        self._check_schema()
        add_checksums(self._db, "journal", key="x''")

    def _check_schema(self) -> None:
        """SQLite counts the changes that are made to it, so any other change is damage."""
        version = self._pragma("schema_version")
        rows = self._db.execute("SELECT name, rootpage, sql FROM sqlite_master ORDER BY name").fetchall()
        found = checksum(b"", _encode(rows))
        if version != self._progress("schema_version"):
            self._db.execute("UPDATE progress SET schema_version = ?, schema_checksum = ?", (version, found))
        elif found != self._progress("schema_checksum"):
            raise DamagedError("the definitions of its tables do not match their checksum")

    def _check_commits(self) -> None:
        self._commits: int = self._progress("commits")
        if self._commit_file and (lost := (self._commit_file.read() or 0) - self._commits) > 0:
            raise DamagedError(f"the last {lost:,} of its {self._commits + lost:,} commits are lost")

    @contextmanager
    def opening(self) -> Iterator[None]:
        """A state that cannot be read is refused and left as it is, never started afresh."""
        try:
            yield
        except _UnopenedError:
            raise
        except (sqlite3.Error, OSError, PickwatchError, msgspec.DecodeError, UnicodeError) as error:
            self.damage = _damage_in(error)
            if hasattr(self, "_db"):
                self.close()
            cause = self.advice() if self.damage else str(error)
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                cause = "another pickwatch is using it"
            raise _UnopenedError(f"cannot open {self._place}: {cause}") from None

    def table(self, name: str, record: type[T]) -> OrderedTable[T]:
        with self.opening():
            self._tables[name] = table = OrderedTable(self._db, name, record, self.written)
            self._check_schema()
        return table

    def large_table(self, name: str, record: type[T]) -> LargeTable[T]:
        with self.opening():
            self._tables[name] = table = LargeTable(self._db, name, record, self.written)
            self._check_schema()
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
        if self.damage:
            raise DamagedError(f"cannot use {self._place}: {self.advice()}")
        if self.written:
            self.written.clear()
        changes = self._db.total_changes
        try:
            with self._db:
                self._db.execute("BEGIN")
                for key_index in self._key_indexes if self._was_undone else ():
                    key_index.reload()
                self._was_undone = True  # unless the commit is reached
                yield
                commit_file = self._commit_file if self._db.total_changes != changes else None
                if commit_file:
                    self._db.execute("UPDATE progress SET commits = ?", (self._commits + 1,))
            self._was_undone = False
        except (sqlite3.DatabaseError, msgspec.DecodeError, DamagedError) as error:
            self.damage = _damage_in(error)
            if not self.damage:
                raise UnavailableError(f"cannot use {self._place}: {error}") from error
            if self._commit_file:  # or a restart would hide it until it is met again
                self._commit_file.write(self.damage)
            raise DamagedError(f"cannot use {self._place}: {self.advice()}") from error
        if commit_file:
            self._commits += 1
            commit_file.write(self._commits)

    def append(self, record: object) -> int:
        """Add to the journal, and return the position."""
        value = _encode(record)
        statement = "INSERT INTO journal (value, checksum) VALUES (?, ?)"
        position = self._db.execute(statement, (value, checksum(b"", value))).lastrowid
        assert position is not None
        return position

    def journal(self, record: type[T]) -> Iterator[tuple[int, T]]:
        decode = msgspec.msgpack.Decoder(record).decode
        positions = [position for (position,) in self._db.execute("SELECT id FROM journal ORDER BY id")]
        first, last = self._progress("trimmed") + 1, self._progress(_LAST_POSITION)
        if len(positions) != last + 1 - first or positions != list(range(first, last + 1)):
            raise DamagedError("entries of its journal are missing")
        for position, value, expected in self._db.execute("SELECT * FROM journal ORDER BY id"):
            yield position, decode(verified("journal", b"", value, expected))

    def trim_journal(self, through: int) -> None:
        self._db.execute("DELETE FROM journal WHERE id <= ?", (through,))
        self._db.execute("UPDATE progress SET trimmed = ?1 WHERE trimmed < ?1", (through,))

    def check_whole(self, *tables: str) -> None:
        """For small tables, since a checksum cannot show that its row has gone."""
        for table in tables:
            if self._db.execute(f"PRAGMA integrity_check({table})").fetchall() != [("ok",)]:
                raise DamagedError(f"the pages of `{table}` are malformed")

    def check_some(self) -> None:
        """Each call reads on through the tables, so that damage is found in records that nothing asks for."""
        if self._path is None:
            return
        if not self._path.exists():
            raise DamagedError("the file is missing")
        self._unchecked = self._unchecked or list(self._tables.values())
        while self._unchecked and self._unchecked[-1].check_some():
            self._unchecked.pop()

    def bytes_used(self) -> int:
        return (self._pragma("page_count") - self._pragma("freelist_count")) * self._pragma("page_size")

    def disown(self) -> None:
        """In a forked child, closing the connection, even at exit, would delete the parent's log."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._db))

    def close(self) -> None:
        if os.getpid() == self._owner:
            self._db.close()
            if self._commit_file:
                self._commit_file.close()
            if self.damage and self._is_copy and self._path:
                for suffix in ("-wal", ""):
                    Path(self._place + suffix).unlink(missing_ok=True)

    def advice(self) -> str:
        """What the damage is, and what to do about it."""
        remedy = "It will be rebuilt from Kafka" if self._is_copy else _RECOVERY
        return f"it is damaged ({self.damage}). {remedy}"

    def _progress(self, column: str) -> int:
        match self._db.execute(f"SELECT {column} FROM progress").fetchall():
            case [(int() as number,)]:
                return number
        raise DamagedError("its count of commits cannot be read")

    def _pragma(self, name: str) -> int:
        return int(self._db.execute(f"PRAGMA {name}").fetchone()[0])


def _damage_in(error: Exception) -> str | None:
    """What is wrong with the database, unless the error is one that may pass, such as a full disk."""
    if isinstance(error, DamagedError):
        return str(error)
    if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return str(error)
    # sqlite3 gives no code for a column that has turned into text which is not UTF-8.
    is_text = isinstance(error, sqlite3.OperationalError) and not hasattr(error, "sqlite_errorcode")
    if is_text or isinstance(error, UnicodeError):
        return "a record cannot be decoded"
    return None
