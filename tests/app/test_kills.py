"""Whatever was acknowledged survives kill -9, and counts once."""

import os
import resource
import signal
from contextlib import ExitStack

from support.faults import Traffic, counts_of, send_through_faults
from support.servers import FREE_PORTS, eventually, pickwatch, sidecar_process
from support.traffic import run

# `make test-faults` raises both.
DECISIONS = int(os.environ.get("FAULT_DECISIONS", 12_000))
KILLS = int(os.environ.get("FAULT_KILLS", 4))


def test_the_tallies_equal_an_offline_count_through_kills(tmp_path):
    traffic, running = Traffic(DECISIONS, seed=1), []
    with ExitStack() as stack:

        def restart():
            if running:
                process = running.pop().process
                process.kill()
                process.wait()
            running.append(stack.enter_context(sidecar_process("--state", tmp_path, "--label-wait", "0s")))

        restart()
        send_through_faults(traffic.requests, lambda: running[:], [restart] * KILLS, seed=1)
        restart()
        assert counts_of(running[0], traffic.expected()) == traffic.expected()
        assert running[0].get("/v1/status").json()["labels"]["pending"] == 0


def test_the_state_is_kept_by_default_and_sigterm_stops_cleanly(tmp_path):
    with sidecar_process(cwd=tmp_path) as first:
        first.post_lines("/v1/events", run("v1", 10, 0.2))
        second = pickwatch("serve", *FREE_PORTS, cwd=tmp_path)
        assert (second.returncode, second.stderr.count("\n")) == (1, 1)
        assert "another pickwatch is using it" in second.stderr
        first.process.send_signal(signal.SIGTERM)
        assert first.process.wait() == 0
    with sidecar_process(cwd=tmp_path) as again:
        assert again.series()["v1"]["wrong"] == 2


def test_a_disk_that_takes_no_more_gives_a_retryable_error_until_it_does(tmp_path):
    decisions = run("v1", 20_000, 0.1)
    with sidecar_process("--state", tmp_path) as sidecar:
        resource.prlimit(sidecar.process.pid, resource.RLIMIT_FSIZE, (2**20, resource.RLIM_INFINITY))
        refusal = sidecar.post_lines("/v1/events", decisions)
        assert (refusal.status, refusal.headers["Retry-After"]) == (503, "1")
        assert sidecar.series() == {}
        resource.prlimit(sidecar.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        eventually(lambda: sidecar.post_lines("/v1/events", decisions).status == 200)
        assert sidecar.series()["v1"]["counted"] == 20_000
