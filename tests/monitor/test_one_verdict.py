"""Files, a Monitor and a sidecar give the same verdict, interval and counts."""

import json
import random
import time
from itertools import product

import msgspec
import pytest
from msgspec.structs import replace
from opentelemetry.trace import SpanContext, TraceState

from pickwatch import Decision, Label, Monitor, gate
from pickwatch.monitor.batch import Batch
from pickwatch.monitor.storage import spool
from pickwatch.monitor.traces.buffer import decisions_in
from pickwatch.workbench.analysis.report import report
from support.rig import Rig
from support.terminal import command
from support.traffic import chat, otlp, retrieval, run, tool_run

WAIT = "NEED MORE DATA"
SKILLS = [f"skill-{number}" for number in range(6)]
IDS = ("none", "events", "queries", "conversations", "nameless conversations", "traces", "spans")


def generated(seed):
    """Two tags in the last ten minutes. Returns their decisions, the labels that follow, and the pairing."""
    rng, start = random.Random(seed), int(time.time()) - 610
    ids, size = IDS[seed % len(IDS)], rng.choice([300, 900])
    paired = ids in ("events", "queries", "conversations", "traces") and seed % 2 == 0
    judged, probed, drifts, skips = (rng.random() < 0.35 for _ in range(4))
    targets, decisions, labels = rng.choices(SKILLS, k=size), [], []
    for tag, eps in (("v1", 0.03), ("v2", rng.choice([0.0, 0.0, 0.03, 0.2]))):
        for at, target in enumerate(targets):
            if skips and tag == "v2" and rng.random() < 0.2:
                continue
            wrong = rng.random() < (0.5 if drifts and tag == "v2" and at > 0.85 * size else eps)
            decision = Decision(
                rng.choice(["other", None]) if wrong else target,
                rng.choice([6, 12]),
                tag=tag,
                ts=start + 600 * at / size,
                judge_wrong=round(0.6 * wrong + 0.4 * rng.random(), 1) if judged else None,
                forced_ok=rng.random() < 0.99 if probed else None,
                **identity(ids, tag, at),
            )
            decision, later = labelled(decision, target, rng)
            decisions += [decision] * (2 if decision.event_id and rng.random() < 0.1 else 1)
            labels += later
    return decisions, labels, paired


def identity(ids, tag, at):
    trace, span = f"{tag[1]}{at // 2:031x}", f"{at + 1:016x}"
    return {
        "none": {},
        "events": {"event_id": f"e{at}"},
        "queries": {"query_id": f"q{at}", "event_id": f"{tag}-{at}"},
        "conversations": {"conversation_id": f"{tag}-{at // 3}", "event_id": f"e{at}"},
        "nameless conversations": {"conversation_id": f"c{at // 3}"},
        "traces": {"trace_id": trace, "span_id": span, "event_id": f"e{at}"},
        "spans": {"trace_id": trace, "span_id": span, "event_id": f"{trace}:{span}"},
    }[ids]


def labelled(decision, target, rng):
    """Its label comes with it, or later, or corrects an earlier one."""
    way = rng.choices(["inline", "later", "corrected"], [6, 3, 1])[0] if decision.event_id else "inline"
    by_span = decision.span_id and rng.random() < 0.5
    names = ("trace_id", "span_id") if by_span else ("event_id", "tag")
    label = Label(label_source="gold", target=target, **{name: getattr(decision, name) for name in names})
    inline = {"inline": target, "later": None, "corrected": "a mistake"}[way]
    return replace(decision, target=inline), [label] * (way != "inline")


def figures(decision, method, d_eps, d_eps_lo, d_eps_hi, regressed_targets, confusions, labels_needed, **_):
    return (
        decision,
        method,
        d_eps,
        d_eps_lo,
        d_eps_hi,
        list(regressed_targets),
        list(confusions),
        labels_needed,
    )


