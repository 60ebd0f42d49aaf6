"""What the engine does not keep: when each verdict began, and how its intervals moved."""

import gzip
import logging
import math
import struct
import threading
import time
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Self

import numpy as np
from msgspec import Struct, msgpack
from numpy.typing import NDArray

from pickwatch.estimators.counts import Verdict
from pickwatch.events.atomic import replacing
from pickwatch.monitor.live import LiveMonitor
from pickwatch.monitor.pipeline.outcome import Series
from pickwatch.monitor.verdicts.status import SeriesStatus, Snapshot

# About one for every three pixels of a chart. At 5,000 series they fill 27 MB.
MAX_POINTS = 96
_figures = attrgetter("eps", "eps_lo", "eps_hi", "d_eps", "d_eps_lo", "d_eps_hi")
_COLUMNS = 7
_CHANGE = [4, 5, 6]
_ROW = struct.Struct(f"{_COLUMNS}d")
MAX_AGE_SECONDS = 2.0
FEW_SERIES = 100
_LEAST_PAUSE_SECONDS = 1.0
_SHARE_OF_A_CORE = 0.02
# A later layout takes another name. The charts are no evidence, so they need not survive every crash.
FILE_NAME = "charts-1.msgpack.gz"
_LEAST_SAVE_SECONDS, _SAVED_BYTES_A_SECOND = 10.0, 100_000
_logger = logging.getLogger("pickwatch")

Points = NDArray[np.float64]


class Trail(Struct, frozen=True, gc=False, array_like=True):
    """The past of one series, over the whole time that it was watched."""

    verdict: Verdict
    since: float
    saw_it_begin: bool  # otherwise the verdict is older than `since`
    rows: bytes  # packed, since every look extends every trail, and few are ever drawn
    baseline: str | None
    spacing: float = 0.2

    @classmethod
    def starting(cls, status: SeriesStatus, now: float, *, watching: bool) -> Self:
        return cls(status.decision, now, watching, _row(status, now), status.baseline)

    def extended(self, status: SeriesStatus, now: float, *, watching: bool) -> Self:
        rows, spacing, size = self.rows, self.spacing, _ROW.size
        if (
            len(rows) > size
            and _ROW.unpack_from(rows, -size)[0] - _ROW.unpack_from(rows, -2 * size)[0] < spacing
        ):
            rows = rows[:-size]
        if len(rows) >= MAX_POINTS * size:
            points = _points(rows)[::2]
            rows, spacing = points.tobytes(), float(now - points[0, 0]) / len(points)
        if status.baseline != self.baseline:  # the changes against another one are no part of this line
            points = _points(rows).copy()
            points[:, _CHANGE] = math.nan
            rows = points.tobytes()
        since, saw_it_begin = (
            (self.since, self.saw_it_begin) if status.decision is self.verdict else (now, watching)
        )
        return type(self)(
            status.decision, since, saw_it_begin, rows + _row(status, now), status.baseline, spacing
        )

    @property
    def points(self) -> Points:
        """Rows of the time and the six figures, with NaN for None. The last is the newest reading."""
        return _points(self.rows)

    @property
    def rate(self) -> Points:
        """Rows of time, ε and the ends of its interval."""
        return self.points[:, [0, 1, 2, 3]]

    @property
    def change(self) -> Points:
        """The same for the change in ε."""
        return self.points[:, [0, *_CHANGE]]


@dataclass(frozen=True)
class Present:
    snapshot: Snapshot
    trails: Mapping[Series, Trail]
    unready: str | None
    _everything: Callable[[], Snapshot]
    taken_at: float = 0.0  # before its counts were read, on the monotonic clock

    @property
    def is_large(self) -> bool:
        return len(self.snapshot.series) > FEW_SERIES

    def began(self, status: SeriesStatus) -> float | None:
        """When a series' verdict began, if that was seen."""
        trail = self.trails.get((status.selector, status.tag))
        return trail.since if trail and trail.saw_it_begin else None

    @cached_property
    def with_idle(self) -> Snapshot:
        """Only the page lists the idle series, so they are worked out when it asks."""
        return self._everything() if self.snapshot.idle else self.snapshot


