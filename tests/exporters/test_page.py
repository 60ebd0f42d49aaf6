import html
import re
import shlex

import numpy as np

from pickwatch.exporters.page.chart import chart
from pickwatch.exporters.page.view import MAX_CARDS
from support.traffic import Agent, otlp, run, unlabelled


def words(sidecar):
    response = sidecar.get("/")
    assert response.status == 200
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", response.data.decode())).split())


def test_the_first_run_gives_a_command_that_works(sidecar):
    page = sidecar.get("/").data.decode()
    _, url, _, header, _, _, body = shlex.split(re.search(r'id="try">(.*?)</pre>', page, re.S)[1])
    sidecar.post(url.removeprefix("http://127.0.0.1:4318"), body, header.removeprefix("Content-Type: "))
    assert "1 pick, 1 label counted" in words(sidecar)


def test_spans_that_show_no_pick_are_explained(sidecar):
    spans = Agent().trace({"gen_ai.operation.name": "chat"})
    sidecar.post("/v1/traces", otlp(spans), "application/x-protobuf")
    assert "Spans are arriving, but none shows a pick" in words(sidecar)
    assert "output hidden: 1" in words(sidecar)


def test_the_blocked_version_leads_with_its_time_and_its_skill(start_sidecar):
    sidecar = start_sidecar(baseline="v1")
    for tag, n, eps in (("v1", 3000, 0.02), ("fine", 3000, 0.01), ("young", 30, 0.04), ("worse", 500, 0.3)):
        sidecar.monitor.extend(run(tag, n, eps))
    page = words(sidecar)
    assert re.search(r"worse is blocked in default, since \d{4}-.{11} UTC \(\d+ s\) search got worse", page)
    order = re.findall(r"(\w+) (BLOCK|NEED MORE DATA|ALLOW|BASELINE)\b", page)
    assert order == [("worse", "BLOCK"), ("young", "NEED MORE DATA"), ("fine", "ALLOW"), ("v1", "BASELINE")]
    assert f"30 of about {30 + sidecar.series()['young']['labels_needed']:,} labels" in page
    assert "search refund 150" in page


def test_a_baseline_over_the_ceiling_shows_as_blocked(start_sidecar):
    sidecar = start_sidecar(baseline="v1", max_eps=0.05)
    sidecar.monitor.extend(run("v1", 500, 0.3))
    assert "v1 is blocked" in words(sidecar)


def test_a_replica_that_is_not_ready_gives_no_all_clear(sidecar, monkeypatch):
    sidecar.monitor.extend(run("v1", 10, 0.1))
    assert "Nothing is blocked" in words(sidecar)
    monkeypatch.setattr(sidecar.monitor, "unready", lambda: "Kafka is out of reach")
    assert "cannot be trusted: Kafka is out of reach" in words(sidecar)
    assert "Nothing is blocked" not in words(sidecar)


def test_a_flood_of_tags_is_cut_short_and_cannot_hide_a_block(start_sidecar):
    sidecar = start_sidecar(baseline="v1")
    sidecar.monitor.extend(unlabelled([run(f"a{n}", 1, 0)[0] for n in range(MAX_CARDS + 5)]))
    sidecar.monitor.extend(run("v1", 500, 0.02) + run("z", 500, 0.3))
    assert "z is blocked" in words(sidecar)
    assert "7 more series" in words(sidecar)


def test_names_are_escaped_and_the_policy_allows_nothing_inline(sidecar):
    sidecar.monitor.record("<b>a</b>", 2, target="<i>b</i>", tag="<u>", selector="<s>")
    response = sidecar.get("/")
    assert not re.search(r"<b>a|<i>|<u>|<s>", response.data.decode())
    assert all(name in words(sidecar) for name in ("<b>a</b>", "<i>b</i>", "<u>", "<s>"))
    policy = response.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy


def test_a_chart_puts_the_band_on_the_right_side_of_its_marks():
    rows = np.array([[0, np.nan, np.nan, np.nan], [10, 0.2, -0.9, 0.9], [20, 0.05, 0.03, 0.07]])
    drawn = chart(rows, {"δ": 0.02, "0": 0.0})
    delta, zero = drawn.marks
    _, upper, lower, _ = (float(point.split(",")[1]) for point in drawn.band.split())
    assert 0 < upper < drawn.end_y < lower < delta.y < zero.y < 100
    assert drawn.seconds == 10
    assert chart(rows[:1], {}) is None
