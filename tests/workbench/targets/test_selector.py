import json
from itertools import combinations

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pickwatch import StateSelector
from pickwatch.events.errors import BadInputError
from pickwatch.workbench.targets.fit import fit
from pickwatch.workbench.targets.fixtures import Group
from pickwatch.workbench.targets.selector import Model, best_selection
from pickwatch.workbench.targets.train import Judging, train
from support.state import built, fixture, group
from support.terminal import command, run_example

FORBIDDING = ("quarantined", "resolved_failure", "tool_instruction")
JUDGING = Judging(held_out=0.5)
flags = st.sampled_from([(), (), (), ("hard_constraint",), *((flag,) for flag in FORBIDDING), FORBIDDING])
states = st.lists(st.tuples(st.integers(0, 60), flags, st.floats(-1, 1)), max_size=9)
budgets = st.integers(0, 150)


@given(states, st.none() | budgets)
def test_whatever_was_learned_the_rules_and_the_budget_hold(state, budget):
    groups = [group(str(i), tokens=tokens, flags=flags) for i, (tokens, flags, _) in enumerate(state)]
    weights = [((str(i), "", None), worth) for i, (_, _, worth) in enumerate(state)]
    selection = StateSelector(Model(token_price=0, mean=0, scales={}, weights=weights)).select(groups, budget)
    required = [each for each in groups if "hard_constraint" in each["flags"]]
    kept = [each for each in groups if each["id"] in selection.kept]
    assert all(each in kept for each in required)
    assert not any(flag in FORBIDDING for each in kept for flag in each["flags"])
    assert selection.tokens == sum(each["tokens"] for each in kept)
    assert selection.over_budget == (budget is not None and sum(each["tokens"] for each in required) > budget)
    assert kept == required if selection.over_budget else budget is None or selection.tokens <= budget


@given(states, budgets)
def test_no_set_within_the_budget_is_worth_more(state, budget):
    groups = [Group(str(i), "kind", tokens) for i, (tokens, _, _) in enumerate(state)]
    kept = best_selection(groups, [worth for _, _, worth in state], budget).kept
    subsets = (subset for size in range(len(state) + 1) for subset in combinations(state, size))
    most = max(
        sum(each[2] for each in subset) for subset in subsets if sum(each[0] for each in subset) <= budget
    )
    assert sum(state[int(i)][2] for i in kept) == pytest.approx(most)


@given(states, budgets)
def test_a_budget_of_millions_holds_too(state, budget):
    groups = [Group(str(i), "kind", tokens * 100_003) for i, (tokens, _, _) in enumerate(state)]
    limit = budget * 100_003 + 100_002
    assert best_selection(groups, [worth for _, _, worth in state], limit).tokens <= limit


def test_the_fit_finds_what_a_feature_means_for_each_kind():
    def state(age):
        return group("log", 0.4 - age / 50, features={"age": age}), group("plan", 0.2, features={"age": age})

    selector = fit(built(*(fixture(*state(i % 21), name=str(i)) for i in range(420))))
    for kind, age, adds in [
        ("log", 0, 0.4),
        ("log", 20, 0),
        ("log", 999, 0),
        ("plan", 0, 0.2),
        ("plan", 20, 0.2),
    ]:
        assert selector.utility(Group("x", kind, 1000, {"age": age})) == pytest.approx(adds - 0.1, abs=0.01)


def test_a_number_in_quotes_is_refused_among_numbers():
    with pytest.raises(BadInputError, match="'age' is a number elsewhere"):
        fit(built(fixture(group("a", 0.1, features={"age": 3}), group("b", 0.1, features={"age": "4"}))))


def fixtures(n, heuristic, adds=lambda name: (0.3, 0.1), **fields):
    """There is room for `a` or for `b`."""
    return [
        fixture(*map(group, "ab", adds(f"f{i}")), name=f"f{i}", budget=100, heuristic=heuristic, **fields)
        for i in range(n)
    ]


def misleading(name):
    return (0.1, 0.3) if JUDGING.holds_out(name) else (0.3, 0.1)


@pytest.mark.parametrize(
    ("given_fixtures", "code", "decision"),
    [
        (fixtures(100, ["b"]), 0, "ALLOW"),
        (fixtures(100, ["b"], misleading), 2, "BLOCK"),
        (fixtures(100, ["a"]), 3, "NEED MORE DATA"),
    ],
)
def test_only_allow_promotes_and_the_gate_repeats_the_verdict(
    write, tmp_path, given_fixtures, code, decision
):
    targets = write("targets", msgspec.to_builtins(built(*given_fixtures)))
    done = command("targets", "train", "--targets", targets, "--out", tmp_path, "--held-out", 0.5, "--json")
    assert (done.returncode, json.loads(done.stdout)["decision"]) == (code, decision)
    assert (tmp_path / "selector.json").exists() == (decision == "ALLOW")
    logs = [tmp_path / f"{policy}_decisions.jsonl" for policy in ("heuristic", "selector")]
    assert command("gate", *logs, "--paired", "--trust", "baseline").returncode == code


def test_a_selector_that_is_wrong_as_often_but_by_more_is_not_promoted():
    def adds(name):
        return (0.02, 0.3, 0.4) if JUDGING.holds_out(name) else (0.4, 0.1, 0.1)

    def measured(name):
        alone = [
            {"kept": [each], "quality": 0.1 + more} for each, more in zip("abc", adds(name), strict=True)
        ]
        return fixture(*map(group, "abc", adds(name)), name=name, budget=100, heuristic=["b"], runs=alone)

    rows = built(*(measured(f"f{i}") for i in range(900)))
    evaluation = train(rows, JUDGING).evaluation
    assert (evaluation.gate.decision, evaluation.decision) == ("ALLOW", "NEED MORE DATA")


def test_a_heuristic_is_wrong_when_it_overspends_or_breaks_a_rule():
    assert (record := train(built(*fixtures(40, ["a", "b"])), JUDGING).evaluation.heuristic).wrong > 0
    assert record.overspent == record.wrong
    groups = group("a", 0.3), group("rule", tokens=500, flags=["hard_constraint"])
    rows = built(*(fixture(*groups, name=str(i), budget=100, heuristic=["a"]) for i in range(40)))
    evaluation = train(rows, JUDGING).evaluation
    assert (evaluation.heuristic.broke_invariants, evaluation.selector.wrong) == (evaluation.judged_on, 0)
    assert "required state alone is over budget" in evaluation.notes[-1]


def test_a_family_stays_on_one_side_and_counts_once():
    related = [each | {"family": f"family-{i // 10}"} for i, each in enumerate(fixtures(100, ["b"]))]
    evaluation = train(built(*related), JUDGING).evaluation
    assert evaluation.judged_on == 10 * evaluation.gate.n_after


def test_with_no_heuristic_there_is_no_verdict():
    with pytest.raises(BadInputError, match="cannot be judged"):
        train(built(*fixtures(40, None)), JUDGING)


def test_the_example_promotes_a_selector_that_can_be_used(tmp_path):
    done = run_example("targets", tmp_path)
    assert done.returncode == 0, done.stderr
    groups = [
        group(kind, tokens=300, features={"task": "debug", "age_turns": 2})
        for kind in ("small_talk", "plan", "open_failure")
    ]
    assert StateSelector.load(tmp_path / "selector.json").select(groups, 400).kept == ["open_failure"]
