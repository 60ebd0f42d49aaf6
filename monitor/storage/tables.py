"""Records by key. Saving moves a record to the end of its table, so the stalest ones are always first."""

import sqlite3
import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from random import Random
from typing import Any, ClassVar, Final, Generic, TypeVar
from weakref import WeakSet

import msgspec
import numpy as np

from pickwatch.monitor.storage.disk_index import as_json
from pickwatch.monitor.storage.integrity import DamagedError, add_checksums, checksum, verified
from pickwatch.monitor.storage.key_index import KeyIndex
from pickwatch.monitor.storage.scan import Scan

T = TypeVar("T")
Row = tuple[bytes, float, bytes]  # a key, when it was saved, and the packed record
Written = list[tuple[str, Row]]  # each with the name of its table
# Many rows a statement: sqlite3 gives up the GIL at each one, and a busy agent is slow to return it.
_ROWS_PER_STATEMENT: Final = 128
_ROWS_PER_SWEEP: Final = 2_000  # a few milliseconds, so that expiry never holds up ingestion
_ROWS_PER_DRAW: Final = 2_000
_ROWS_PER_CHECK: Final = 1_000
_CHECKED_BYTES: Final = 2 * 2**20
_encode: Final = msgspec.msgpack.Encoder().encode


class Table(ABC, Generic[T]):
    _KEY_COLUMN: ClassVar[str] = "key BLOB NOT NULL"
    _OLD_ROWS_KEY: ClassVar[str | None] = None  # there are too many to give each a checksum at a start

    def __init__(self, db: sqlite3.Connection, name: str, record: type[T], written: Written | None) -> None:
        self._db = db
        self._name = name
        self._decode = msgspec.msgpack.Decoder(record).decode
        self._written = written
        columns = f"id INTEGER PRIMARY KEY, {self._KEY_COLUMN}, touched REAL NOT NULL, value BLOB NOT NULL"
        db.execute(f"CREATE TABLE IF NOT EXISTS {name} ({columns}, checksum INTEGER)")
        add_checksums(db, name, key=self._OLD_ROWS_KEY)
        self._rows = f"SELECT key, value, checksum FROM {name}"
        self._checked_through = 0

    @abstractmethod
    def load(self, keys: Collection[bytes]) -> dict[bytes, T]: ...

    @abstractmethod
    def put(self, rows: list[Row]) -> None:
        """No key may come twice."""

    def save(self, records: dict[bytes, T], now: float, *, limit: int = sys.maxsize) -> list[bytes]:
        """Returns the keys of the records that take more bytes than the limit, which are not saved."""
        rows: list[Row] = []
        too_large: list[bytes] = []
        for key, record in records.items():
            if len(value := _encode(record)) <= limit:
                rows.append((key, now, value))
            else:
                too_large.append(key)
        self.put(rows)
        if self._written is not None:
            self._written += [(self._name, row) for row in rows]
        return too_large

    def sample(self, share: float, rng: Random, holding: str) -> Iterator[list[T]]:
        """Each record that holds a name, with the same chance. Other work may be done between two parts."""
        bounds = f"SELECT (SELECT min(id) FROM {self._name}), (SELECT max(id) FROM {self._name})"
        first, last = self._db.execute(bounds).fetchone()
        query = f"{self._rows} WHERE id IN (SELECT value FROM json_each(?)) AND instr(value, ?)"
        share, draw = min(share, 1.0), np.random.default_rng(rng.getrandbits(64))
        step = int(_ROWS_PER_DRAW / share)
        for start in range(first or 0, (last or -1) + 1, step):
            size = min(step, last + 1 - start)
            ids = start + np.sort(draw.choice(size, draw.binomial(size, share), replace=False))
            yield list(
                self.decoded(self._db.execute(query, (as_json(ids.tolist()), _encode(holding)))).values()
            )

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

    def check_some(self) -> bool:
        """Compare the next rows with their checksums, and say whether the end of the table was reached."""
        query = f"SELECT id, key, value, checksum FROM {self._name} WHERE id > ? ORDER BY id"
        rows = size = 0
        for row_id, key, value, expected in self._db.execute(query, (self._checked_through,)):
            if row_id <= self._checked_through:  # a search by id would miss rows
                raise DamagedError(f"the records in `{self._name}` are out of order")
            self._checked_through = row_id
            rows, size = rows + 1, size + len(verified(self._name, key, value, expected))
            if rows >= _ROWS_PER_CHECK or size >= _CHECKED_BYTES:
                return False
        self._checked_through = 0
        return True

    def clear(self) -> None:
        self._db.execute(f"DELETE FROM {self._name}")

    def _with_ids(self, ids: list[int]) -> dict[bytes, T]:
        query = f"{self._rows} WHERE id IN (SELECT value FROM json_each(?))"
        return self.decoded(self._db.execute(query, (as_json(ids),)))

    def decoded(self, rows: Iterable[tuple[Any, Any, Any]]) -> dict[bytes, T]:
        records: dict[bytes, T] = {}
        for key, value, expected in rows:
            try:
                records[key] = self._decode(verified(self._name, key, value, expected))
            except msgspec.DecodeError:
                if expected is not None:  # it is just as it was saved, so the rest of the state is sound
                    raise
                raise DamagedError(f"a record in `{self._name}` cannot be decoded") from None
        return records


