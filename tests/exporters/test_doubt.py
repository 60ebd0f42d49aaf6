"""Tallies that may be partial or out of date give no verdict, by any route."""

import json

import pytest

from pickwatch.monitor.engine import Engine, Health
from support.rig import Rig
from support.servers import http
from support.traffic import run

CATCHING_UP = Health("this replica is still catching up with Kafka", is_ready=False)
BEHIND = Health("the cluster is 60 s behind Kafka")


def answers(sidecar, tag, hook):
    body = json.dumps({"metadata": {"tag": tag}})
    return (
        sidecar.get("/v1/verdict", tag=tag).json()["decision"],
        sidecar.series()[tag]["decision"],
        sidecar.sample("pickwatch_verdict", tag=tag, pickwatch_verdict="need_more_data"),
        http.request("POST", f"http://{sidecar.metrics}/v1/flagger/{hook}", body=body).status,
    )


@pytest.mark.parametrize("health", [CATCHING_UP, BEHIND])
@pytest.mark.parametrize(
    ("eps", "verdict", "hook"), [(0, "ALLOW", "confirm-promotion"), (0.6, "BLOCK", "rollback")]
)
def test_a_verdict_is_withheld_while_the_doubt_lasts(start_sidecar, monkeypatch, health, eps, verdict, hook):
    sidecar = start_sidecar(max_eps=0.2)
    sidecar.monitor.extend(run("v1", 200, eps))
    assert answers(sidecar, "v1", hook) == (verdict, verdict, 0, 200)
    with monkeypatch.context() as patch:
        patch.setattr(Engine, "health", lambda _: health)
        assert answers(sidecar, "v1", hook) == ("NEED MORE DATA", "NEED MORE DATA", 1, 409)
        assert sidecar.series()["v1"]["reason"] == f"{verdict} is withheld: {health.doubt}."
        assert sidecar.get("/v1/status").json()["doubt"] == health.doubt
        page = sidecar.get("/").data.decode()
        assert health.doubt in page
        assert "is blocked" not in page  # which "Nothing is blocked" would be too
    assert answers(sidecar, "v1", hook) == (verdict, verdict, 0, 200)


def test_a_catch_up_that_ends_during_a_read_is_not_read_by_half():
    rig = Rig(max_eps=0.2)
    rig.send(run("v1", 50, 0.6))
    assert rig.status("v1").decision == "BLOCK"

    def caught_up():
        assert rig.engine.read_model.locks[0].locked()  # so the counts cannot be loaded anew meanwhile
        rig.send(run("v1", 2000, 0, first=50))

    assert rig.engine.read_model.verdict("v1", None, None, rig.now, caught_up).decision == "ALLOW"
