"""serve, status, promote and reset, as a user runs them."""

import json
import signal
import socket
import subprocess

import pytest
from prometheus_client import CollectorRegistry

from pickwatch import DecisionLog, Monitor
from pickwatch.events.errors import BadInputError
from support.servers import ANY_PORT, PICKWATCH, eventually, free_port, http, pickwatch, sidecar_process
from support.traffic import Agent, chat, otlp, run, tool_run


def test_status_promote_and_reset(sidecar):
    sidecar.post_lines("/v1/events", run("v1", 2000, 0.02))
    sidecar.post_lines("/v1/events", run("v2", 2000, 0.2) + run("[red]\x1b[2Jv3", 1, 0))
    table = pickwatch("status", "--server", sidecar.metrics).stdout
    row = next(line for line in table.splitlines() if "BLOCK" in line)
    assert row.split()[:6] == ["v2", "BLOCK", "2,000", "2,000", "400", "20.0%"]
    assert "[red]\N{REPLACEMENT CHARACTER}[2Jv3" in table

    assert "'v2' is now the baseline" in pickwatch("promote", "v2", "--server", sidecar.http).stdout
    status = json.loads(pickwatch("status", "--json", env={"PICKWATCH_METRICS": sidecar.metrics}).stdout)
    assert [each["decision"] for each in status["series"] if each["tag"] == "v1"] == ["ALLOW"]
    assert pickwatch("reset", "v1", "--server", sidecar.http).returncode == 0
    assert "v1" not in sidecar.series()
    again = pickwatch("reset", "v1", "--server", sidecar.http)
    assert (again.returncode, "no series has the tag 'v1'" in again.stderr) == (1, True)


def test_watch_follows_the_sidecar_until_interrupted(sidecar):
    command = [*PICKWATCH, "status", "--watch", "--server", sidecar.metrics]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watch:
        assert "No decisions yet" in watch.stdout.readline()
        sidecar.post_lines("/v1/events", run("fresh-tag", 1, 0))
        assert any("fresh-tag" in line for line in watch.stdout)
        watch.send_signal(signal.SIGINT)
        assert watch.wait() == 0


def test_a_dead_or_mistaken_server_is_one_clear_line(sidecar):
    for server, cause in (
        (f"127.0.0.1:{free_port()}", "no answer from a sidecar"),
        (sidecar.http, "metrics port"),
    ):
        result = pickwatch("status", "--server", server)
        assert (result.returncode, result.stderr.count("\n"), cause in result.stderr) == (1, 1, True)


def test_a_flag_outranks_a_variable_which_outranks_the_file(tmp_path):
    config = tmp_path / "pickwatch.toml"
    config.write_text(
        'state = "memory"\nbaseline = "file"\ndelta = 0.1\nmax-eps = 0.3\n'
        '[attributes]\ntarget = "eval.expected"\n'
    )
    env = {"PICKWATCH_BASELINE": "variable", "PICKWATCH_DELTA": "0.2"}
    with sidecar_process("--config", config, "--baseline", "flag", env=env) as sidecar:
        spans = Agent().trace(tool_run("search") | {"eval.expected": "refund"})
        sidecar.post("/v1/traces", otlp(spans), "application/x-protobuf")
        status = sidecar.get("/v1/status").json()
    (series,) = status["series"]
    assert (series["baseline"], status["delta"], status["max_eps"], series["wrong"]) == ("flag", 0.2, 0.3, 1)


@pytest.mark.parametrize(
    ("text", "cause"), [("basline = 'v1'", "basline"), ("delta = 2", "between 0 and 1"), ("delta =", "TOML")]
)
def test_a_bad_settings_file_is_refused(tmp_path, text, cause):
    (tmp_path / "pickwatch.toml").write_text(text)
    result = pickwatch("serve", "--config", "pickwatch.toml", cwd=tmp_path)
    assert (result.returncode, cause in result.stderr, "Traceback" in result.stderr) == (1, True, False)


@pytest.mark.parametrize("flag", ["--grpc", "--http", "--metrics"])
def test_a_port_that_is_taken_names_its_flag(flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ports = dict.fromkeys(("--grpc", "--http", "--metrics"), ANY_PORT) | {
            flag: f"127.0.0.1:{taken.getsockname()[1]}"
        }
        result = pickwatch("serve", "--state", "memory", *(part for pair in ports.items() for part in pair))
    assert result.returncode == 1
    assert f"choose another with {flag}" in result.stderr.splitlines()[-1]


def test_requests_are_forwarded_and_decisions_written_out(start_sidecar, tmp_path):
    backend, out = start_sidecar(serving={"token": "t"}), tmp_path / "events.jsonl"
    flags = "--state", "memory", "--forward", f"http://{backend.http}", "--events-out", out
    with sidecar_process(*flags, env={"PICKWATCH_FORWARD_HEADERS": "authorization=Bearer%20t"}) as sidecar:
        for span in Agent().trace(chat("search"), tool_run("search"), target="refund"):
            sidecar.post("/v1/traces", otlp([span]), "application/x-protobuf")
        sidecar.post_lines("/v1/events", run("v2", 1, 0) * 2 + run("too-old", 1, 0, start=1e9))
        eventually(lambda: sidecar.sample("pickwatch_forwarded_requests_total", outcome="sent") == 3)
    assert backend.series()["v1"]["wrong"] == 1
    assert sorted((each.tag, each.target) for each in DecisionLog(out)) == [
        ("v1", "refund"),
        ("v2", "search"),
    ]


def test_a_dead_backend_does_not_stop_the_verdicts(monkeypatch, start_sidecar):
    monkeypatch.setattr("pickwatch.exporters.forwarding.forwarder.DRAIN_SECONDS", 0)
    sidecar = start_sidecar(serving={"forward": f"http://127.0.0.1:{free_port()}"})
    answer = sidecar.post(
        "/v1/traces", otlp(Agent().trace(tool_run("search"), target="search")), "application/x-protobuf"
    )
    assert (answer.status, sidecar.series()["v1"]["labelled"]) == (200, 1)


def test_a_monitor_in_the_program_serves_metrics_or_joins_a_registry():
    with Monitor(max_eps=0.5, label_wait="10m") as monitor:
        monitor.extend(run("v1", 99, 0))
        monitor.record("a", 3, tag="v1", event_id="last")
        monitor.label(event_id="last", target="b", label_source="gold")
        monitor.register(registry := CollectorRegistry())
        labels = {"selector": "default", "tag": "v1"}
        assert registry.get_sample_value("pickwatch_epsilon_ratio", labels) == 0.01
        served = http.request("GET", f"http://{monitor.serve(ANY_PORT)}/metrics").data.decode()
        assert 'pickwatch_verdict{pickwatch_verdict="allow",selector="default",tag="v1"} 1.0' in served
        with pytest.raises(BadInputError, match="beyond the retention"):
            monitor.record("a", ts="2001-01-01T00:00:00Z")
