"""/metrics, which is rendered once for each snapshot, and the snapshot that readers share."""

import gzip
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client import CollectorRegistry
from prometheus_client.openmetrics import parser as openmetrics
from prometheus_client.parser import text_string_to_metric_families

from pickwatch import Monitor
from pickwatch.exporters import history
from pickwatch.exporters.prometheus.schedule import Schedule
from pickwatch.monitor.verdicts import assessor
from support.rig import START
from support.servers import http
from support.traffic import ODD_NAMES, run


@pytest.fixture
def served():
    with Monitor(baseline="v1", clock=lambda: START) as monitor:
        address = monitor.serve("127.0.0.1:0")
        yield monitor, lambda path, **headers: http.request("GET", f"http://{address}{path}", headers=headers)


@pytest.mark.parametrize(
    ("accept", "parse"),
    [
        ("*/*", text_string_to_metric_families),
        ("application/openmetrics-text", openmetrics.text_string_to_metric_families),
    ],
)
def test_any_name_survives_either_format(served, accept, parse):
    monitor, get = served
    for name in ODD_NAMES:
        monitor.extend(run("v1", 200, 0.02, selector=name) + run(name, 200, 0.5, selector=name))
        monitor.record(name, target="search", selector=name, tag=name)
    samples = {family.name: family.samples for family in parse(get("/metrics", Accept=accept).data.decode())}
    registry = CollectorRegistry()
    monitor.register(registry)
    assert {each.labels["chosen"] for each in samples["pickwatch_example_info"]} == {*ODD_NAMES, "refund"}
    samples["pickwatch_example_info"] = []  # a program's own port gives no ids
    for family in registry.collect():  # which the library gives, for a program that has its own registry
        assert [each[1:3] for each in samples[family.name]] == [each[1:3] for each in family.samples]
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


def test_a_large_snapshot_is_shared_until_it_is_old_and_a_verdict_is_always_fresh(served, monkeypatch):
    monitor, get = served
    monkeypatch.setattr(history, "FEW_SERIES", -1)
    monkeypatch.setattr(history, "MAX_AGE_SECONDS", 1e9)
    before = get("/metrics").data
    monitor.extend(run("v1", 300, 0) + run("v2", 300, 0.5))
    assert get("/metrics").data == before
    assert get("/v1/verdict?tag=v2").json()["decision"] == monitor.status()[1].decision == "BLOCK"
    monkeypatch.setattr(history, "MAX_AGE_SECONDS", 0)
    assert b'pickwatch_selections{selector="default",tag="v2"} 300.0' in get("/metrics").data


def test_neither_a_verdict_nor_a_write_waits_behind_a_scrape(served, monkeypatch):
    monitor, get = served
    is_scraping, may_finish, describe = threading.Event(), threading.Event(), assessor.describe

    def slowly(question, result):
        if question.selector == "slow":
            is_scraping.set()
            may_finish.wait()
        return describe(question, result)

    monkeypatch.setattr(assessor, "describe", slowly)
    monitor.extend(run("other", 1, 0, selector="slow"))
    with ThreadPoolExecutor() as pool:
        scrape = pool.submit(get, "/metrics")
        try:
            assert is_scraping.wait(60)
            monitor.extend(run("v1", 300, 0) + run("v2", 300, 0.5))
            assert get("/v1/verdict?tag=v2").json()["decision"] == "BLOCK"
            assert not scrape.done()
        finally:
            may_finish.set()


def test_a_shared_allow_is_dropped_as_soon_as_there_is_doubt(served, monkeypatch):
    monitor, get = served
    monitor.extend(run("v1", 300, 0) + run("v2", 300, 0))
    allows = b'pickwatch_verdict{pickwatch_verdict="allow",selector="default",tag="v2"} 1.0'
    assert allows in get("/metrics").data
    monkeypatch.setattr(history, "FEW_SERIES", -1)
    monkeypatch.setattr(history, "MAX_AGE_SECONDS", 1e9)
    monkeypatch.setattr(monitor, "doubt", lambda: "input was lost")
    assert allows not in get("/metrics").data


def test_the_answer_to_an_expected_scrape_is_made_before_it_comes(served, monkeypatch):
    monitor, get = served
    calls = []
    monkeypatch.setattr(history, "FEW_SERIES", -1)
    monkeypatch.setattr(history, "MAX_AGE_SECONDS", 1e9)
    monkeypatch.setattr(monitor._history, "call_at", lambda _, work: calls.append(work))
    get("/metrics"), get("/metrics")
    monitor.extend(run("v2", 3, 0))
    (prepare,) = calls
    prepare()
    monitor.extend(run("v2", 1, 0, first=3))
    assert b'pickwatch_selections{selector="default",tag="v2"} 3.0' in get("/metrics").data


@pytest.mark.parametrize("cost", [0.1, 1.0, 1.8])
def test_work_for_each_scraper_ends_before_its_next_scrape_and_is_still_recent(cost):
    schedule = Schedule(2.0)
    for scraper, asked in (("a", 0), ("b", 7), ("a", 15), ("b", 22)):
        schedule.scraped(scraper, asked, asked + 0.01)
    for due in (30, 37):
        start = schedule.next_start(20, cost)
        assert start + cost < due < start + 2
        schedule.started(start)
    assert schedule.next_start(start, cost) is None
