"""A short pass on SmolLM2 under llama.cpp. Its samples are random, so the bounds are wide."""

import json
import subprocess
from pathlib import Path

import pytest

from plan_agent import memory, prompts
from plan_agent.convert import convert
from plan_agent.graph import Agent
from plan_agent.library import LIBRARIES
from plan_agent.models import Endpoint
from plan_agent.questions import DATA
from plan_agent.settings import Settings
from support.agent import TWO_STEPS, listening, plan_agent, variables
from support.review import record
from support.servers import eventually, pickwatch

pytestmark = pytest.mark.peers
QUERIES = 24


@pytest.fixture(scope="module")
def base_url(tmp_path_factory):
    model = tmp_path_factory.mktemp("model") / "smollm2.gguf"
    convert(model)
    flags = ["--threads", 1, "--parallel", 5, "--kv-unified", "--ctx-size", 4096, "--cache-ram", 0]
    with listening(["llama-server", "--model", model, *flags], "/health", stderr=subprocess.DEVNULL) as (
        url,
        _,
    ):
        yield f"{url}/v1"


def lines_of(name):
    return list(map(json.loads, Path(name).read_text().splitlines()))


def test_the_converted_model_knows_a_capital(base_url):
    [reply] = Endpoint(Settings(base_url=base_url)).sample(
        prompts.answering("What is the capital of Italy?"), 1
    )
    assert "Rome" in reply.text
    assert reply.mean_logprob < 0


@pytest.mark.parametrize("constraint", ["grammar", "json_schema"])
def test_replies_are_held_to_the_candidates(base_url, constraint):
    prompt = prompts.selecting("What is 4 times 9?", LIBRARIES["v1"], ["weekday", "reverse_text"])
    samples = Endpoint(Settings(base_url=base_url, constraint=constraint)).sample(prompt, 5)
    assert set() < {each.text for each in samples} - {""} <= {"weekday", "reverse_text"}


def test_the_model_plans_two_steps(base_url):
    settings = Settings(base_url=base_url, evidence="keywords")  # one greedy reply, so the run repeats
    outcome = Agent(Endpoint(settings), settings).run(TWO_STEPS)
    assert [each["step"] for each in outcome.attempts][:2] == [
        "Multiply 3 by 12.",
        "Take the square root of 36.",
    ]
    assert outcome.stamp is None


def test_a_replay_and_its_probes_reach_the_sidecar_as_one_decision_each(base_url, sidecar):
    Path("queries.jsonl").write_text("".join((DATA / "queries.jsonl").read_text().splitlines(True)[:QUERIES]))
    env = variables(base_url=base_url, otlp=f"http://{sidecar.http}", max_steps=1, max_replans=0)
    common = "--queries", "queries.jsonl", "--agent", "plan_agent.replay:answer", "--server", sidecar.http
    replayed = pickwatch("replay", *common, "--tag", "v1", "--out", "v1.jsonl", env=env)
    assert replayed.returncode == 0, replayed.stderr
    decisions = lines_of("v1.jsonl")
    wrong = sum(each["chosen"] != each["target"] for each in decisions)
    assert wrong < 0.75 * QUERIES  # guessing gets 7 in 8 wrong
    assert {each["pool_size"] for each in decisions} == {8}

    def counts(*names):
        return tuple(map(sidecar.series().get("v1", {}).get, names))

    eventually(lambda: counts("selections", "labelled", "wrong") == (QUERIES, QUERIES, wrong))
    probed = pickwatch("run-probes", "v1.jsonl", *common, env=env)
    assert probed.returncode == 0, probed.stderr
    eventually(lambda: counts("forced_accuracy", "labelled", "wrong") == (1, QUERIES, wrong))


def test_the_evaluation_records_real_samples_and_token_probabilities(base_url):
    result = plan_agent("evaluate", "--out", "rows.jsonl", "--limit", 3, base_url=base_url)
    rows = lines_of("rows.jsonl")
    assert [row["tag"] for row in rows] == ["facts"] * 3 + ["arithmetic"] * 3
    assert all(len(row["samples"]) == 5 and 0 < row["signals"]["token_probability"] < 1 for row in rows)
    assert "too few" in result.stdout
    assert "SIMULATED" not in result.stdout


def test_targets_ablates_the_agents_memory(base_url):
    fixtures = [memory.fixture(each) for each in list(memory.conversations().values())[:3]]
    Path("fixtures.jsonl").write_text("\n".join(map(json.dumps, fixtures)))
    flags = "--run", "plan_agent.memory:run", "--out", "work"
    done = pickwatch("targets", "build", "fixtures.jsonl", *flags, env=variables(base_url=base_url))
    assert done.returncode == 0, done.stderr
    asked = [row for row in lines_of("work/targets_v2.jsonl") if row["features"]["shared_words"] == 1]
    assert sum(row["average_utility"] for row in asked) > 0


def test_judge_posts_the_models_own_probabilities(base_url, start_sidecar):
    sidecar = start_sidecar(serving={"record": Path("calls").resolve()})
    record(sidecar, "v1", 2)
    letters = json.dumps({"grammar": "root ::= [AB]"})  # this model is too small to keep to them unaided
    flags = "--endpoint", base_url, "--server", sidecar.http, "--request", letters
    done = pickwatch("judge", "calls", *flags)
    assert done.returncode == 0, done.stderr
    assert [0 < each["judge_wrong"] < 1 for each in lines_of("judged.jsonl")] == [True, True]
    assert sidecar.series()["v1"]["judged"] == 2
