"""`run-probes` and `replay` as a user runs them, on an agent in the working directory."""

import json
import signal
from collections import Counter

import pytest

from pickwatch import read_decisions
from support.forked import pickwatch
from support.servers import eventually
from support.terminal import command

AGENT = """
import asyncio, os, time
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from pickwatch import DecisionLog, SelectionSpanProcessor, pinnable

provider = TracerProvider()
provider.add_span_processor(SelectionSpanProcessor(DecisionLog("spans.jsonl")))
trace.set_tracer_provider(provider)

@pinnable
def route(n):
    return "other" if n < int(os.environ.get("WRONG", 0)) else f"skill-{n % 10}"

def run(n):
    print("chatter")
    return route(n)

async def traced(n):
    await asyncio.sleep(0)
    skill = route(n) if os.environ.get("HOOK") else route.__wrapped__(n)
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": skill}
    trace.get_tracer("agent").start_span("execute_tool", attributes=attributes).end()
    return skill

def stopped(n, calls=[]):
    calls.append(n)
    if len(calls) == 4:
        os.kill(os.getpid(), int(os.environ["SIGNAL"]))
        time.sleep(30)
    return route(n)

def slow(n):
    print("called")
    time.sleep(0.1)
    return route(n)

def flaky(n):
    return 1 / (n - 1) and route(n)

def broken(n):
    skill = route(n)
    if skill < f"skill-{os.environ.get('BROKEN', 0)}":
        raise RuntimeError(skill)
    return skill

def appending(n, log=open("live", "a", buffering=1)):
    print('{"chosen": "held open", "tag": "live"}', file=log)
    DecisionLog("live").record("appended", tag="live")
    return route(n)

def grade(output, case):
    return None if output < f"skill-{os.environ.get('UNGRADED', 0)}" else True
"""


@pytest.fixture
def run(tmp_path, write):
    (tmp_path / "agent.py").write_text(AGENT)

    def ran(*arguments, queries=10, **env):
        skills = [f"skill-{n % 10}" for n in range(queries)]
        lines = [{"query_id": f"q{n}", "input": n, "target": s, "expected": s} for n, s in enumerate(skills)]
        return pickwatch(*arguments, "--queries", write("queries", lines), "--json", cwd=tmp_path, env=env)

    return ran


def test_probes_are_marked_forced_and_reach_the_log_and_the_sidecar(run, rows, write, tmp_path, sidecar):
    log = write("log", rows(10, range(5), tag="v2"))
    flags = "--agent", "agent:traced", "--workers", 4, "--budget", 6, "--results", "results"
    done = run("run-probes", log, *flags, "--out", log, "--server", sidecar.http, HOOK="1", WRONG="10")
    assert json.loads(done.stdout)["passed"] == 6
    assert [each.forced_ok for each in read_decisions(log)].count(True) == 6
    assert (tmp_path / "results").read_text().count('"status":"ok"') == 6
    assert [(each.forced, each.tag) for each in read_decisions(tmp_path / "spans.jsonl")] == [
        (True, "v2")
    ] * 6
    status = eventually(lambda: (found := sidecar.series().get("v2")) and found["forced"] == 6 and found)
    assert (status["forced_accuracy"], status["labelled"]) == (1, 0)


@pytest.mark.parametrize(("stop", "code", "kept"), [(signal.SIGTERM, 130, 3), (signal.SIGKILL, -9, 1)])
def test_a_stopped_run_keeps_what_it_saved(run, rows, write, tmp_path, stop, code, kept):
    flags = "--agent", "agent:stopped", "--out", "probed"
    assert run("run-probes", write("log", rows(10)), *flags, SIGNAL=str(int(stop))).returncode == code
    waiting = json.loads(command("probes", tmp_path / "probed", "--json").stdout)
    assert waiting["probed"] >= kept
    assert waiting["probed"] + len(waiting["probes"]) == 10


def test_a_sidecar_that_refuses_stops_the_run_and_loses_nothing(run, tmp_path, sidecar):
    flags = "--agent", "agent:slow", "--tag", "v1", "--out", "log", "--workers", 2
    done = run("replay", *flags, "--server", sidecar.metrics, queries=100)
    assert (done.returncode, len(list(read_decisions(tmp_path / "log")))) == (1, 1)
    assert (done.stdout + done.stderr).count("called") < 100


def test_two_replays_make_a_paired_verdict_in_files_and_in_the_sidecar(run, tmp_path, start_sidecar):
    sidecar = start_sidecar(baseline="v1", paired=("*",))
    for tag, wrong in (("v1", 0), ("v2", 30)):
        flags = "--agent", "agent:traced", "--tag", tag, "--out", tag, "--server", sidecar.http
        done = run("replay", *flags, "--workers", 4, queries=200, WRONG=str(wrong))
        assert (done.returncode, json.loads(done.stdout)["wrong"]) == (0, wrong)
    assert [each.query_id for each in read_decisions(tmp_path / "v2")] == [f"q{n}" for n in range(200)]
    assert command("gate", tmp_path / "v1", tmp_path / "v2", "--paired").returncode == 2
    eventually(lambda: sidecar.series().get("v2", {}).get("decision") == "BLOCK")
    assert sidecar.series()["v2"]["method"] == "paired"


def test_the_first_part_of_a_replay_is_a_sample_of_the_whole_file(run, tmp_path):
    flags = "--agent", "agent:stopped", "--tag", "v1", "--out", "log"
    assert run("replay", *flags, queries=1000, SIGNAL=str(int(signal.SIGTERM))).returncode == 130
    assert max(int(each.query_id[1:]) for each in read_decisions(tmp_path / "log")) > 500


