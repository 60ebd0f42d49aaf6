"""Serves /metrics. The lines of a series are written here, and kept for as long as its status stays the same.

prometheus-client writes all the rest. It takes 15 µs for each sample, which is most of a large scrape.
"""

import gzip
import threading
from collections.abc import Callable, Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.exposition import choose_encoder, gzip_accepted
from prometheus_client.registry import Collector

from pickwatch.exporters.history import History, Present
from pickwatch.exporters.prometheus.metrics import SERIES_GAUGES, SeriesGauge, SnapshotCollector, rows_of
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


class MetricsApp:
    def __init__(self, history: History, *collectors: Collector) -> None:
        self._history = history
        self._lock = threading.Lock()
        self._present = history.look()
        self._lines: dict[Series, tuple[object, list[bytes]]] = {}
        self._rendered: dict[tuple[str, bool], bytes] = {}
        self._the_rest, whole = CollectorRegistry(), CollectorRegistry()
        for collector in (*collectors, SnapshotCollector(lambda: self._present, with_series=False)):
            self._the_rest.register(collector)
        for collector in (*collectors, SnapshotCollector(history.look)):
            whole.register(collector)
        self._unusual = make_wsgi_app(whole)

    def __call__(self, environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        if environ["REQUEST_METHOD"] != "GET" or "name" in environ["QUERY_STRING"]:
            return list(self._unusual(environ, respond))
        encode, content_type = choose_encoder(environ.get("HTTP_ACCEPT", ""))
        kind = content_type, (is_packed := gzip_accepted(environ.get("HTTP_ACCEPT_ENCODING", "")))
        with self._lock:
            if (present := self._history.look()) is not self._present:
                self._present, self._rendered = present, {}
            if kind not in self._rendered:
                text = self._series(present) + encode(self._the_rest)
                self._rendered[kind] = gzip.compress(text, compresslevel=1) if is_packed else text
            body = self._rendered[kind]
        respond("200 OK", [("Content-Type", content_type), *[("Content-Encoding", "gzip")] * is_packed])
        return [body]

    def _series(self, present: Present) -> bytes:
        known, self._lines = self._lines, {}
        for status in present.snapshot.series:
            series, source = (status.selector, status.tag), (status, present.began(status))
            kept = known.get(series)
            self._lines[series] = kept if kept and kept[0] == source else (source, _lines_of(*source))
        by_gauge = zip(_HEADS, *(lines for _, lines in self._lines.values()), strict=True)
        return b"".join(map(b"".join, by_gauge))


def _lines_of(status: SeriesStatus, began: float | None) -> list[bytes]:
    selector, tag, lines = _escaped(status.selector), _escaped(status.tag), []
    for line, rows in zip(_LINES, rows_of(status, began), strict=True):
        text = ""
        for *further, value in rows:
            text += line(float(value), selector, tag, *map(_escaped, further))
        lines.append(text.encode())
    return lines


def _escaped(value: str) -> str:
    return value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