class OrderedTable(Table[T]):
    """SQLite keeps its keys in order, so that it can be scanned."""

    _KEY_COLUMN: ClassVar[str] = "key BLOB UNIQUE NOT NULL"
    _OLD_ROWS_KEY: ClassVar[str | None] = "key"

    def load(self, keys: Collection[bytes]) -> dict[bytes, T]:
        found: dict[bytes, T] = {}
        for chunk in _chunks(list(keys)):
            query = f"{self._rows} WHERE key IN ({','.join('?' * len(chunk))})"
            found |= self.decoded(self._db.execute(query, chunk))
        return found

    def put(self, rows: list[Row]) -> None:
        for chunk in _chunks(rows):
            statement = f"REPLACE INTO {self._name} VALUES {','.join(['(NULL,?,?,?,?)'] * len(chunk))}"
            self._db.execute(
                statement, [column for row in chunk for column in (*row, checksum(row[0], row[2]))]
            )

    def remove(self, keys: Collection[bytes]) -> None:
        for chunk in _chunks(list(keys)):
            self._db.execute(f"DELETE FROM {self._name} WHERE key IN ({','.join('?' * len(chunk))})", chunk)

    def scan(self, prefix: bytes = b"") -> dict[bytes, T]:
        """The records whose keys begin with a prefix, by the rest of the key."""
        rows = self._db.execute(f"{self._rows} WHERE key BETWEEN ? AND ?", (prefix, prefix + b"\xff" * 64))
        return {key.removeprefix(prefix): record for key, record in self.decoded(rows).items()}

    def delete(self, prefix: bytes) -> None:
        self._db.execute(
            f"DELETE FROM {self._name} WHERE key BETWEEN ? AND ?", (prefix, prefix + b"\xff" * 64)
        )


class LargeTable(Table[T]):
    """For millions of records under random keys."""

    def __init__(self, db: sqlite3.Connection, name: str, record: type[T], written: Written | None) -> None:
        super().__init__(db, name, record, written)
        self.key_index = KeyIndex(db, name)
        self._scans: WeakSet[Scan] = WeakSet()

    def begin_scan(self) -> Scan:
        self._scans.add(scan := Scan(self._db, self._name))
        return scan

    def load(self, keys: Collection[bytes]) -> dict[bytes, T]:
        ids = self.key_index.find(keys)
        return self._with_ids(ids) if ids else {}

    def put(self, rows: list[Row]) -> None:
        keys = [key for key, _, _ in rows]
        if replaced := self.key_index.find(keys):
            for scan in self._scans:
                scan.keep(replaced)
            statement = f"DELETE FROM {self._name} WHERE id IN (SELECT value FROM json_each(?))"
            self._db.execute(statement, (as_json(replaced),))
        row_id = self.key_index.place(keys)
        for chunk in _chunks(rows):
            columns: list[object] = []
            for key, touched, value in chunk:
                # sqlite3 looks for an adapter for each `bytes`, which costs more than this copy.
                columns += (row_id, bytearray(key), touched, bytearray(value), checksum(key, value))
                row_id += 1
            # FAIL spares SQLite a journal of the statement: the whole transaction is undone anyway.
            statement = f"INSERT OR FAIL INTO {self._name} VALUES {','.join(['(?,?,?,?,?)'] * len(chunk))}"
            self._db.execute(statement, columns)

    def clear(self) -> None:
        super().clear()
        self.key_index.clear()

    def sweep(self, through: float) -> float | None:
        if (touched := super().sweep(through)) is not None:
            self.key_index.purge()
        return touched


def _chunks(items: list[T]) -> list[list[T]]:
    return [items[at : at + _ROWS_PER_STATEMENT] for at in range(0, len(items), _ROWS_PER_STATEMENT)]