def test_a_query_with_no_pick_fails_the_replay_until_it_is_resumed(run, tmp_path, sidecar):
    outputs = "--tag", "v1", "--out", "log", "--server", sidecar.http
    done = run("replay", "--agent", "agent:flaky", *outputs)
    assert [each.query_id for each in read_decisions(tmp_path / "log") if each.unmatched] == ["q1"]
    assert (sidecar.series()["v1"]["selections"], sidecar.series()["v1"]["unmatched"]) == (9, 1)
    assert (done.returncode, json.loads(done.stdout)["errors"]) == (
        1,
        {"q1": "ZeroDivisionError: division by zero"},
    )
    done = run("replay", "--agent", "agent:run", *outputs, "--resume", "--force", WRONG="10")
    assert (sidecar.series()["v1"]["selections"], sidecar.series()["v1"]["unmatched"]) == (10, 0)
    assert (done.returncode, json.loads(done.stdout)["wrong"]) == (0, 1)
    assert [each.routed_ok for each in read_decisions(tmp_path / "log")] == [True, False] + [True] * 8


@pytest.mark.parametrize(
    ("queries", "agent", "cause"),
    [
        ([{"query_id": 1}], "json:dumps", "line 1: a query needs `query_id` and `input`"),
        ([{"query_id": each, "input": 0, "target": "a"} for each in (1, "1")], "json:dumps", "used twice"),
        ([{"query_id": 1, "input": 0, "target": "a"}], "json:nothing", "cannot load 'json:nothing'"),
    ],
)
def test_a_replay_that_cannot_start_says_why(write, tmp_path, queries, agent, cause):
    flags = "--agent", agent, "--tag", "v1", "--out", tmp_path / "log"
    done = command("replay", "--queries", write("queries", queries), *flags)
    assert (done.returncode, (tmp_path / "log").exists()) == (1, False)
    assert cause in done.stderr


def test_probing_a_log_in_place_loses_nothing_that_is_appended_meanwhile(run, rows, write):
    log = write("live", rows(20, tag="v1"))
    done = run("run-probes", log, "--agent", "agent:appending", "--out", "live", queries=20)
    assert (done.stderr, json.loads(done.stdout)["passed"]) == ("Running 20 probes of the tag 'v1'.\n", 20)
    kept = Counter((each.tag, each.forced_ok) for each in read_decisions(log))
    assert kept == {("v1", None): 20, ("v1", True): 20, ("live", None): 40}


@pytest.mark.parametrize("out", ["after", "copy"])
def test_skills_that_raise_are_forgotten_and_ungraded_ones_withhold_allow(run, rows, write, tmp_path, out):
    before = write("before", rows(600, failed=(), tag="v1"))

    def gated(log, **env):
        flags = "--agent", "agent:broken", "--grade", "agent:grade", "--budget", 600, "--out", out
        done = run("run-probes", log, *flags, "--force", queries=600, **env)
        return done.returncode, command("gate", before, tmp_path / out, "--paired").returncode

    assert gated(write("after", rows(600, tag="v2")), BROKEN="3") == (1, 2)
    assert command("diagnose", before, tmp_path / out).stdout.startswith("FORGETTING")
    assert gated(write("after", rows(600, tag="v2")), UNGRADED="1") == (1, 3)
    assert gated(out) == (0, 0)


def test_a_replay_records_that_a_run_failed_after_its_pick(run, tmp_path):
    done = run("replay", "--agent", "agent:broken", "--tag", "v1", "--out", "log", BROKEN="3")
    assert (done.returncode, json.loads(done.stdout)["failed"]) == (1, 3)
    assert [each.routed_ok for each in read_decisions(tmp_path / "log")] == [False] * 3 + [True] * 7


def test_a_replay_is_resumed_only_by_the_same_code_and_replaced_only_by_the_same_job(run, write, tmp_path):
    same = "replay", "--agent", "agent:run", "--out", "log", "--tag"
    run(*same, "v1")
    changed = write("changed", [{"query_id": "q0", "input": 5, "target": "skill-0"}])
    assert (
        "1 of 10 picks were wrong"
        in pickwatch(*same, "v1", "--queries", changed, "--resume", cwd=tmp_path).stdout
    )
    paid_for = (tmp_path / "log").read_bytes()
    assert "another job" in run(*same, "v2").stderr
    (tmp_path / "agent.py").write_text(AGENT + "EDITED = True")
    assert "not known to come from this agent" in run(*same, "v1", "--resume").stderr
    assert (tmp_path / "log").read_bytes() == paid_for


def test_skills_that_raise_withhold_allow_when_nothing_is_graded(write, tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    queries = write("queries", [{"query_id": n, "input": n, "target": f"skill-{n % 10}"} for n in range(600)])
    for tag, broken in (("v1", "0"), ("v2", "3")):
        flags = "--agent", "agent:broken", "--tag", tag, "--out", tag
        pickwatch("replay", "--queries", queries, *flags, cwd=tmp_path, env={"BROKEN": broken})
    done = command("gate", tmp_path / "v1", tmp_path / "v2", "--paired")
    assert (done.returncode in (2, 3), "180" in done.stdout) == (True, True)


def test_a_target_that_came_in_a_label_line_is_probed(run, write, tmp_path):
    label = {"event_id": "e", "target": "skill-1", "label_source": "gold"}
    log = write("log", [{"chosen": "other", "query_id": "q1", "event_id": "e"}, label])
    assert json.loads(command("probes", log, "--json").stdout)["probes"] == [
        {"query_id": "q1", "target": "skill-1"}
    ]
    run("run-probes", log, "--agent", "agent:run", "--out", "probed")
    report = json.loads(command("report", tmp_path / "probed", "--json").stdout)
    assert (report["wrong"], report["a_forced"]["estimate"]) == (1, 1)
