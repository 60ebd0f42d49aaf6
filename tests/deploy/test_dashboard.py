"""Grafana itself is not run. Each query is filled in as it would be, and put to a real Prometheus."""

import json
import math
import re
import sys
import time
from string import Template

import pytest
from msgspec.structs import replace

from pickwatch import Monitor
from pickwatch.monitor.verdicts.evidence import ToolChange
from pickwatch.monitor.verdicts.status import PoolSizeRate, RunFigures
from support.deployment import DEPLOY, output_of
from support.servers import eventually, prometheus
from support.traffic import Agent, chat, otlp, run

pytestmark = pytest.mark.peers
SAVED = DEPLOY / "grafana/dashboards/pickwatch.json"
DASHBOARD = json.loads(SAVED.read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if panel["type"] != "row"}
SELECTOR = "shop/tool"
# Findings that no one selector has all at once. Other tests show that traffic gives each.
FURTHER = {
    "withheld": ("stale",),
    "disagreements": 9,
    "unanswered": 4,
    "routed_accuracy": 0.9,
    "forced_accuracy": 0.95,
    "pick_coverage": 0.8,
    "shortlist_recall": 0.97,
    "regressed_slices": ("tier=gold",),
    "regressed_agents": ("billing",),
    "tool_changes": (ToolChange("repay", "added"),),
    "by_pool_size": (PoolSizeRate(8, 100, 0.05, 0.01, 0.1),),
    "runs": RunFigures(**dict.fromkeys(RunFigures.__struct_fields__, 1)),
}


def choose_variables(query):
    """Opens the dashboard: each variable takes its default, or the first value that Prometheus offers."""
    chosen = {"__rate_interval": "1m"}
    for variable in DASHBOARD["templating"]["list"][1:]:
        among, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        found = query(Template(among).substitute(chosen))
        assert found, variable["name"]
        values = sorted({each["metric"].get(label, "") for each in found})
        everything = variable.get("allValue", f"({'|'.join(values)})")
        chosen[variable["name"]] = everything if variable["includeAll"] else values[0]
    return chosen


def fill(monitor, tag, *stretches):
    for at, (n, eps) in enumerate(stretches):
        start = time.time() - 1000 * (len(stretches) - at)
        monitor.extend(run(tag, n, eps, selector=SELECTOR, start=start, every=0.3, first=10_000 * at))


def test_the_saved_dashboard_is_what_its_source_gives():
    assert json.loads(output_of(sys.executable, DEPLOY / "grafana/dashboard.py")) == DASHBOARD


def test_every_query_has_data_and_the_overview_names_the_culprit(start_sidecar, tmp_path, monkeypatch):
    sidecar = start_sidecar(baseline="v1", max_eps=0.1)
    monitor = sidecar.monitor
    fill(monitor, "v1", (3000, 0.02))
    fill(monitor, "fine", (3000, 0.01))
    fill(monitor, "drifted", (2000, 0.02), (1000, 0.3))
    fill(monitor, "young", (60, 0.04))
    snapshot = monitor.snapshot

    def with_the_rest(**options):
        taken = snapshot(**options)
        series = [replace(each, **FURTHER) if each.tag == "young" else each for each in taken.series]
        return replace(taken, series=series, kafka_lag=7)

    monkeypatch.setattr(monitor, "snapshot", with_the_rest)
    agent = Agent("v1")

    with prometheus(tmp_path, sidecar.metrics) as query:
        eventually(lambda: query("pickwatch_ready"))
        variables = choose_variables(query)

        def results(title):
            return [
                query(Template(each["expr"]).safe_substitute(variables)) for each in PANELS[title]["targets"]
            ]

        def has_traffic():
            sidecar.post(
                "/v1/traces", otlp(agent.trace(chat("search"), chat(tools=()))), "application/x-protobuf"
            )
            return all(results(title)[0] for title in ("Spans", "Decisions", "Requests", "Gaps in spans"))

        eventually(has_traffic)
        assert [title for title in PANELS if not all(results(title))] == []

        states = PANELS["Verdict"]["fieldConfig"]["defaults"]["mappings"][0]["options"]
        assert {
            each["metric"]["tag"]: states[each["value"][1]]["text"] for each in results("Verdict")[0]
        } == {
            "v1": "ALLOW",
            "fine": "ALLOW",
            "drifted": "BLOCK",
            "young": "NEED MORE DATA",
        }
        rows = {each["metric"].pop("check"): each for each in results("Blocked now")[0]}
        assert rows.keys() == monitor.verdict("drifted").blocked_by.keys()
        assert results("Blocked")[0][0]["value"][1] == "1"
        blocked = rows["change"]
        assert blocked["metric"] == {
            "selector": SELECTOR,
            "tag": "drifted",
            "target": "search",
            "chosen": "refund",
        }
        began = sidecar.sample("pickwatch_verdict_start_timestamp_seconds", tag="drifted")
        assert float(blocked["value"][1]) == pytest.approx(1000 * began, abs=1)


def test_a_version_blocked_before_the_sidecar_started_is_still_listed(tmp_path):
    with Monitor(max_eps=0.1) as monitor:
        fill(monitor, "v1", (500, 0.5))
        with prometheus(tmp_path, monitor.serve("127.0.0.1:0")) as query:
            expression = Template(PANELS["Blocked now"]["targets"][0]["expr"])
            (blocked,) = eventually(lambda: query(expression.substitute(namespace=".*", job="pickwatch")))
    assert blocked["metric"] == {"selector": SELECTOR, "tag": "v1", "check": "ceiling"}
    assert math.isnan(float(blocked["value"][1]))
