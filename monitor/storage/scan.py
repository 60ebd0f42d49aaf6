"""Reads a table as it was at one moment, a part at a time, while writes go on between the parts."""

import sqlite3
from collections.abc import Iterable

from pickwatch.monitor.storage.disk_index import as_json

Stored = tuple[bytes, bytes, int | None]  # a key, the packed record and its checksum
_ROWS_PER_PART = 200  # so that a writer waits for about a millisecond


class Scan:
    """Saving moves a record to the end of its table, so a writer first hands over those yet to be read."""

    def __init__(self, db: sqlite3.Connection, table: str) -> None:
        self._db = db
        self._rows = f"SELECT id, key, value, checksum FROM {table} WHERE id > ? AND id <= ?"
        self._through: int = 0
        self._last: int = db.execute(f"SELECT max(id) FROM {table}").fetchone()[0] or 0
        self._kept: list[Stored] = []
        self._kept_ids = set[int]()  # since a write that is undone leaves them in the table

    def keep(self, replaced: list[int]) -> None:
        query = f"{self._rows} AND id IN (SELECT value FROM json_each(?))"
        rows = self._db.execute(query, (self._through, self._last, as_json(replaced))).fetchall()
        self._kept += self._unkept(rows)
        self._kept_ids.update(row[0] for row in rows)

    def part(self) -> list[Stored] | None:
        """None at the end."""
        if self._kept:
            part, self._kept = self._kept[:_ROWS_PER_PART], self._kept[_ROWS_PER_PART:]
            return part
        query = f"{self._rows} ORDER BY id LIMIT {_ROWS_PER_PART}"
        if not (rows := self._db.execute(query, (self._through, self._last)).fetchall()):
            return None
        self._through = rows[-1][0]
        return self._unkept(rows)

    def _unkept(self, rows: Iterable[tuple[int, bytes, bytes, int | None]]) -> list[Stored]:
        return [row[1:] for row in rows if row[0] not in self._kept_ids]
