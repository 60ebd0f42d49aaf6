"""Groups that stand in for each other, and runs that a user's function makes."""

import json

import pytest

from pickwatch import StateSelector
from pickwatch.workbench.targets.train import Judging, train
from support.forked import pickwatch
from support.state import built, fixture, group

JUDGING = Judging(held_out=0.5)
NOTHING = {"none": {"quality": 0.2, "tokens": 0}}
SCORER = """
import os

async def score(fixture_id, kept):
    print("ran")
    assert "rule" in kept and "page" not in kept
    if fixture_id == os.environ.get("DOWN"):
        raise ConnectionError("down")
    return {"quality": 0.9 if {"a", "b"} & set(kept) else 0.2, "safety": 1}
"""


def redundant(names, **fields):
    """Any one of the groups is enough, so leaving out each alone costs nothing."""
    groups = [group(name, 0) for name in names]
    return built(*(fixture(*groups, name=str(i), heuristic=list(names), **fields) for i in range(900)))


def test_either_of_two_groups_is_kept_when_having_neither_was_measured():
    rows = redundant("ab", profiles=NOTHING)
    assert (rows[0].marginal_utility, rows[0].average_utility) == (-0.01, 0.29)
    assert rows[0].visibility_target == "model_visible_include"
    assert train(rows, JUDGING).selector.select([group("a"), group("b")], 100).kept in (["a"], ["b"])


def test_a_selector_that_keeps_nothing_is_judged_by_the_run_that_kept_nothing():
    evaluation = train(redundant("abc", profiles=NOTHING), JUDGING).evaluation
    assert (evaluation.decision, evaluation.selector.mean_tokens) == ("BLOCK", 0)
    assert evaluation.selector.mean_utility == pytest.approx(0.2)


def test_a_choice_that_no_run_measured_is_never_promoted():
    evaluation = train(redundant("ab"), JUDGING).evaluation
    assert evaluation.decision == "NEED MORE DATA"
    assert list(evaluation.unmeasured.values()) == [[[]]] * evaluation.judged_on


def test_a_selector_is_not_promoted_for_being_the_only_measured_choice_within_the_budget():
    evaluation = train(redundant("abc", profiles=NOTHING, budget=100), JUDGING).evaluation
    assert (evaluation.decision, next(iter(evaluation.unmeasured.values()))) == ("NEED MORE DATA", [["a"]])


def test_a_function_runs_the_ablations_and_no_run_is_paid_for_twice(write, tmp_path):
    (tmp_path / "scorer.py").write_text(SCORER)
    ruled = group("rule", tokens=0, flags=["hard_constraint"]), group("page", flags=["quarantined"])
    groups = *ruled, *map(group, ["a", "b", "chat"])
    fields = {"full": None, "budget": 200, "heuristic": ["rule", "chat"]}
    write("fixtures", [fixture(*groups, name=str(i), **fields) for i in range(60)])
    flags = "--run", "scorer:score", "--out", "work"
    build = "targets", "build", "fixtures", *flags
    stopped = pickwatch(*build, cwd=tmp_path, env={"DOWN": "30"})
    assert (stopped.returncode, "ConnectionError: down" in stopped.stderr) == (1, True)
    assert pickwatch(*build, "--resume", "--workers", 3, cwd=tmp_path).stderr.count("ran") == 30 * 8
    done = pickwatch("targets", "train", "--targets", "work/targets_v2.jsonl", *flags, "--json", cwd=tmp_path)
    evaluation = json.loads(done.stdout)
    assert (evaluation["decision"], evaluation["selector"]["wrong"]) == ("ALLOW", 0)
    assert StateSelector.load(tmp_path / "work/selector.json").select(groups, 200).kept == ["rule", "a", "b"]


def test_runs_on_a_model_that_has_changed_are_not_reused(write, tmp_path):
    (tmp_path / "scorer.py").write_text(
        SCORER.replace("0.9 if", 'float(os.environ["QUALITY"]) if').replace('"rule" in kept and ', "")
    )
    write("fixtures", [fixture(group("a"), name=str(i), full=None) for i in range(4)])

    def build(*flags, **env):
        arguments = "targets", "build", "fixtures", "--run", "scorer:score", "--out", "work", *flags
        return pickwatch(*arguments, cwd=tmp_path, env=env).stderr

    def qualities():
        rows = map(json.loads, (tmp_path / "work/targets_v2.jsonl").read_text().splitlines())
        return {run["quality"] for row in rows for run in row["runs"] if run["kept"]}

    build(QUALITY="0.9")
    assert qualities() == {0.9}
    assert "--resume" in build(QUALITY="0.5", DOWN="2")
    # Only the runs of the attempt that was cut short are kept, and none of the one before it.
    assert (build("--resume", QUALITY="0.5").count("ran"), qualities()) == (4, {0.5})


def test_an_agent_that_got_better_since_the_build_does_not_flatter_the_selector(write, tmp_path):
    (tmp_path / "scorer.py").write_text("def score(_, kept): return 1.0 if kept else 0.8")
    groups = group("a", 0), group("b", 0)
    write("fixtures", [fixture(*groups, name=str(i), heuristic=["a", "b"]) for i in range(900)])
    pickwatch("targets", "build", "fixtures", "--out", "work", cwd=tmp_path)
    flags = "--targets", "work/targets_v2.jsonl", "--run", "scorer:score", "--out", "work", "--json"
    assert json.loads(pickwatch("targets", "train", *flags, cwd=tmp_path).stdout)["decision"] == "BLOCK"
