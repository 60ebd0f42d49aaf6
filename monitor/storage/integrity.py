"""How damage is noticed. SQLite checks the structure of its pages, but not what they hold."""

import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO
from zlib import crc32

from pickwatch.events.errors import UnavailableError

_SUFFIX = "-commits"
_WIDTH = 200  # always the same, so that the file needs no new space on a full disk


class DamagedError(UnavailableError):
    """The database does not hold what was stored in it."""


def checksum(key: bytes, value: bytes) -> int:
    return crc32(value, crc32(key))


def verified(table: str, key: Any, value: Any, expected: Any) -> bytes:
    """The value of a row. One that was saved before format 3 may have no checksum."""
    if type(key) is type(value) is bytes and (expected is None or expected == crc32(value, crc32(key))):
        return value
    raise DamagedError(f"a record in `{table}` does not match its checksum")


def add_checksums(db: sqlite3.Connection, table: str, *, key: str | None) -> None:
    """Bring a table up to format 3. With the SQL for a row's key, its present rows get checksums too."""
    if not db.execute("SELECT 1 FROM pragma_table_info(?) WHERE name = 'checksum'", (table,)).fetchone():
        db.create_function("checksum_of", 2, checksum)
        filling = f"UPDATE {table} SET checksum = checksum_of({key}, value);" if key else ""
        db.executescript(f"BEGIN; ALTER TABLE {table} ADD checksum INTEGER; {filling} COMMIT;")


class CommitFile:
    """Beside the database, it says how many commits there have been, or what damage was found.

    SQLite takes a log that was cut short for a crash, and silently goes back to an earlier commit. This file
    is written after each commit, so it may be behind the database, but is never ahead of a sound one.
    """

    def __init__(self, database: Path) -> None:
        self.path = database.with_name(database.name + _SUFFIX)
        self._file: BinaryIO | None = None

    def read(self) -> int | None:
        """None if nothing was ever written."""
        try:
            text = self.path.read_text(errors="replace").strip("\0\n ")
        except FileNotFoundError:
            return None
        if text and not text.isdecimal():
            raise DamagedError(text if text.isprintable() else f"{self.path.name} cannot be read")
        return int(text) if text else None

    def write(self, content: int | str) -> None:
        with suppress(OSError):  # the commit stands, whatever becomes of this
            self._file = self._file or self.path.open("r+b" if self.path.exists() else "wb", buffering=0)
            self._file.seek(0)
            self._file.write(str(content).encode()[:_WIDTH].ljust(_WIDTH))

    def close(self) -> None:
        if self._file:
            self._file.close()
