"""A pydantic-ai agent with a sub-agent, under its own instrumentation, gated in CI and live."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from support.terminal import command

pytestmark = [
    pytest.mark.peers,
    pytest.mark.skipif(not find_spec("pydantic_ai"), reason="run by `make test-instrumentors`"),
]

AGENTS = Path(__file__).parent / "agents"
FIRST_WRONG_STEPS = {
    "wrong_second_call": "'cancel_order' for 'ask_billing' at step 2",
    "early_stop": "'(nothing)' for 'ask_billing' at step 2",
    "loop": "'find_order' for 'ask_billing' at step 2",
    "wrong_sub_agent": "'send_invoice' for 'refund' at step 3",
}


def test_two_replays_block_each_bad_run_and_allow_one_call_fewer(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(AGENTS)
    with (tmp_path / "queries").open("w") as file:
        for n in range(40):
            refund = ["find_order", "ask_billing", {"tool": "refund", "arguments": {"order": n}}]
            wish, steps = ("refund", refund) if n % 4 else ("track", ["find_order"])
            print(json.dumps({"query_id": n, "input": f"{wish} {n}", "steps": steps}), file=file)
    for version in ("v1", "no_needless_call", *FIRST_WRONG_STEPS):
        flags = "--agent", f"support_agent:{version}", "--tag", version, "--out", tmp_path / version
        done = command("replay", "--queries", tmp_path / "queries", *flags, "--workers", 4)
        assert done.returncode == 0, done.stdout + done.stderr
    assert command("gate", tmp_path / "v1", tmp_path / "no_needless_call", "--paired").returncode == 0
    for version, step in FIRST_WRONG_STEPS.items():
        for baseline in ("v1", "no_needless_call"):
            done = command("gate", tmp_path / baseline, tmp_path / version, "--paired")
            assert (done.returncode, step in done.stdout) == (2, True), done.stdout


def test_a_sidecar_blocks_each_bad_run_and_allows_one_call_fewer(start_sidecar, tmp_path):
    # At the usual 2 points, an ALLOW would take several times as many runs.
    sidecar = start_sidecar(baseline="v1", delta=0.2, label_wait=0)
    program = [sys.executable, AGENTS / "support_agent.py", sidecar.http, "60"]
    served = subprocess.run(
        program, env={"PATH": os.environ["PATH"]}, capture_output=True, check=True, timeout=300
    )
    runs = {run["trace_id"]: run for run in map(json.loads, served.stdout.splitlines())}

    def verdicts():
        return {tag: status["decision"] for tag, status in sidecar.series().items() if tag != "v1"}

    thumbs = [
        {"trace_id": trace, "wrong": not runs[trace]["done"], "label_source": "feedback"}
        for trace in [*runs][::7]
    ]
    assert sidecar.post_lines("/v1/labels", thumbs).json()["refused"] == 0
    assert sum(status["feedback"] for status in sidecar.series().values()) == len(thumbs)
    assert set(verdicts().values()) == {"NEED MORE DATA"}

    sidecar.post_lines(
        "/v1/labels", [{"trace_id": trace, "routed_ok": run["done"]} for trace, run in runs.items()]
    )
    assert sidecar.get("/v1/status").json()["labels"].get("ambiguous", 0) == 0
    blocked = {tag for tag, verdict in verdicts().items() if verdict == "BLOCK"}
    assert blocked == {"wrong_second_call", "early_stop", "wrong_sub_agent"}

    for tag in ("v1", "no_needless_call", "loop"):
        sheet = tmp_path / f"{tag}.jsonl"
        assert (
            command(
                "sample", "--server", sidecar.metrics, "--tag", tag, "--runs", "-n", 60, "--out", sheet
            ).returncode
            == 0
        )
        rows = list(map(json.loads, sheet.read_text().splitlines()))
        for row in rows:
            run = runs[row["trace_id"]]
            row["correct"] = "yes" if run["done"] and run["calls"] < 8 else "no"
        sheet.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        assert command("push", sheet, "--server", sidecar.http).returncode == 0
    assert verdicts() == dict.fromkeys(FIRST_WRONG_STEPS, "BLOCK") | {"no_needless_call": "ALLOW"}
