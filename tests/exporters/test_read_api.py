import time

import pytest

from pickwatch.collector.client.sidecar import Client
from support.servers import http
from support.traffic import run, unlabelled


@pytest.mark.parametrize(
    ("path", "query"),
    [
        ("/v1/verdict", {}),
        ("/v1/verdict", {"tag": ""}),
        ("/v1/verdict", {"tag": "v1", "basline": "v0"}),
        ("/v1/sample", {"n": "1"}),
        ("/v1/sample", {"tag": "v1", "n": "many"}),
        ("/v1/sample", {"tag": "v1", "n": "0"}),
        ("/v1/sample", {"tag": "unknown", "n": "1"}),
    ],
)
def test_a_bad_query_is_explained(sidecar, path, query):
    sidecar.monitor.extend(run("v1", 5, 0))
    response = sidecar.get(path, **query)
    assert response.status == 400
    assert response.json()["message"]


def test_a_sample_never_repeats_a_decision_and_lists_the_open_ones_on_request(sidecar):
    sidecar.monitor.extend(unlabelled(run("v1", 200, 0) + run("v2", 200, 0)))
    client = Client(sidecar.metrics)
    drawn = client.sample("v2", 20, seed=1)
    assert len({each.event_id for each in drawn}) == 20
    assert {each.tag for each in drawn} == {"v2"}
    assert set(client.sample("v2", 200, unanswered=True)) == set(drawn)
    assert not set(drawn) & set(client.sample("v2", 100, seed=1))


def test_an_unready_replica_is_alive_and_says_why(sidecar, monkeypatch):
    assert (sidecar.get("/readyz").status, sidecar.sample("pickwatch_ready")) == (200, 1)
    monkeypatch.setattr(sidecar.monitor, "unready", lambda: "catching up")
    response = sidecar.get("/readyz")
    assert (response.status, response.json()) == (503, {"message": "catching up"})
    assert (sidecar.get("/healthz").status, sidecar.sample("pickwatch_ready")) == (200, 0)


def test_a_write_to_the_read_port_is_pointed_elsewhere(sidecar):
    response = http.request("POST", f"http://{sidecar.metrics}/v1/traces")
    assert response.status == 404
    assert "this is the read port" in response.json()["message"]
    assert http.request("POST", f"http://{sidecar.metrics}/v1/status").status == 405


def test_the_status_lists_idle_series_only_on_request(sidecar, monkeypatch):
    sidecar.monitor.extend(run("v1", 20, 0))
    later = time.time() + 8 * 86_400
    monkeypatch.setattr(sidecar.monitor, "_clock", lambda: later)
    client = Client(sidecar.metrics)
    assert [len(client.status(idle=idle).series) for idle in (False, True)] == [0, 1]
