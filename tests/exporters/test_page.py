import html
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace

from pickwatch import Monitor
from pickwatch.exporters.page.chart import chart
from pickwatch.exporters.page.commands import Commands, WritePort
from pickwatch.exporters.page.listing import ROWS
from pickwatch.monitor.batch import Batch
from support.rig import DAY, MINUTE, START
from support.servers import ANY_PORT, Ports
from support.traffic import Agent, chat, gold, otlp, run, unlabelled


def words(sidecar, path="/", **query):
    response = sidecar.get(path, **query)
    assert response.status == 200
    text = re.sub(r"<(/?(td|th|dt|dd|p|li|h\d)\b)", r" <\1", response.data.decode())
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", text)).split())


def headline(sidecar):
    return words(sidecar).partition("Metrics")[2].partition(" All ")[0]


def rows(sidecar, **query):
    page = sidecar.get("/", **query).data.decode()
    return re.findall(r'<tr class="(\w+)">\s*<td>\s*<a [^>]*><bdi>(.*?)<', page)


def commands(sidecar):
    return [
        html.unescape(each) for each in re.findall(r"<pre>(.*?)</pre>", sidecar.get("/").data.decode(), re.S)
    ]


def shell(command, cwd, **env):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "no_proxy": "*"} | env
    done = subprocess.run(["bash", "-c", command], cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def timed():
    """A monitor whose clock the test moves."""
    clock = SimpleNamespace(now=START)
    with Monitor(baseline="v1", clock=lambda: clock.now) as monitor:
        ports = Ports(None, None, monitor.serve(ANY_PORT))
        ports.monitor, ports.clock = monitor, clock
        yield ports


def test_the_first_run_gives_a_command_that_works_with_a_token(start_sidecar, tmp_path):
    sidecar = start_sidecar(serving={"token": "secret"})
    assert f"OTEL_EXPORTER_OTLP_ENDPOINT=http://{sidecar.http}\n" in commands(sidecar)[0]
    assert "secret" not in words(sidecar)
    shell(commands(sidecar)[-1], tmp_path, PICKWATCH_TOKEN="secret")
    assert "1 pick, 1 label counted" in words(sidecar)


def test_a_lone_baseline_says_how_to_get_labels_in_commands_that_run_as_shown(start_sidecar, tmp_path):
    tag = "-v'1 $(touch hit)"
    sidecar = start_sidecar(baseline=tag)
    sidecar.monitor.extend(unlabelled(run(tag, 5, 0, selector="my shop/tool")))
    draw, push = commands(sidecar)
    shell(draw, tmp_path)
    (sheet,) = tmp_path.glob("[!.]*")
    sheet.write_text(sheet.read_text().replace("search,,", "search,yes,"))
    shell(push, tmp_path)
    assert "5 picks, 5 labels counted" in words(sidecar)
    assert commands(sidecar) == []


def test_a_lost_sheet_can_be_listed_again_and_a_baseline_needs_none_of_its_own(start_sidecar):
    sidecar = start_sidecar(baseline="v1")
    sidecar.monitor.extend(unlabelled(run("v1", 5, 0) + run("v2", 5, 0)))
    sidecar.monitor.sample("v2")
    again, _ = commands(sidecar)
    assert "--unanswered" in again
    assert "10 are drawn already" in words(sidecar)


def test_a_port_on_every_interface_is_named_by_the_host_that_the_browser_used():
    shown = Commands("http://pickwatch.example:9464", WritePort("https://0.0.0.0:4318", False), True)
    assert "ENDPOINT=https://pickwatch.example:4318" in shown.first_run()[0].command


def test_a_baseline_says_that_its_labels_are_held(timed):
    decisions = run("v1", 20, 0, start=START - 30, every=1)
    timed.monitor.extend(unlabelled(decisions))
    timed.monitor.ingest([Batch(labels=gold(decisions[10:]))])
    assert "This is the baseline. No gold label counts yet. 10 labels are held until" in words(timed)


@pytest.mark.parametrize("labelled", [{}, {"target": "search"}])
def test_spans_that_show_no_pick_are_explained(sidecar, labelled):
    spans = Agent().trace({"gen_ai.operation.name": "chat"}, **labelled)
    sidecar.post("/v1/traces", otlp(spans), "application/x-protobuf")
    assert "Spans are arriving, but none shows a pick" in words(sidecar)
    assert "output hidden: 1" in words(sidecar)
    assert "There are no gold labels" not in words(sidecar)


def test_the_blocked_version_leads_with_its_time_and_its_skill(start_sidecar):
    sidecar = start_sidecar(baseline="v1")
    for tag, n, eps in (("v1", 3000, 0.02), ("fine", 3000, 0.01), ("young", 30, 0.04), ("worse", 500, 0.3)):
        sidecar.monitor.extend(run(tag, n, eps))
    page = words(sidecar)
    assert re.search(r"worse is blocked in default, since \d{4}-.{11} UTC \(\d+ s\) Against v1", page)
    assert "search got worse, and loses most to refund" in headline(sidecar)
    assert rows(sidecar) == [("block", "worse"), ("wait", "young"), ("allow", "fine"), ("baseline", "v1")]
    young = sidecar.monitor.verdict("young")
    assert f"{young.labels_needed:,} more labels on young, and {young.baseline_labels_needed:,} on v1" in page
    assert "search refund 150" in page


def test_a_forbidden_pick_is_not_blamed_on_a_skill(start_sidecar):
    sidecar = start_sidecar(baseline="v1", delta=0.3)
    sidecar.monitor.extend(run("v1", 1500, 0.02) + run("v2", 1500, 0.12))
    sidecar.monitor.record("drop_table", tag="v2", forbidden=["drop_table"])
    status = sidecar.series()["v2"]
    assert (status["regressed_targets"], list(status["blocked_by"])) == (["search"], ["invariants"])
    assert "picked something forbidden: 1" in headline(sidecar)
    assert "search" not in headline(sidecar)


def test_the_rise_is_blamed_on_the_new_tool_and_not_on_the_old_rival(start_sidecar):
    sidecar = start_sidecar(baseline="v1")
    stolen = [replace(d, chosen="find") if at % 5 == 0 else d for at, d in enumerate(run("v2", 1500, 1 / 3))]
    sidecar.monitor.extend(run("v1", 1500, 1 / 3) + stolen)
    assert sidecar.series()["v2"]["confusions"][0]["chosen"] == "refund"
    assert "search got worse, and loses most to find" in headline(sidecar)
    assert sidecar.sample("pickwatch_target_lost_to", tag="v2", target="search", chosen="find") == 1


def test_a_retired_version_raises_no_alarm_unless_it_takes_traffic_again(timed):
    timed.monitor.extend(run("v1", 500, 0.3))
    timed.clock.now += MINUTE
    timed.monitor.extend(run("v2", 500, 0.02))
    timed.monitor.promote("v2")
    timed.clock.now += 5 * MINUTE
    timed.monitor.extend(run("v1", 5, 0, first=500))  # its last pods drain
    assert "No version in service is blocked" in headline(timed)
    assert ("retired", "v1") in rows(timed)
    assert timed.sample("pickwatch_retired", tag="v1") == 1
    timed.clock.now += 20 * MINUTE
    timed.monitor.extend(run("v1", 5, 0, first=505))
    assert "v1 is blocked" in headline(timed)


def test_a_block_is_still_shown_after_a_week_with_no_input(timed):
    timed.monitor.extend(run("v1", 500, 0.02) + run("v2", 500, 0.3))
    timed.clock.now += 8 * DAY
    assert timed.monitor.verdict("v2").decision == "BLOCK"
    assert "with the verdict BLOCK: v2 (idle)" in headline(timed)
    assert "BLOCK idle" in words(timed, "/version", tag="v2")


def test_a_versions_page_has_each_selector_and_every_worse_skill(start_sidecar):
    sidecar, tag = start_sidecar(baseline="v1"), "v2 & more/#?"
    for name, eps in (("v1", 0), (tag, 0.6)):
        for at in range(12):
            decisions = run(name, 50, eps, first=50 * at)
            sidecar.monitor.extend(
                replace(each, target=f"search{at}", chosen=f"{each.chosen}{at}") for each in decisions
            )
        sidecar.monitor.extend(run(name, 5, 0, selector="other"))
    link = html.unescape(re.search(r'<h1><a href="(.*?)"', sidecar.get("/").data.decode())[1])
    page = words(sidecar, f"/{link}")
    assert all(f"search{at} refund{at} 0.0% → 60.0%" in page for at in range(12))
    assert "This version has 1 more selector" in page
    assert f"{tag} in other" in words(sidecar, "/version", tag=tag)
    assert "No decision has been seen" in words(sidecar, "/version", tag="unknown")


def test_a_block_comes_with_its_causes_and_traces_that_only_a_trusted_reader_sees(start_sidecar):
    sidecar = start_sidecar(baseline="v1", link="https://traces.example/{trace_id}")
    for tag, eps, tools in (("v1", 0, ["search"]), ("v2", 0.6, ["search", "refund"])):
        for tier, rate, pool_size in (("gold", eps, 8), ("free", 0, 16)):
            known = {"slices": {"tier": tier}, "tool_digests": dict.fromkeys(tools, "0")}
            decisions = run(tag, 200, rate, first=100 * pool_size, **known)
            sidecar.monitor.extend(
                replace(each, trace_id=f"{pool_size:x}{tag[1]}{at:x}".zfill(32), pool_size=pool_size)
                for at, each in enumerate(decisions, 256)
            )
    link = f'href="{sidecar.monitor.verdict("v2").examples[0].link}"'.encode()
    assert "loses most to refund (example) refund is new, and took 120 of search's" in headline(sidecar)
    page = words(sidecar, "/version", tag="v2")
    assert "Who is hurt tier=gold" in page
    assert re.search(r"Interval 8 200 60.0% \S+ to \S+ 16 200 0.0%", page)
    assert link in sidecar.get("/version", tag="v2").data
    assert rows(sidecar, q="tier=gold") == [("block", "v2")]
    sidecar.monitor.hide_examples()
    assert b"traces.example" not in sidecar.get("/").data + sidecar.get("/version", tag="v2").data


def test_how_runs_go_is_shown(sidecar):
    for _ in range(3):
        spans = Agent().trace(*[chat("search")] * 6)
        sidecar.post("/v1/traces", otlp(spans), "application/x-protobuf")
    page = words(sidecar, "/version", tag="v1")
    assert re.search(r"Picks in a run, on average \d", page)
    assert "Runs that repeat a call 100.0%" in page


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


def test_a_flood_of_tags_is_paged_and_hides_neither_a_block_nor_its_baseline(start_sidecar):
    sidecar = start_sidecar(baseline="v1")
    sidecar.monitor.extend(unlabelled([run(f"a{n}", 1, 0)[0] for n in range(ROWS + 15)]))
    sidecar.monitor.extend(run("v1", 500, 0.02) + run("z", 500, 0.3))
    first, second = rows(sidecar), rows(sidecar, page=2)
    assert (first[0], first[-1], len(first)) == (("block", "z"), ("baseline", "v1"), ROWS + 1)
    assert len({*first, *second}) == ROWS + 17
    assert rows(sidecar, page=99) == second
    assert rows(sidecar, q="A64 default") == [("wait", "a64")]
    assert rows(sidecar, q="search") == rows(sidecar, show="block") == [("block", "z")]
    assert sidecar.get("/", show="everything").status == 400


def test_names_are_escaped_and_the_policy_allows_nothing_inline(sidecar):
    sidecar.monitor.record("<b>a</b>", 2, target="<i>b</i>", tag="<u>", selector="<s>")
    response = sidecar.get("/", q='"><u>')
    assert "<u>" not in response.data.decode() + sidecar.get("/version", tag="<u>").data.decode()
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
