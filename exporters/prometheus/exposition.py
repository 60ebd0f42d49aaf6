"""Serves /metrics. The lines of a series are written here, and kept for as long as its status stays the same.

prometheus-client writes all the rest. It takes 15 µs for each sample, which is most of a large scrape.
"""

import gzip
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.exposition import choose_encoder, gzip_accepted
from prometheus_client.registry import Collector

from pickwatch.exporters.history import MAX_AGE_SECONDS, History, Present
from pickwatch.exporters.prometheus.metrics import SERIES_GAUGES, SeriesGauge, SnapshotCollector, rows_of
from pickwatch.exporters.prometheus.schedule import Schedule
from pickwatch.monitor.pipeline.outcome import Series
from pickwatch.monitor.verdicts.status import SeriesStatus


def _line(gauge: SeriesGauge) -> Callable[..., str]:
    """It takes the value and then the labels, and writes those in the order of their names."""
    places = sorted((name, at) for at, name in enumerate(("selector", "tag", *gauge.further), 1))
    labels = ",".join(f'{name}="{{{at}}}"' for name, at in places)
    return (gauge.name + "{{" + labels + "}} {0!r}\n").format


_LINES = [_line(each) for each in SERIES_GAUGES]
# The text format and OpenMetrics write a gauge alike.
_HEADS = [f"# HELP {each.name} {each.text}\n# TYPE {each.name} gauge\n".encode() for each in SERIES_GAUGES]


_Encoder = Callable[[CollectorRegistry], bytes]


class _Kind(NamedTuple):
    content_type: str
    is_packed: bool


class _Lines(NamedTuple):
    """For one series: what they were made from, and each gauge's rows and text."""

    source: object
    gauges: Sequence[object]
    lines: list[bytes]


_NO_LINES = _Lines(None, [()] * len(SERIES_GAUGES), [b""] * len(SERIES_GAUGES))


class MetricsApp:
    """With many series, the answer to a regular scrape is worked out just before it comes."""

    def __init__(self, history: History, *collectors: Collector) -> None:
        self._history = history
        self._lock = threading.Lock()
        self._present = history.look()
        self._lines: dict[Series, _Lines] = {}
        self._page: tuple[Present, dict[_Kind, bytes]] = self._present, {}
        self._wanted: dict[_Kind, _Encoder] = {}
        self._schedule, self._cost = Schedule(MAX_AGE_SECONDS), 0.0
        self._the_rest, whole = CollectorRegistry(), CollectorRegistry()
        for collector in (*collectors, SnapshotCollector(lambda: self._present, with_series=False)):
            self._the_rest.register(collector)
        for collector in (*collectors, SnapshotCollector(history.look)):
            whole.register(collector)
        self._unusual = make_wsgi_app(whole)

    def __call__(self, environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        if environ["REQUEST_METHOD"] != "GET" or "name" in environ["QUERY_STRING"]:
            return list(self._unusual(environ, respond))
        asked, (encode, content_type) = time.monotonic(), choose_encoder(environ.get("HTTP_ACCEPT", ""))
        kind = _Kind(content_type, gzip_accepted(environ.get("HTTP_ACCEPT_ENCODING", "")))
        present, bodies = self._page
        if kind not in bodies or not self._history.is_recent(present, asked):
            bodies = self._rendered({kind: encode})
        if self._page[0].is_large:
            scraper = environ.get("REMOTE_ADDR"), environ.get("HTTP_USER_AGENT")
            self._schedule.scraped(scraper, asked, time.monotonic())
            self._wanted[kind] = encode
            self._plan()
        respond("200 OK", [("Content-Type", content_type), *[("Content-Encoding", "gzip")] * kind.is_packed])
        return [bodies[kind]]

    def _plan(self) -> None:
        if (start := self._schedule.next_start(self._page[0].taken_at, self._cost)) is not None:
            self._history.call_at(start, self._prepare)

    def _prepare(self) -> None:
        self._schedule.started(time.monotonic())
        self._rendered(self._wanted.copy(), anew=True)
        self._plan()

    def _rendered(self, kinds: dict[_Kind, _Encoder], *, anew: bool = False) -> dict[_Kind, bytes]:
        began, present = time.monotonic(), self._history.look(anew=anew)
        with self._lock:
            self._present, bodies = self._page
            if present.taken_at > self._present.taken_at:
                self._present, bodies = present, {}
            for kind in kinds.keys() - bodies:
                text = self._series(self._present) + kinds[kind](self._the_rest)
                bodies = bodies | {kind: gzip.compress(text, compresslevel=1) if kind.is_packed else text}
            self._page = self._present, bodies
            if present.taken_at >= began:
                self._cost = time.monotonic() - began
            return bodies

    def _series(self, present: Present) -> bytes:
        known, self._lines = self._lines, {}
        for status in present.snapshot.series:
            series, source = (status.selector, status.tag), (status, present.began(status))
            kept = known.get(series, _NO_LINES)
            self._lines[series] = kept if kept.source == source else _lines_of(*source, kept)
        by_gauge = zip(_HEADS, *(each.lines for each in self._lines.values()), strict=True)
        return b"".join(map(b"".join, by_gauge))


def _lines_of(status: SeriesStatus, began: float | None, kept: _Lines) -> _Lines:
    """Most of a series' gauges stay as they were when one of them changes."""
    selector, tag = _escaped(status.selector), _escaped(status.tag)
    gauges, lines = rows_of(status, began), kept.lines.copy()
    for at, (rows, old) in enumerate(zip(gauges, kept.gauges, strict=True)):
        if rows != old:
            line = _LINES[at]
            texts = [line(float(row[-1]), selector, tag, *map(_escaped, row[:-1])) for row in rows]
            lines[at] = "".join(texts).encode()
    return _Lines((status, began), gauges, lines)


def _escaped(value: str) -> str:
    return value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
