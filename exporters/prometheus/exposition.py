"""Serves metrics, some of which have thousands of samples.

prometheus-client takes microseconds to write a sample. So it is given one stand-in for each large gauge, and
the line that it writes is the stencil for the rest. The format, the names and their escaping stay its choice.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, compress, repeat
from secrets import token_hex
from typing import Any, NamedTuple, Self
from wsgiref.types import StartResponse, WSGIEnvironment

from isal import igzip
from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.exposition import gzip_accepted
from prometheus_client.registry import Collector

from pickwatch.monitor.verdicts.turns import in_turns

# Random, so that no name in another collector's samples can pass for a stand-in.
_MARK = token_hex(16)
_BLANK = re.compile(rf"{_MARK}(\w+)")


class Gauge(NamedTuple):
    """Samples by column: those of each label, of which there is one at least, and the values."""

    name: str
    text: str
    labels: Mapping[str, Sequence[str]]
    values: Sequence[Any]

    @classmethod
    def of_rows(cls, name: str, text: str, labels: Sequence[str], rows: Sequence[Sequence[Any]]) -> Self:
        """Each row holds a sample's labels and then its value."""
        *columns, values = zip(*rows, strict=True) if rows else [()] * (len(labels) + 1)
        return cls(name, text, dict(zip(labels, columns, strict=True)), values)

    def without_gaps(self) -> Self:
        """A value of None gives no sample."""
        known = [value is not None for value in self.values]
        if all(known):
            return self
        labels = {label: list(compress(column, known)) for label, column in self.labels.items()}
        return self._replace(labels=labels, values=list(compress(self.values, known)))

    def family(self) -> Metric:
        family = GaugeMetricFamily(self.name, self.text, labels=list(self.labels))
        for *labels, value in zip(*self.labels.values(), self.values, strict=True):
            family.add_metric(labels, value)
        return family


class MetricsApp:
    """A WSGI application that serves `metrics` afresh each time, after those of the collectors."""

    def __init__(self, metrics: Callable[[], Iterable[Gauge | Metric]], *collectors: Collector) -> None:
        self._metrics = metrics
        self._collectors = collectors

    def __call__(self, environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        registry, stand_ins = CollectorRegistry(), _StandIns(self._metrics)
        for collector in (*self._collectors, stand_ins):
            registry.register(collector)
        is_gzipped = gzip_accepted(environ.get("HTTP_ACCEPT_ENCODING", ""))

        def respond_with_encoding(status: str, headers: list[tuple[str, str]]) -> None:
            respond(status, headers + [("Content-Encoding", "gzip")] * is_gzipped)

        draft = b"".join(make_wsgi_app(registry, disable_compression=True)(environ, respond_with_encoding))
        body = "".join(_filled(draft.decode(), stand_ins.gauges)).encode()
        return [igzip.compress(body, compresslevel=1) if is_gzipped else body]


class _StandIns(Collector):
    """A stand-in's labels name themselves, and its value is the gauge's place in `gauges`."""

    def __init__(self, metrics: Callable[[], Iterable[Gauge | Metric]]) -> None:
        self._metrics = metrics
        self.gauges: list[Gauge] = []

    def collect(self) -> Iterator[Metric]:
        for metric in in_turns(self._metrics()):
            if isinstance(metric, Gauge):
                blanks = {label: [_MARK + label] for label in metric.labels}
                self.gauges.append(metric)
                yield metric._replace(labels=blanks, values=[len(self.gauges) - 1]).family()
            else:
                yield metric


def _filled(draft: str, gauges: Sequence[Gauge]) -> Iterator[str]:
    escaped = cache(_escaped)
    for line in in_turns(re.findall(".*\n", draft)):
        if _MARK not in line:
            yield line
            continue
        stencil, _, place = line.rpartition(" ")
        gauge = gauges[int(float(place))]
        columns = [
            map(escaped, gauge.labels[part]) if at % 2 else repeat(part)
            for at, part in enumerate(_BLANK.split(f"{stencil} "))
        ]
        values = map(repr, map(float, gauge.values))
        yield "".join(chain.from_iterable(zip(*columns, values, repeat("\n"))))


def _escaped(label_value: str) -> str:
    return label_value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
