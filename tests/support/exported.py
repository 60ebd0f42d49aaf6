"""Untidy traffic for a sidecar or a cluster, and a check that its export gives the same figures."""

import json
import time

import pytest

from pickwatch import Decision, Label
from support.servers import eventually
from support.terminal import command
from support.traffic import TOOLS, Agent, chat, otlp, trace_id

SELECTORS = ("router", "replayed", "shop/tool")


def send_traffic(ports, rng, runs=True):
    """Scored events that may defer, replayed queries, and spans of runs, with late and corrected labels."""
    start, events, labels, spans = time.time() - 600, [], [], []
    for at in range(240):
        tag, target = f"v{1 + at % 2}", rng.choice(TOOLS)
        scores = {name: rng.gauss(1.5 * (name == target), 1) for name in TOOLS}
        ranked = sorted(scores, key=scores.get, reverse=True)
        shared = {"tag": tag, "ts": start + at // 2, "pool_size": rng.choice([3, 6])}
        event_id = rng.choice([f"e{at}", f"e{at}", None])
        events.append(
            Decision(
                ranked[0],
                scores=scores,
                selector="router",
                event_id=event_id,
                target=None if event_id else target,
                trace_id=rng.choice([None, f"{at + 1:032x}"]),
                conversation_id=rng.choice([None, f"c{at // 8}"]),
                deferred=rng.random() < 0.15,
                shortlist=tuple(ranked[:2]),
                judge_wrong=rng.random(),
                routed_ok=ranked[0] == target,
                **shared,
            )
        )
        if event_id:
            labels += [Label(event_id=event_id, ts=start, target="slip", label_source="gold")] * (at % 9 == 0)
            labels.append(Label(event_id=event_id, target=target, label_source="gold"))
            labels += [Label(event_id=event_id, wrong=at % 4 == 0, label_source="feedback")] * (at % 5 == 0)
        picked = TOOLS[(at // 2 + (rng.random() < 0.1)) % len(TOOLS)]
        events.append(Decision(picked, selector="replayed", query_id=f"q{at // 2}", **shared))
        labels += [Label(query_id=f"q{at // 2}", target=TOOLS[at // 2 % len(TOOLS)])] * (at % 4 == 0)
    agents = [Agent(tag, clock=lambda: start + len(spans) / 10) for tag in ("v1", "v2")]
    for at in range(120):
        steps = [chat(rng.choice(TOOLS)) for _ in range(rng.choice([0, 1, 1, 2, 3]))]
        spans += agents[at % 2].trace(*steps)
        about = {"trace_id": trace_id(spans[-1])}
        labels += [Label(routed_ok=at % 7 > 0, **about), Label(judge_wrong=rng.random(), **about)]
        labels += [Label(wrong=at % 6 == 0, label_source="feedback", **about)] * (at % 3 == 0)
        labels += [Label(target=TOOLS[0], label_source="gold", **about)] * (not steps)
    assert ports.post_lines("/v1/events", events).json()["refused"] == 0
    assert ports.post("/v1/traces", otlp(spans), "application/x-protobuf").status == 200
    assert ports.post_lines("/v1/labels", labels).json()["refused"] == 0
    _settle(ports)
    for tag in ("v1", "v2"):
        asked = ports.get("/v1/sample", tag=tag, n=10, selector="shop/tool", seed=1, runs=runs).json()
        answers = [
            Label(event_id=each["event_id"], wrong=rng.random() < 0.2, label_source="gold") for each in asked
        ]
        assert ports.post_lines("/v1/labels", answers[2:]).json()["refused"] == 0
    _settle(ports)


def _settle(ports):
    if ports.get("/v1/status").json()["kafka_lag"] is not None:
        time.sleep(2)
        eventually(lambda: ports.get("/v1/status").json()["kafka_lag"] == 0)


def check_figures(ports, folder, every_command=False):
    out = folder / "export.jsonl"
    assert command("export", "--server", ports.metrics, "--out", out).returncode == 0

    def result(name, selector, *flags):
        done = command(name, out, "--selector", selector, "--json", *flags)
        assert done.returncode != 1, done.stderr
        return json.loads(done.stdout)

    def same(ours, theirs, *names, **renamed):
        renamed |= {name: name for name in names}
        assert {a: ours[a] for a in renamed} == pytest.approx({a: theirs[b] for a, b in renamed.items()})

    versions = "--baseline", "v1", "--current", "v2"
    for selector in SELECTORS:
        status = {tag: ports.get("/v1/verdict", tag=tag, selector=selector).json() for tag in ("v1", "v2")}
        for tag, figures in result("report", selector)["by_tag"].items():
            same(
                figures,
                status[tag],
                "selections",
                "labelled",
                "wrong",
                "counted",
                "deferred",
                "shortlist_recall",
                coverage="pick_coverage",
            )
        gate = result("gate", selector, *versions, *["--paired"] * (selector == "replayed"))
        same(gate, status["v2"], "decision", "d_eps", "d_eps_lo", "d_eps_hi", "pairs", "unanswered", "method")
        assert gate["withheld"] == status["v2"]["withheld"]
        assert gate["confusions"] == status["v2"]["confusions"] or selector == "replayed"
    if every_command:
        router = ports.get("/v1/verdict", tag="v2", selector="router").json()
        same(result("report", "router", "--tag", "v2"), router, "counted", "wrong")
        result("diagnose", "router", *versions)
        result("ppi", "router", "--tag", "v2")
        result("probes", "replayed", "--tag", "v2")
        assert result("tune", "router")["n_held_out"] == result("calibrate", "router")["n_held_out"] > 50
