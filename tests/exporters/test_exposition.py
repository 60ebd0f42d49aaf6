"""What is filled in from a stencil is what prometheus-client would have written."""

import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.openmetrics import parser as openmetrics
from prometheus_client.parser import text_string_to_metric_families

from pickwatch import Monitor
from pickwatch.exporters.history import History
from pickwatch.exporters.prometheus.exposition import Gauge, MetricsApp
from pickwatch.exporters.prometheus.metrics import SnapshotCollector, metrics_of
from support.rig import START
from support.servers import http
from support.traffic import ODD_NAMES, run

OPENMETRICS = "application/openmetrics-text"
ACCEPTS = [
    "",
    "*/*",
    "text/plain;version=0.0.4",
    "text/plain;version=1.0.0;escaping=allow-utf-8",
    OPENMETRICS,
    *(
        f"{OPENMETRICS};version=1.0.0;escaping={how}"
        for how in ("allow-utf-8", "underscores", "dots", "values")
    ),
]


def answer(app, method="GET", **headers):
    heads = []
    environ = {"PATH_INFO": "/metrics", "REQUEST_METHOD": method}
    environ |= {f"HTTP_{name.upper()}": value for name, value in headers.items()}
    body = b"".join(app(environ, lambda *head: heads.append(head)))
    return *heads, body


def library(collect):
    registry = CollectorRegistry()
    registry.register(type("Collector", (), {"collect": lambda _: collect()})())
    return make_wsgi_app(registry)


@pytest.mark.parametrize("accept", ACCEPTS)
@given(
    rows=st.lists(st.tuples(st.text() | st.sampled_from(ODD_NAMES), st.text('\\"\n{}%n'), st.floats(-1, 1e5)))
)
def test_any_names_give_the_same_bytes_in_every_format(accept, rows):
    gauge, plain = Gauge.of_rows("a_b", "Text.", ("z_z", "a"), rows), GaugeMetricFamily("c", "More.", 1)
    ours, theirs = MetricsApp(lambda: [gauge, plain]), library(lambda: [gauge.family(), plain])
    assert answer(ours, accept=accept) == answer(theirs, accept=accept)


@pytest.mark.parametrize(
    ("accept", "parse"),
    [("", text_string_to_metric_families), (OPENMETRICS, openmetrics.text_string_to_metric_families)],
)
def test_the_read_port_has_the_samples_that_a_registry_gets(accept, parse):
    with Monitor(baseline="v1", clock=lambda: START) as monitor:
        (history := History(monitor)).look()
        for name in ODD_NAMES:
            monitor.extend(run("v1", 200, 0.02, selector=name) + run(name, 200, 0.5, selector=name))
            monitor.record(name, target="search", selector=name, tag=name)
        apps = MetricsApp(lambda: metrics_of(history.look())), library(SnapshotCollector(history).collect)
        ours, theirs = (list(parse(answer(app, accept=accept)[1].decode())) for app in apps)
    assert ours == theirs
    samples = {family.name: family.samples for family in ours}
    assert {each.labels["tag"] for each in samples["pickwatch_target_regressed"]} == set(ODD_NAMES)
    assert {each.labels["chosen"] for each in samples["pickwatch_confusions"]} == {*ODD_NAMES, "refund"}


@pytest.mark.parametrize(("offered", "used"), [("gzip", "gzip"), ("zstd, gzip", "gzip"), ("identity", None)])
def test_gzip_is_used_when_it_is_offered(sidecar, offered, used):
    headers = {"Accept-Encoding": offered}
    response = http.request("GET", f"http://{sidecar.metrics}/metrics", headers=headers, decode_content=False)
    assert response.headers.get("Content-Encoding") == used
    body = gzip.decompress(response.data) if used else response.data
    assert b"\npickwatch_ready 1.0\n" in body
    assert b"\nprocess_cpu_seconds_total " in body


@pytest.mark.parametrize("method", ["POST", "OPTIONS"])
def test_other_methods_are_answered_as_the_library_does(method):
    assert answer(MetricsApp(list), method) == answer(library(list), method)
