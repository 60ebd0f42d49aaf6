"""`serve --workers`, with real processes."""

import gzip
import os
import signal
import sys
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from pickwatch.collector.receivers import otlp_service, workers
from support.servers import eventually, sidecar_process
from support.traffic import Agent, beside, chat, otlp, tool_run

PROTOBUF = "application/x-protobuf"


def large(traces=30):
    agent, padding = Agent(), {"padding": "x" * 2_000}
    steps = chat("search"), tool_run("search") | padding
    return otlp([span for _ in range(traces) for span in agent.trace(*steps, target="refund")])


def test_workers_give_the_same_answers_as_the_main_process(start_sidecar, monkeypatch):
    monkeypatch.setattr(otlp_service, "_WORTH_A_WORKER", 0)
    monkeypatch.setattr(workers, "_SLOT_BYTES", 50_000)  # so that one body does not fit
    agent, response = Agent(), {"gen_ai.response.id": "chatcmpl-1"}
    spans = agent.trace(chat("search") | response, tool_run("search"), target="search")
    damaged = ExportTraceServiceRequest.FromString(otlp(agent.trace(tool_run("search"))))
    damaged.resource_spans[0].scope_spans[0].spans[0].span_id = b"short"
    requests = [
        (large(), {}),
        (gzip.compress(large()), {"Content_Encoding": "gzip"}),
        (otlp(spans), {}),
        (otlp(beside(agent, spans[0], chat("search") | response)), {}),  # the same response again
        (damaged.SerializeToString(), {}),
        (b"not protobuf", {}),
        (b"not gzip", {"Content_Encoding": "gzip"}),
    ]
    seen = []
    for count in (0, 1):
        sidecar = start_sidecar(serving={"workers": count})
        answers = [sidecar.post("/v1/traces", body, PROTOBUF, **headers) for body, headers in requests]
        status = sidecar.series()["v1"]
        seen.append(([(each.status, each.data) for each in answers], status["selections"], status["wrong"]))
    assert seen[0] == seen[1]
    answers, *counts = seen[1]
    assert ([code for code, _ in answers], counts) == ([200] * 5 + [400] * 2, [61, 60])
    assert ExportTraceServiceResponse.FromString(answers[4][1]).partial_success.rejected_spans == 1


@pytest.mark.skipif(sys.platform != "linux", reason="it finds the workers in /proc")
def test_a_killed_worker_is_replaced_and_none_outlives_the_sidecar():
    with sidecar_process("--state", "memory", "--workers", 1) as sidecar:

        def worker():
            tasks = Path(f"/proc/{sidecar.process.pid}/task").glob("*/children")
            children = [Path("/proc", pid) for each in tasks for pid in each.read_text().split()]
            (found,) = [each for each in children if b"spawn_main" in (each / "cmdline").read_bytes()]
            return found

        assert sidecar.post("/v1/traces", large(), PROTOBUF).status == 200
        os.kill(int(worker().name), signal.SIGKILL)
        body = large()
        assert [sidecar.post("/v1/traces", body, PROTOBUF).status for _ in range(2)] == [503, 200]
        assert sidecar.series()["v1"]["selections"] == 60
        with (worker() / "status").open("rb", buffering=0) as status:
            sidecar.process.kill()
            eventually(lambda: has_ended(status))


def has_ended(status):
    try:
        return b"zombie" in os.pread(status.fileno(), 200, 0)
    except ProcessLookupError:
        return True