@pytest.mark.parametrize("seed", range(28))
def test_on_any_log(seed, start_sidecar, tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "BUFFER_BYTES", [50, 10**6][seed % 3 > 0])
    decisions, labels, paired = generated(seed)
    rules = {"baseline": "v1", "label_wait": 0, "paired": "*" if paired else ()}
    with Monitor(**rules) as monitor:
        monitor.extend(decisions)
        for label in labels:
            monitor.label(**msgspec.to_builtins(label))
        live = json.loads(msgspec.json.encode(monitor.verdict("v2")))
    sidecar = start_sidecar(**rules)
    sidecar.post_lines("/v1/events", decisions)
    if labels:
        sidecar.post_lines("/v1/labels", labels)
    assert sidecar.get("/v1/verdict", tag="v2").json() | {"last_label": 0} == live | {"last_label": 0}

    (log := tmp_path / "log.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(decisions + labels))
    done = command("gate", log, "--baseline", "v1", "--current", "v2", "--json", *["--paired"] * paired)
    assert figures(**json.loads(done.stdout)) == figures(**live)
    counts = json.loads(command("report", log, "--json").stdout)["by_tag"]["v2"]
    for name in ("selections", "labelled", "wrong", "counted"):
        assert counts[name] == live[name]


def runs_generated(seed):
    """Runs of one to three steps that fail now and then, with labels that come in every way."""
    rng, start, decisions, labels = random.Random(seed), int(time.time()) - 610, [], []
    for tag, at in product(("v1", "v2"), range(60)):
        trace, bad = f"{tag[1]}{at:031x}", 0.1 if tag == "v1" else 0.4
        unit = [{}, {"conversation_id": f"{tag}-{at // 2}"}, {"query_id": f"q{at}"}][seed % 3]
        shared = {"tag": tag, "trace_id": trace, "slices": {"tier": "ab"[at % 2]}, **unit}
        addresses = [{"trace_id": trace}]
        for step in range(rng.randint(1, 3)):
            span, target = f"{step + 1:016x}", rng.choice(SKILLS[:2])
            decision = Decision(
                "other" if rng.random() < bad else target,
                ts=start + 9 * at + step,
                span_id=span,
                event_id=f"{trace}:{span}" if seed % 4 == 0 else f"e{at}-{step}",
                agent=f"agent-{step}",
                run_failed=rng.random() < bad / 3,
                tool_error=rng.random() < 0.1,
                routed_ok=rng.choice([None, None, True]),
                **shared,
            )
            decision, later = labelled(decision, target, rng)
            decisions.append(decision)
            labels += later
            addresses.append({"event_id": decision.event_id, "tag": tag})
        for field in ("routed_ok", "routed_ok", "run_wrong", "stop_wrong"):
            if rng.random() < 0.6:
                said = {
                    field: (rng.random() < bad) != (field == "routed_ok"),
                    "ts": start + 600 + rng.random(),
                }
                labels.append(Label(label_source="gold", **rng.choice(addresses), **said))
    return rng.sample(decisions, len(decisions)), labels, seed % 3 == 2


def findings(runs, regressed_slices, regressed_agents, examples, withheld, **rest):
    return runs, regressed_slices, regressed_agents, examples, withheld, figures(**rest)


@pytest.mark.parametrize("seed", range(3))
def test_on_any_log_of_runs(seed, start_sidecar, tmp_path):
    decisions, labels, paired = runs_generated(seed)
    rules = {"baseline": "v1", "label_wait": 0, "paired": "*" if paired else ()}
    with Monitor(tmp_path / "state", **rules) as monitor:
        monitor.extend(decisions)
        monitor.ingest([Batch(labels=[each]) for each in labels])
        exported = list(monitor.export())
    with Monitor(tmp_path / "state", **rules) as monitor:
        live = findings(**json.loads(msgspec.json.encode(monitor.verdict("v2"))))
        monitor.reset("v2")
        for _ in range(2):
            monitor.ingest([Batch(decisions=decisions), Batch(labels=labels)])
        assert findings(**json.loads(msgspec.json.encode(monitor.verdict("v2")))) == live
    assert live[0]["unsuccessful"] > 0.1

    sidecar = start_sidecar(**rules)
    for part in (decisions[::2], decisions[1::2]):
        sidecar.post_lines("/v1/events", part)
        sidecar.post_lines("/v1/labels", labels)
    served = findings(**sidecar.get("/v1/verdict", tag="v2").json())
    assert served == live

    for lines in (decisions + labels, exported):
        (log := tmp_path / "log.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(lines))
        done = command("gate", log, "--baseline", "v1", "--current", "v2", "--json", *["--paired"] * paired)
        assert findings(**json.loads(done.stdout)) == live


def both(before, after, paired=False):
    rig = Rig(baseline="v1", paired="*" * paired or (), now=time.time())
    rig.send(before + after)
    live, on_files = rig.status("v2"), gate(before, after, paired=paired)
    assert live.decision == on_files.decision
    return live.decision


def test_a_replay_that_leaves_out_queries_is_not_allowed():
    before, after = (
        [replace(each, query_id=each.event_id[3:]) for each in run(tag, 3000, 0.04)] for tag in ("v1", "v2")
    )
    assert both(before, after, paired=True) == "ALLOW"
    assert both(before, after[:2100], paired=True) == WAIT


def test_event_ids_alone_make_pairs():
    before, after = (
        [replace(each, event_id=each.event_id[3:]) for each in run(tag, 600, 0.1)] for tag in ("v1", "v2")
    )
    assert (both(before, after), both(before, after, paired=True)) == (WAIT, "ALLOW")


def test_a_rise_at_the_end_of_a_log_blocks_however_old_the_log_is():
    def logs(start):
        after = run("v2", 9000, 0.03, start=start, every=0.1)
        after += run("v2", 1000, 0.2, start=start + 900, every=0.1, first=9000)
        return run("v1", 10_000, 0.045, start=start, every=0.1), after

    assert both(*logs(time.time() - 1100)) == gate(*logs(1e9)).decision == "BLOCK"


def test_a_line_that_was_logged_twice_is_one_selection():
    assert report(run("v1", 1000, 0.1) * 2).selections == 1000


def test_a_label_that_fits_two_tags_of_a_file_counts_in_neither(tmp_path):
    lines = [Decision("a", tag=tag, event_id=str(at)) for tag in ("v1", "v2") for at in range(500)]
    lines += [Label(event_id=str(at), wrong=False, label_source="gold") for at in range(500)]
    (log := tmp_path / "log.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(lines))
    done = command("gate", log, "--baseline", "v1", "--current", "v2")
    assert (done.returncode, "500 labels fit several decisions" in done.stdout) == (3, True)


def test_of_two_undated_labels_in_a_file_the_later_holds():
    labels = [Label(event_id="e", wrong=wrong, label_source="gold") for wrong in (True, False)]
    assert [report([*order, Decision("a", event_id="e")]).wrong for order in (labels, labels[::-1])] == [0, 1]


@pytest.mark.parametrize("fault", [None, "mixed sampling", "no tool after a retrieval", "no stated pick"])
def test_a_converted_log_keeps_what_each_guard_needs(fault):
    rig, logs = Rig(baseline="v1"), []
    for version in ("v1", "v2"):
        agent, spans = rig.agent(version), []
        for at in range(400):
            is_hit = version == "v2" and at % 3 == 0
            steps = {
                "no tool after a retrieval": [retrieval("doc")] + [tool_run("search")] * (not is_hit),
                "no stated pick": [{"pickwatch.chosen": "search"}] * (not is_hit),
            }.get(fault, [chat("search")])
            trace = agent.trace(*steps, target="search")
            state = TraceState(
                [("ot", "th:e6666666666668" if is_hit and fault == "mixed sampling" else "th:8")]
            )
            for span in trace:
                span._context = SpanContext(
                    span.context.trace_id, span.context.span_id, False, trace_state=state
                )
            spans += trace
        rig.spans(spans)
        selector = "shop/route" if fault == "no stated pick" else "shop/tool"
        logs.append(
            [
                each
                for each in decisions_in([rig.reader.read_traces(otlp(spans))])
                if each.selector == selector
            ]
        )
    assert gate(*logs).decision == rig.status("v2", selector).decision == (WAIT if fault else "ALLOW")
