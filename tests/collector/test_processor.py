"""The span processor, inside a real SDK."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pickwatch import DecisionLog, Monitor, SelectionSpanProcessor
from support.servers import eventually, free_port, http
from support.traffic import Agent, chat, is_wrong, retrieval, tool_run


def drive(processor, n=20, version="v1"):
    agent = Agent(version, processor)
    for at in range(n):
        name = "refund" if is_wrong(at, 0.25) else "search"
        agent.trace(chat(name), tool_run(name), {"http.route": "/"}, target="search")
    return agent


def test_a_log_gets_each_decision_once_with_its_label_at_shutdown(tmp_path):
    log = DecisionLog(tmp_path / "decisions.jsonl")
    drive(SelectionSpanProcessor(log, tag="lib-v7")).provider.shutdown()
    decisions = list(log)
    assert {(each.tag, each.pool_size, each.target) for each in decisions} == {("lib-v7", 3, "search")}
    assert (len(decisions), sum(each.gold_wrong for each in decisions)) == (20, 5)


def test_a_log_is_written_without_a_flush_and_a_straggler_adds_nothing(tmp_path):
    log = DecisionLog(tmp_path / "decisions.jsonl")
    processor = SelectionSpanProcessor(log)
    model, tool, root = Agent().trace(chat("search"), tool_run("search"))
    processor.on_end(model)
    processor.on_end(root)
    eventually(lambda: list(log))
    processor.on_end(tool)
    processor.shutdown()
    assert [each.chosen for each in log] == ["search"]


def test_a_monitor_and_a_sidecar_give_the_same_status(sidecar):
    with Monitor() as monitor:
        agent = Agent("v1", SelectionSpanProcessor(monitor), SelectionSpanProcessor(f"http://{sidecar.http}"))
        for at in range(40):
            agent.trace(
                retrieval("a", "b"), chat("refund" if is_wrong(at, 0.25) else "search"), target="search"
            )
        agent.provider.shutdown()
        here, there = monitor.verdict("v1", selector="shop/tool"), sidecar.series()["v1"]
    assert (here.selections, here.wrong, here.eps_hi) == (40, 10, there["eps_hi"])
    assert (there["selections"], there["wrong"]) == (40, 10)


def test_hooks_see_the_agents_state_as_the_span_ends(tmp_path):
    log, state = DecisionLog(tmp_path / "decisions.jsonl"), {}
    processor = SelectionSpanProcessor(
        log, target_fn=lambda span: span["attributes"]["eval.expected"], pool_size_fn=lambda _: state["tools"]
    )
    agent = Agent("v1", processor)
    for state["tools"], expected in ((4, "search"), (9, "refund")):
        agent.trace(tool_run("search") | {"eval.expected": expected}, {"http.route": "/"})
    processor.shutdown()
    assert [(each.pool_size, each.target) for each in log] == [(4, "search"), (9, "refund")]
    assert processor.errors == 0


def test_a_hook_that_raises_is_counted_and_the_decision_is_kept():
    with Monitor() as monitor:
        processor = SelectionSpanProcessor(monitor, target_fn=lambda _: 1 / 0)
        Agent("v1", processor).trace(tool_run("search"))
        assert processor.force_flush()
        assert (processor.errors, monitor.verdict("v1").selections) == (1, 1)


def test_text_that_is_no_valid_unicode_costs_only_its_own_span():
    with Monitor() as monitor:
        processor = SelectionSpanProcessor(monitor)
        drive(processor).trace(tool_run("caf\udce9"))
        assert processor.force_flush()
        assert monitor.verdict("v1").labelled == 20


def test_spans_wait_for_a_sidecar_that_is_down(start_sidecar):
    address = f"127.0.0.1:{free_port()}"
    processor = SelectionSpanProcessor(address)
    drive(processor)
    assert not processor.force_flush(300)
    sidecar = start_sidecar(serving={"http": address})
    assert processor.force_flush()
    assert (processor.errors > 0, processor.dropped, sidecar.series()["v1"]["labelled"]) == (True, 0, 20)


def test_a_stuck_destination_never_blocks_the_agent_and_every_lost_span_is_counted():
    class Stuck:
        released, spans = threading.Event(), 0

        def ingest(self, batches):
            self.released.wait(30)
            self.spans += batches[0].size
            return [batches[0].receipt()]

    processor = SelectionSpanProcessor(stuck := Stuck(), max_queue=50)
    drive(processor, n=100)
    stuck.released.set()
    processor.shutdown()
    assert processor.dropped > 0
    assert processor.dropped + stuck.spans == 400


def test_a_destination_of_the_wrong_kind_fails_at_once():
    with pytest.raises(TypeError, match="expected a DecisionLog"):
        SelectionSpanProcessor(42)


def python(script, *arguments):
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, env=env, check=True, capture_output=True, text=True, timeout=60).stdout


def test_it_works_without_what_windows_lacks():
    script = """
