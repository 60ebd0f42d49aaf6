"""A table's index on disk: the checksum of each key, and the id of its row.

The key itself is compared in the row, so an entry whose row has gone matches nothing. It can wait to be
purged.
"""

import sqlite3
from typing import Final
from zlib import crc32

import msgspec
import numpy as np
from numpy.typing import NDArray

from pickwatch.monitor.storage.bloom_filter import CHECKSUM_BITS, BloomFilter

_CHECKSUMS: Final = 2**CHECKSUM_BITS
# Entries searched for each row that has gone. About a quarter as many are then dead as live.
_PURGE_PACE: Final = 4
# Entries read into the next Bloom filter for each that is added.
_FILL_PACE: Final = 16


class DiskIndex:
    """It knows nothing of rollbacks, so after one it has to be made anew."""

    def __init__(self, db: sqlite3.Connection, table: str) -> None:
        self._db = db
        self._table = f"{table}_index"
        db.execute(
            f"CREATE TABLE IF NOT EXISTS {self._table}"
            " (checksum INTEGER, id INTEGER, PRIMARY KEY (checksum, id)) WITHOUT ROWID"
        )
        self._search = (
            "SELECT stored.key, stored.id FROM json_each(?) AS wanted"
            f" CROSS JOIN {self._table} AS entry ON entry.checksum = wanted.value"
            f" CROSS JOIN {table} AS stored ON stored.id = entry.id"
        )
        # A Bloom filter fills up and never forgets, so the next one is built a little with each write.
        self._bloom: BloomFilter | None = None
        self._next_bloom: BloomFilter | None = None
        self._filled_through = -1
        self._adds_until_next = 0

    def search(self, keys: list[bytes]) -> list[tuple[bytes, int]]:
        """The key and the id of each row that has one of these keys, and of a few others."""
        bloom = self._bloom
        checksums = [checksum for checksum in map(crc32, keys) if bloom is None or bloom.may_hold(checksum)]
        return self._db.execute(self._search, (as_json(sorted(checksums)),)).fetchall() if checksums else []

    def add(self, entries: NDArray[np.int64], rows: int) -> None:
        """Each entry is a checksum and an id. `rows` is about how many the table has."""
        statement = f"INSERT OR IGNORE INTO {self._table} VALUES {','.join(['(?,?)'] * len(entries))}"
        self._db.execute(statement, entries.ravel().tolist())
        self._adds_until_next -= len(entries)
        if self._next_bloom is None and self._adds_until_next < 0:
            self._next_bloom, self._filled_through = BloomFilter(rows), -1
        for bloom in (self._bloom, self._next_bloom):
            if bloom is not None:
                bloom.add(entries[:, 0])
        if self._next_bloom is not None and not self._fill(self._next_bloom, _FILL_PACE * len(entries)):
            self._bloom, self._next_bloom, self._adds_until_next = self._next_bloom, None, rows // 2

    def purge(self, live_from: int, share: float) -> None:
        """No row before this id is left, and `share` of the rows has gone since the last purge."""
        start = crc32(live_from.to_bytes(8))  # anywhere will do, and so no cursor has to be kept
        statement = f"DELETE FROM {self._table} WHERE checksum BETWEEN ? AND ? AND id < ?"
        for low in (start, start - _CHECKSUMS):  # it wraps around
            self._db.execute(statement, (low, low + _CHECKSUMS * _PURGE_PACE * share, live_from))

    def clear(self) -> None:
        self._db.execute(f"DELETE FROM {self._table}")

    def _fill(self, bloom: BloomFilter, count: int) -> bool:
        """Read the next entries into a Bloom filter, and say whether there may be more."""
        stretch = f"SELECT checksum FROM {self._table} WHERE checksum > ? ORDER BY checksum LIMIT ?"
        query = f"SELECT json_group_array(checksum) FROM ({stretch})"
        checksums = msgspec.json.decode(self._db.execute(query, (self._filled_through, count)).fetchone()[0])
        bloom.add(np.array(checksums, np.int64))
        self._filled_through = max(checksums, default=_CHECKSUMS)
        return len(checksums) == count


def as_json(numbers: list[int]) -> str:
    """For `json_each`, which lets one statement take any number of them."""
    return msgspec.json.encode(numbers).decode()
