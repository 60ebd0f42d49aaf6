"""Finds the rows of a large shelf by key, without writing a page of an index for each new row.

Keys are random, so an ordinary index dirties a page for every row that it takes. Here the latest rows are
located in memory, and enter the index on disk many at a time, in its own order. What is in memory is read
again from the shelf after a start or a rollback.

The index holds a checksum of each key and the id of its row. The key itself is compared in the row, so an
entry whose row has gone matches nothing, and can wait to be purged.
"""

import sqlite3
from collections.abc import Collection, Iterable
from typing import Final
from zlib import crc32

import msgspec
import numpy as np

# A page of the index holds about 250 entries, so one row in this many gives it eight at each write.
_ROWS_PER_RECENT: Final = 32
FEWEST_RECENT = 8_192
_MOST_RECENT: Final = 250_000  # about 35 MB
_ENTRIES_PER_STATEMENT: Final = 256
_NO_ROW: Final = -1
_CHECKSUMS: Final = 2**32
# Entries searched for each that has expired. At most about a quarter as many are dead as live.
_PURGE_PACE: Final = 4


class Locator:
    def __init__(self, db: sqlite3.Connection, shelf: str) -> None:
        self._db = db
        self._shelf = shelf
        db.execute("CREATE TABLE IF NOT EXISTS indexed (shelf TEXT PRIMARY KEY, through INTEGER NOT NULL)")
        db.execute(
            f"CREATE TABLE IF NOT EXISTS {shelf}_index"
            " (checksum INTEGER, id INTEGER, PRIMARY KEY (checksum, id)) WITHOUT ROWID"
        )
        self._search = (
            f"SELECT shelf.key, shelf.id FROM json_each(?) AS wanted"
            f" CROSS JOIN {shelf}_index AS entry ON entry.checksum = wanted.value"
            f" CROSS JOIN {shelf} AS shelf ON shelf.id = entry.id"
        )
        self._recent: dict[bytes, int] = {}
        self._sealed: dict[bytes, int] = {}  # those before, on their way into the index
        self._searched: dict[bytes, int] = {}  # the last search, since a save follows each load
        self._entries = np.empty((0, 2), np.int64)  # the sealed ones that have yet to enter it
        self._last_id = self._sealed_through = 0
        self._seal_at = FEWEST_RECENT
        self.reload()

    def reload(self) -> None:
        marked = self._db.execute("SELECT through FROM indexed WHERE shelf = ?", (self._shelf,)).fetchone()
        through = marked[0] if marked else 0
        self._recent = dict(self._db.execute(f"SELECT key, id FROM {self._shelf} WHERE id > ?", (through,)))
        self._sealed, self._searched = {}, {}
        self._last_id = max(self._recent.values(), default=through)
        self._seal_at = self._recent_limit()

    def find(self, keys: Iterable[bytes]) -> list[int]:
        """The ids of the rows of these keys. Some may have expired."""
        found: list[int] = []
        sought: dict[bytes, int] = {}
        for key in keys:
            row_id = self._recent.get(key) or self._sealed.get(key) or self._searched.get(key)
            if row_id is None:
                sought[key] = _NO_ROW
            elif row_id != _NO_ROW:
                found.append(row_id)
        if sought:
            for key, row_id in self._db.execute(self._search, (as_json(sorted(map(crc32, sought))),)):
                if sought.get(key) == _NO_ROW:
                    sought[key] = row_id
                    found.append(row_id)
            self._searched = sought
        return found

    def place(self, keys: Collection[bytes]) -> int:
        """Give consecutive ids to the new rows of these keys, and return the first."""
        # Before they are placed, so that only rows that exist are marked as indexed.
        self._index_some(2 * len(keys))
        first, self._searched = self._last_id + 1, {}
        for key in keys:
            self._last_id += 1
            self._recent[key] = self._last_id
        return first

    def purge(self, expired_from: int) -> None:
        """The rows from this id on have begun to expire. Clear a stretch of the index in proportion."""
        live_from = self._first_id()
        width = _CHECKSUMS * _PURGE_PACE * (live_from - expired_from) // (self._last_id + 1 - expired_from)
        start = crc32(live_from.to_bytes(8))  # anywhere will do, and so no cursor has to be kept
        statement = f"DELETE FROM {self._shelf}_index WHERE checksum BETWEEN ? AND ? AND id < ?"
        for low in (start, start - _CHECKSUMS):  # it wraps around
            self._db.execute(statement, (low, low + width, live_from))

    def clear(self) -> None:
        """The shelf has been emptied."""
        self._db.execute(f"DELETE FROM {self._shelf}_index")
        self.reload()

    def _index_some(self, count: int) -> None:
        """A little with each write, so that none of them waits for long."""
        if not self._sealed and len(self._recent) >= self._seal_at:
            self._seal()
        if not self._sealed:
            return
        for _ in range(0, count, _ENTRIES_PER_STATEMENT):
            chunk, self._entries = np.split(self._entries, [_ENTRIES_PER_STATEMENT])
            marks = ",".join(["(?,?)"] * len(chunk))
            self._db.execute(
                f"INSERT OR IGNORE INTO {self._shelf}_index VALUES {marks}", chunk.ravel().tolist()
            )
            if not len(self._entries):
                self._db.execute("REPLACE INTO indexed VALUES (?, ?)", (self._shelf, self._sealed_through))
                self._sealed, self._seal_at = {}, self._recent_limit()
                return

    def _seal(self) -> None:
        self._sealed, self._recent, self._sealed_through = self._recent, {}, self._last_id
        checksums = np.fromiter(map(crc32, self._sealed), np.int64)
        ids = np.fromiter(self._sealed.values(), np.int64)
        self._entries = np.column_stack([checksums, ids])[checksums.argsort()]

    def _recent_limit(self) -> int:
        return max(FEWEST_RECENT, min((self._last_id - self._first_id()) // _ROWS_PER_RECENT, _MOST_RECENT))

    def _first_id(self) -> int:
        return int(self._db.execute(f"SELECT min(id) FROM {self._shelf}").fetchone()[0] or self._last_id + 1)


def as_json(numbers: list[int]) -> str:
    """For `json_each`, which lets one statement take any number of them."""
    return msgspec.json.encode(numbers).decode()