import os, sys
del os.fork, os.register_at_fork
sys.modules.update(dict.fromkeys(["fcntl", "resource", "uvloop"]))
from pickwatch import Monitor, SelectionSpanProcessor
from support.traffic import Agent, tool_run
with Monitor() as monitor:
    agent = Agent("v1", SelectionSpanProcessor(monitor))
    agent.trace(tool_run("search"))
    agent.provider.shutdown()
    print(monitor.verdict("v1").selections)
"""
    assert python(script) == "1\n"


def test_importing_it_loads_nothing_heavy():
    loaded = python("import sys; from pickwatch import SelectionSpanProcessor; print(*sys.modules)").split()
    assert not {
        "grpc",
        "aiokafka",
        "scipy",
        "numpy",
        "plotly",
        "aiohttp",
        "urllib3",
        "google.protobuf",
    } & set(loaded)


def test_a_forked_child_sends_its_own_spans_and_leaves_the_parents_state_whole(tmp_path):
    script = """
import os, sys
from pickwatch import DecisionLog, Monitor, SelectionSpanProcessor
from support.traffic import Agent, tool_run
agent = Agent("v1", SelectionSpanProcessor(DecisionLog(sys.argv[1])))
monitor = Monitor(sys.argv[2])
monitor.record("before", tag="v1")
agent.trace(tool_run("parent"))
if not os.fork():
    agent.trace(tool_run("child"))
    agent.provider.shutdown()
    try:
        monitor.record("child", tag="v1")
    except Exception as error:
        print(error)
    sys.exit()
os.wait()
agent.provider.shutdown()
monitor.record("after", tag="v1")
os._exit(0)
"""
    said = python(script, tmp_path / "log.jsonl", tmp_path / "state")
    assert sorted(each.chosen for each in DecisionLog(tmp_path / "log.jsonl")) == ["child", "parent"]
    assert "belongs to the parent process" in said
    with Monitor(tmp_path / "state") as reopened:
        assert reopened.verdict("v1").selections == 2


def test_threads_that_fork_at_once_leave_the_monitor_usable():
    script = """
import os
from concurrent.futures import ThreadPoolExecutor
from pickwatch import Monitor
monitor = Monitor()
def fork(_):
    os.waitpid(os.fork() or os._exit(0), 0)
    monitor.record("a", tag="v1")
list(ThreadPoolExecutor(4).map(fork, range(60)))
print(monitor.verdict("v1").selections)
"""
    assert python(script) == "60\n"


GUNICORN_APP = """
import os, time
from opentelemetry.sdk.trace import TracerProvider
from pickwatch import SelectionSpanProcessor

provider = TracerProvider()
provider.add_span_processor(SelectionSpanProcessor(os.environ["SIDECAR"], tag="v1"))
tracer = provider.get_tracer("app")
tracer.start_span("warm-up", attributes={"pickwatch.chosen": "a", "pickwatch.tag": "start-up"}).end()

def app(environ, respond):
    decision = {"pickwatch.chosen": "a", "pickwatch.target": environ["QUERY_STRING"]}
    tracer.start_span("route", attributes=decision).end()
    time.sleep(0.005)
    respond("200 OK", [])
    return [str(os.getpid()).encode()]
"""


@pytest.mark.parametrize(("flags", "start_ups"), [((), 4), (("--preload",), 1)])
def test_four_gunicorn_workers_feed_one_sidecar(sidecar, tmp_path, flags, start_ups):
    (tmp_path / "agent.py").write_text(GUNICORN_APP)
    address, workers, sent = f"127.0.0.1:{free_port()}", set(), []
    command = [sys.executable, "-m", "gunicorn", "--workers=4", f"--bind={address}", *flags, "agent:app"]
    env = os.environ | {"SIDECAR": sidecar.http, "HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}

    def all_have_answered():
        with ThreadPoolExecutor(8) as pool:
            answers = list(
                pool.map(lambda target: http.request("GET", f"http://{address}/?{target}"), "aaab" * 10)
            )
        sent.extend(answers)
        workers.update(answer.data for answer in answers)
        return len(workers) == 4

    with subprocess.Popen(command, cwd=tmp_path, env=env, stderr=subprocess.DEVNULL) as gunicorn:
        try:
            eventually(lambda: http.request("GET", f"http://{address}/?a"))
            eventually(all_have_answered)
        finally:
            gunicorn.terminate()
    series = sidecar.series()
    assert (series["v1"]["labelled"], series["v1"]["wrong"]) == (len(sent) + 1, len(sent) // 4)
    assert series["start-up"]["selections"] == start_ups


def test_a_processor_for_kafka_does_not_block_an_agent_under_gevent():
    script = """
from gevent import monkey; monkey.patch_all()
import time
from pickwatch import Kafka, SelectionSpanProcessor
SelectionSpanProcessor(Kafka("127.0.0.1:1"))  # it connects only once it has a span
time.sleep(0.1)
print("still running")
"""
    assert subprocess.check_output([sys.executable, "-c", script], timeout=30) == b"still running\n"
