"""The action's steps, run as GitHub's runner would run them."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass

import msgspec
import pytest
import yaml
from msgspec.structs import replace

from support.deployment import ROOT, copy_of_the_checkout, output_of
from support.traffic import run

pytestmark = pytest.mark.peers
ACTION = yaml.safe_load((ROOT / "action/action.yml").read_text())
_, INSTALL, GATE = ACTION["runs"]["steps"]
GOOD, BAD = run("v1", 3000, 0.02), run("v2", 3000, 0.2)


@dataclass
class Job:
    failed: bool
    log: str
    outputs: dict
    summary: str


def run_step(step, runner, workspace, inputs, python=sys.executable):
    context = {f"inputs.{name}": each.get("default") for name, each in ACTION["inputs"].items()}
    context |= {f"inputs.{name.replace('_', '-')}": value for name, value in inputs.items()}
    context["steps.python.outputs.python-path"] = python
    env = {name: context[re.fullmatch(r"\$\{\{ (\S+) \}\}", value)[1]] for name, value in step["env"].items()}
    files = {"GITHUB_OUTPUT": workspace / "output", "GITHUB_STEP_SUMMARY": workspace / "summary"}
    for file in files.values():
        file.write_text("")
    env |= {"RUNNER_TEMP": runner, "GITHUB_ACTION_PATH": runner / "checkout/action", **files}
    done = subprocess.run(
        ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
        env=os.environ | env,
        cwd=workspace,
        capture_output=True,
        text=True,
    )
    written = dict(line.split("=", 1) for line in files["GITHUB_OUTPUT"].read_text().splitlines())
    outputs = {
        name: written.get(re.fullmatch(r"\$\{\{ steps.gate.outputs.(\S+) \}\}", each["value"])[1])
        for name, each in ACTION["outputs"].items()
    }
    return Job(
        done.returncode != 0, done.stdout + done.stderr, outputs, files["GITHUB_STEP_SUMMARY"].read_text()
    )


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    runner = tmp_path_factory.mktemp("runner")
    copy_of_the_checkout(runner / "checkout")
    job = run_step(INSTALL, runner, runner, {})
    assert not job.failed, job.log
    return runner


@pytest.fixture
def gate(runner, tmp_path):
    def gate(old, new, *, named="after.jsonl", **inputs):
        for name, decisions in (("before.jsonl", old), (named, new)):
            (tmp_path / name).write_bytes(msgspec.json.Encoder().encode_lines(decisions))
        return run_step(GATE, runner, tmp_path, {"before": "before.jsonl", "after": named} | inputs)

    return gate


@pytest.mark.parametrize("step", [INSTALL, GATE], ids=["install", "gate"])
def test_a_python_outside_the_hosted_tool_cache_gets_its_library_path(tmp_path, monkeypatch, step):
    for folder in ("tools", "pickwatch"):
        (tmp_path / folder / "bin").mkdir(parents=True)
        (tmp_path / folder / "bin/python").write_text('#!/bin/sh\necho "$LD_LIBRARY_PATH"\nexit 1\n')
        (tmp_path / folder / "bin/python").chmod(0o755)
    monkeypatch.setenv("LD_LIBRARY_PATH", "/own")
    job = run_step(step, tmp_path, tmp_path, {"before": "a", "after": "b"}, tmp_path / "tools/bin/python")
    assert job.log == f"{tmp_path}/tools/lib:/own\n"


def test_block_fails_the_job_and_still_gives_outputs_and_a_summary(gate):
    job = gate(GOOD, BAD)
    assert (job.failed, job.outputs["decision"]) == (True, "BLOCK")
    assert float(job.outputs["d-eps-lo"]) < float(job.outputs["d-eps"]) < float(job.outputs["d-eps-hi"])
    assert float(job.outputs["d-eps"]) == pytest.approx(0.18)
    assert "## pickwatch: BLOCK" in job.summary
    assert "| After | 3,000 | 20.0% |" in job.summary
    assert "+18.00 points" in job.summary


def test_a_folder_of_pairs_says_what_is_open_and_takes_its_answers(runner, tmp_path):
    (tmp_path / "pairs").mkdir()
    for name, other in (("before", "a"), ("after", "b")):
        picks = [{"query_id": at, "chosen": "a" if at % 10 else other} for at in range(600)]
        (tmp_path / f"pairs/{name}.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(picks))
    job = run_step(GATE, runner, tmp_path, {"folder": "pairs"})
    assert (job.failed, job.outputs["decision"], job.outputs["unanswered"]) == (True, "NEED MORE DATA", "60")
    assert "| Unanswered | 60 | 10.0% |" in job.summary
    assert "To answer them" in job.summary
    (tmp_path / "sheet.csv").write_text(
        "query_id,target\n" + "".join(f"{at},a\n" for at in range(0, 600, 10))
    )
    assert (
        run_step(GATE, runner, tmp_path, {"folder": "pairs", "labels": "sheet.csv"}).outputs["decision"]
        == "BLOCK"
    )
    assert not run_step(GATE, runner, tmp_path, {"folder": "pairs", "renamed": "x=y\na=b\n"}).failed
    assert "Give either" in run_step(GATE, runner, tmp_path, {"folder": "pairs", "before": "a"}).log


def test_allow_passes_with_the_options_that_were_given(gate):
    probes = [replace(each, query_id=each.event_id) for each in GOOD]
    job = gate(probes, probes, paired="true", mode="fixed", delta="0.01", fail_on_more_data="true")
    assert (job.failed, job.outputs["decision"]) == (False, "ALLOW")
    assert "(paired, fixed)" in job.summary


@pytest.mark.parametrize(("inputs", "fails"), [({}, True), ({"fail_on_more_data": "false"}, False)])
def test_need_more_data_fails_unless_that_is_turned_off(gate, inputs, fails):
    job = gate(GOOD[:30], GOOD[30:60], **inputs)
    assert (job.failed, job.outputs["decision"]) == (fails, "NEED MORE DATA")


@pytest.mark.parametrize(
    "mistake", [{"after": "missing.jsonl"}, {"delta": "2%"}, {"fail_on_more_data": "ture"}]
)
def test_a_mistake_fails_the_job_with_no_verdict(gate, mistake):
    job = gate(GOOD, GOOD, **mistake)
    assert (job.failed, job.outputs["decision"]) == (True, None)
    assert "Traceback" not in job.log


def test_names_stay_text(gate, tmp_path):
    name = "<img src=x>\n\n# heading\n::notice::hello"

    def renamed(decisions):
        return [replace(each, target=name, chosen=each.chosen.replace("search", name)) for each in decisions]

    job = gate(renamed(GOOD), renamed(BAD), named="--$(touch ran) after.jsonl")
    assert job.outputs["decision"] == "BLOCK"
    assert not (tmp_path / "ran").exists()
    assert "&lt;img src=x&gt;" in job.summary
    assert "\n# heading" not in job.summary
    assert "::notice" not in job.log


def test_actionlint_passes_the_workflow_and_the_steps(tmp_path):
    output_of("actionlint", cwd=ROOT)
    # It reads only workflows, so the action's steps are put in one.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    outputs = {name: each["value"] for name, each in ACTION["outputs"].items()}
    job = {"runs-on": "ubuntu-latest", "outputs": outputs, "steps": ACTION["runs"]["steps"]}
    workflow = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"gate": job}}
    output_of("actionlint", "-", input=json.dumps(workflow), cwd=tmp_path)
