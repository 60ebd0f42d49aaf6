"""Finds the rows of a large table by key, without writing a page of an index for each new row.

Keys are random, so an ordinary index dirties a page for every row that it takes. Here the latest rows are
located in memory, and enter the index on disk many at a time, in its own order. What is in memory is read
again from the table after a start or a rollback.
"""

import sqlite3
from collections.abc import Collection, Iterable
from typing import Final
from zlib import crc32

import numpy as np

from pickwatch.monitor.storage.disk_index import DiskIndex

# A page of the index holds about 250 entries, so one row in this many gives it eight at each write.
_ROWS_PER_RECENT: Final = 32
FEWEST_RECENT = 8_192
_MOST_RECENT: Final = 250_000  # about 35 MB
ENTRIES_AT_ONCE = 256
_NO_ROW: Final = -1


class KeyIndex:
    def __init__(self, db: sqlite3.Connection, table: str) -> None:
        self._db = db
        self._table = table
        db.execute("CREATE TABLE IF NOT EXISTS indexed (shelf TEXT PRIMARY KEY, through INTEGER NOT NULL)")
        self.reload()

    def reload(self) -> None:
        marked = self._db.execute("SELECT through FROM indexed WHERE shelf = ?", (self._table,)).fetchone()
        through: int = marked[0] if marked else 0
        unindexed = self._db.execute(f"SELECT key, id FROM {self._table} WHERE id > ?", (through,))
        self._index = DiskIndex(self._db, self._table)
        self._recent: dict[bytes, int] = dict(unindexed)
        self._sealed: dict[bytes, int] = {}  # those before, on their way into the index
        self._sealed_through = through
        self._entries = np.empty((0, 2), np.int64)  # the sealed ones that have yet to enter it
        self._searched: dict[bytes, int] = {}  # the last search, since a save follows each load
        self._last_id = max(self._recent.values(), default=through)
        self._live_from = self._first_id()  # as of the last purge
        self._rows = self._last_id + 1 - self._live_from  # at most, and as of the last seal

    def find(self, keys: Iterable[bytes]) -> list[int]:
        """The ids of the rows of these keys. Some may have expired."""
        found: list[int] = []
        sought: dict[bytes, int] = {}
        for key in keys:
            row_id = self._searched.get(key) or self._recent.get(key) or self._sealed.get(key)
            if row_id is None:
                sought[key] = _NO_ROW
            elif row_id != _NO_ROW:
                found.append(row_id)
        if sought:
            for key, row_id in self._index.search(list(sought)):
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

    def purge(self) -> None:
        """The first rows may have gone, by expiry or by being saved again."""
        before, self._live_from = self._live_from, self._first_id()
        if self._live_from > before:
            self._index.purge(self._live_from, (self._live_from - before) / (self._last_id + 1 - before))

    def clear(self) -> None:
        """The table has been emptied."""
        self._index.clear()
        self.reload()

    def _index_some(self, count: int) -> None:
        """A little with each write, so that none of them waits for long."""
        most = max(FEWEST_RECENT, min(self._rows // _ROWS_PER_RECENT, _MOST_RECENT))
        if not self._sealed and len(self._recent) >= most:
            self._seal()
        while self._sealed and count > 0:
            self._index.add(self._entries[:ENTRIES_AT_ONCE], self._rows)
            self._entries, count = self._entries[ENTRIES_AT_ONCE:], count - ENTRIES_AT_ONCE
            if not len(self._entries):
                self._db.execute("REPLACE INTO indexed VALUES (?, ?)", (self._table, self._sealed_through))
                self._sealed = {}

    def _seal(self) -> None:
        self._sealed, self._recent, self._sealed_through = self._recent, {}, self._last_id
        self.purge()
        self._rows = self._last_id + 1 - self._live_from
        checksums = np.fromiter(map(crc32, self._sealed), np.int64)
        ids = np.fromiter(self._sealed.values(), np.int64)
        self._entries = np.column_stack([checksums, ids])[checksums.argsort()]

    def _first_id(self) -> int:
        return int(self._db.execute(f"SELECT min(id) FROM {self._table}").fetchone()[0] or self._last_id + 1)
