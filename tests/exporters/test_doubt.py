"""Tallies that may be partial or out of date give no verdict, by any route."""

import json
import re
import resource
import sqlite3
from contextlib import closing

import pytest

from pickwatch import Monitor
from pickwatch.events.errors import UnavailableError
from pickwatch.monitor.backend import Health
from pickwatch.monitor.engine import FILE_NAME, RESEND_SECONDS, Engine
from support.rig import Rig
from support.servers import http, sidecar_process
from support.traffic import chat, run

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


WITHHELD = ("NEED MORE DATA", "NEED MORE DATA", 1, 409)


def test_a_zeroed_page_withholds_allow_and_readiness_and_says_how_to_recover(start_sidecar, tmp_path):
    with Monitor(tmp_path) as monitor:
        monitor.extend(run("v1", 200, 0))
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'decisions_index'").fetchone()
    with (tmp_path / FILE_NAME).open("r+b") as file:
        file.seek((page - 1) * 4_096)
        file.write(bytes(4_096))
    sidecar = start_sidecar(serving={"state": str(tmp_path)}, max_eps=0.2)
    assert sidecar.post_lines("/v1/events", run("v1", 200, 1, first=200)).status == 503
    assert answers(sidecar, "v1", "confirm-promotion") == WITHHELD
    assert (sidecar.get("/readyz").status, sidecar.sample("pickwatch_ready")) == (503, 0)
    assert re.match("ALLOW is withheld: .* damaged .* Restore its folder", sidecar.series()["v1"]["reason"])


def test_a_full_disk_withholds_allow_until_what_it_refused_has_come_again(tmp_path):
    wrong = run("v1", 5_000, 1, first=200)
    with sidecar_process("--state", tmp_path, "--max-eps", 0.2) as sidecar:
        sidecar.post_lines("/v1/events", run("v1", 200, 0))
        resource.prlimit(sidecar.process.pid, resource.RLIMIT_FSIZE, (2**19, resource.RLIM_INFINITY))
        assert sidecar.post_lines("/v1/events", wrong).status == 503
        assert sidecar.post_lines("/v1/events", run("v1", 1, 0, first=9_000)).status == 200  # which fits
        assert answers(sidecar, "v1", "confirm-promotion") == WITHHELD
        assert sidecar.series()["v1"]["reason"].startswith(
            "ALLOW is withheld: input could not be stored (disk"
        )
        assert sidecar.sample("pickwatch_withheld", tag="v1", kind="doubt") == 1
        assert sidecar.get("/readyz").status == 200
        resource.prlimit(sidecar.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert sidecar.post_lines("/v1/events", wrong).status == 200
        assert sidecar.series()["v1"]["decision"] == "BLOCK"


def fill_the_disk(rig, pages=1):
    rig.engine.store._db.execute(f"PRAGMA max_page_count = {pages}")


def test_refused_spans_are_recognised_when_they_come_again(tmp_path):
    rig = Rig(tmp_path)
    spans = [span for _ in range(100) for span in rig.agent().trace(chat("search"), target="refund")]
    fill_the_disk(rig)
    with pytest.raises(UnavailableError):
        rig.spans(spans)
    assert "disk is full" in rig.engine.health().doubt
    fill_the_disk(rig, 10**6)
    rig.now += 1
    rig.spans(spans)
    assert rig.engine.health().doubt is None


def test_the_doubt_lapses_only_once_the_disk_has_taken_a_write(tmp_path):
    rig = Rig(tmp_path)
    fill_the_disk(rig)
    with pytest.raises(UnavailableError):
        rig.send(run("v1", 2_000, 0))
    rig.wait(2 * RESEND_SECONDS)
    assert rig.engine.health().doubt
    fill_the_disk(rig, 10**6)
    rig.send(run("v2", 1, 0))
    rig.wait(1)
    assert rig.engine.health().doubt  # the client gets time to try again
    rig.wait(RESEND_SECONDS)
    assert rig.engine.health().doubt is None
