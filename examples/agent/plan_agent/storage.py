"""What outlives the process: jobs in SQLite, and checkpoints in SQLite or PostgreSQL."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from uuid import uuid4

import msgspec
import psycopg
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from psycopg.rows import dict_row

from pickwatch.events.errors import PickwatchError, UnavailableError
from plan_agent.graph import Outcome
from plan_agent.settings import Settings

_SCHEMA = """
    PRAGMA locking_mode = EXCLUSIVE;
    BEGIN EXCLUSIVE;
    CREATE TABLE IF NOT EXISTS jobs (id TEXT PRIMARY KEY, finished INTEGER NOT NULL, job BLOB NOT NULL);
    CREATE INDEX IF NOT EXISTS unfinished ON jobs (finished);
    COMMIT;
"""


@dataclass(frozen=True)
class Job:
    """Its `id` is also the thread id of its checkpoints."""

    id: str
    question: str
    status: Literal["queued", "running", "done", "failed"] = "queued"
    outcome: Outcome | None = None
    error: str | None = None


class Jobs:
    """The file stays locked, since a second server would take up the first one's jobs as its own."""

    def __init__(self, settings: Settings) -> None:
        self._limit = settings.queue
        self._lock = threading.RLock()
        path = _state_file(settings, "jobs.sqlite")
        self._db = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
        try:
            self._db.executescript(_SCHEMA)
        except sqlite3.DatabaseError as error:
            raise PickwatchError(f"cannot use {path}, which serves one server at a time: {error}") from None

    def add(self, question: str) -> Job:
        with self._lock:
            if len(self.unfinished()) >= self._limit:
                raise UnavailableError(f"the queue is full, with {self._limit} unfinished jobs")
            job = Job(uuid4().hex, question)
            self._db.execute("INSERT INTO jobs VALUES (?, 0, ?)", (job.id, msgspec.json.encode(job)))
        return job

    def update(self, job: Job) -> None:
        values = job.status in ("done", "failed"), msgspec.json.encode(job), job.id
        with self._lock:
            self._db.execute("UPDATE jobs SET finished = ?, job = ? WHERE id = ?", values)

    def get(self, job_id: str) -> Job | None:
        return next(iter(self._read("SELECT job FROM jobs WHERE id = ?", job_id)), None)

    def unfinished(self) -> list[Job]:
        return self._read("SELECT job FROM jobs WHERE finished = 0 ORDER BY rowid")

    def close(self) -> None:
        self._db.close()

    def _read(self, query: str, *values: str) -> list[Job]:
        with self._lock:
            return [msgspec.json.decode(job, type=Job) for (job,) in self._db.execute(query, values)]


@contextmanager
def checkpoints(settings: Settings) -> Iterator[BaseCheckpointSaver[Any]]:
    if settings.postgres is None:
        with SqliteSaver.from_conn_string(str(_state_file(settings, "checkpoints.sqlite"))) as in_sqlite:
            yield in_sqlite
        return
    try:
        connection = psycopg.connect(settings.postgres, autocommit=True, row_factory=dict_row)
    except psycopg.Error as error:
        raise PickwatchError(f"cannot connect to AGENT_POSTGRES: {error}") from None
    with connection:
        in_postgres = PostgresSaver(connection)
        in_postgres.setup()
        yield in_postgres


def _state_file(settings: Settings, name: str) -> Path:
    folder = Path(settings.state)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds users' questions
    return folder / name