class History:
    """It takes the snapshots, which all readers share. With a directory, it outlasts the process."""

    def __init__(self, monitor: LiveMonitor, directory: Path | None = None) -> None:
        self._monitor = monitor
        self._file = directory / FILE_NAME if directory else None
        self._trails = _restored(self._file) if self._file else {}
        self._watching = False
        self._lock = threading.Lock()
        self._latest: Present | None = None
        self._timer_lock, self._working = threading.Lock(), threading.Lock()
        self._timer: threading.Timer | None = None
        self._closing = threading.Event()
        self._follower = threading.Thread(target=self._follow, name="pickwatch-history", daemon=True)

    def look(self, *, anew: bool = False) -> Present:
        asked, latest = time.monotonic(), self._latest
        if latest is not None and not anew and self.is_recent(latest, asked):
            return latest
        with self._lock:
            latest = self._latest
            if latest is None or (latest.taken_at <= asked and (anew or not self.is_recent(latest, asked))):
                self._latest = latest = self._take()
            return latest

    def is_recent(self, present: Present, asked: float) -> bool:
        """A large snapshot is shared until it is old, or doubt arises. A small one costs too little."""
        return (
            present.is_large
            and asked - present.taken_at < MAX_AGE_SECONDS
            and (present.snapshot.doubt is None) == (self._monitor.doubt() is None)
        )

    def call_at(self, start: float, work: Callable[[], object]) -> None:
        """In place of any call that has not begun, and never after `close`."""
        with self._timer_lock:
            if self._timer is not None:
                self._timer.cancel()
            if not self._closing.is_set():
                self._timer = threading.Timer(start - time.monotonic(), self._unless_closed, [work])
                self._timer.daemon = True
                self._timer.start()

    def _unless_closed(self, work: Callable[[], object]) -> None:
        with self._working:
            if not self._closing.is_set():
                work()

    def _take(self) -> Present:
        now, unready = time.monotonic(), self._monitor.unready()
        snapshot = self._monitor.snapshot(include_idle=False)
        # A replica that is catching up passes through verdicts that never held, and doubt hides them.
        if unready is not None or snapshot.doubt is not None:
            self._watching = False
            return Present(snapshot, {}, unready, self._monitor.snapshot, now)
        trails = {(each.selector, each.tag): self._trail(each, snapshot.time) for each in snapshot.series}
        self._trails, self._watching = trails, True
        return Present(snapshot, trails, None, self._monitor.snapshot, now)

    def follow(self) -> None:
        """Keep looking from a thread, so that there is a past to show when someone first asks."""
        if not self._follower.is_alive():
            self.look()
            self._follower.start()

    def close(self) -> None:
        with self._working, self._timer_lock:
            self._closing.set()
            if self._timer is not None:
                self._timer.cancel()
        if self._follower.is_alive():
            self._follower.join()
            self._save()

    def _save(self) -> int:
        if self._file is None:
            return 0
        packed = gzip.compress(msgpack.encode(self._trails), compresslevel=0)  # for its checksum
        try:
            with replacing(self._file) as file:
                file.write(packed)
        except OSError as error:
            _logger.warning("the page's charts were not saved: %s", error)
        return len(packed)

    def _trail(self, status: SeriesStatus, now: float) -> Trail:
        if known := self._trails.get((status.selector, status.tag)):
            return known.extended(status, now, watching=self._watching)
        return Trail.starting(status, now, watching=self._watching)

    def _follow(self) -> None:
        cost, next_save = 0.0, time.monotonic() + _LEAST_SAVE_SECONDS
        while not self._closing.wait(max(_LEAST_PAUSE_SECONDS, cost / _SHARE_OF_A_CORE)):
            start = time.thread_time()
            try:
                self.look()
            except Exception:
                _logger.exception("the history missed a reading")
            cost = time.thread_time() - start
            if time.monotonic() >= next_save:
                next_save = time.monotonic() + max(_LEAST_SAVE_SECONDS, self._save() / _SAVED_BYTES_A_SECOND)


def _restored(file: Path) -> dict[Series, Trail]:
    try:
        return msgpack.decode(gzip.decompress(file.read_bytes()), type=dict[Series, Trail])
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, EOFError, zlib.error) as error:
        _logger.warning("the page's charts begin again, since %s cannot be read: %s", file, error)
        return {}


def _row(status: SeriesStatus, now: float) -> bytes:
    return _ROW.pack(now, *[math.nan if figure is None else figure for figure in _figures(status)])


def _points(rows: bytes) -> Points:
    return np.frombuffer(rows).reshape(-1, _COLUMNS)
