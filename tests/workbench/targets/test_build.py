import pytest

from pickwatch.workbench.targets.build import Pricing, pairs_of
from support.state import built, fixture, group
from support.terminal import command


def test_marginal_utility_pays_for_tokens_and_weighs_safety():
    notes = group("notes", tokens=500, without={"quality": 0.5, "safety": 0.9})
    (row,) = built(fixture(notes, full={"quality": 0.8, "safety": 1}), safety_weight=2)
    assert (row.marginal_quality_delta, row.marginal_safety_delta, row.marginal_token_delta) == (
        0.3,
        0.1,
        500,
    )
    assert (row.marginal_utility, row.value_per_token) == (0.45, 0.45 / 500)
    assert row.target_granularity == "group"


def test_what_was_not_measured_stays_null():
    unmeasured, free = built(fixture(group("a"), group("b", 0.1, tokens=0), heuristic=["a"]))
    assert (
        unmeasured.marginal_quality_delta is unmeasured.marginal_utility is unmeasured.value_per_token is None
    )
    assert unmeasured.target_disagrees_with_heuristic is unmeasured.best_profile is None
    assert (
        free.marginal_safety_delta is free.value_per_token is free.target_disagrees_with_selector_v0 is None
    )


@pytest.mark.parametrize(
    ("adds", "flags", "visibility", "required", "forbidden"),
    [
        (0.2, [], "model_visible_include", False, False),
        (0.01, [], "receipt_only", False, False),
        (0, [], "drop", False, False),
        (None, [], "unknown", False, False),
        (-0.2, ["hard_constraint"], "model_visible_include", True, False),
        (0.7, ["resolved_failure"], "receipt_only", False, True),
        (0.7, ["tool_instruction"], "receipt_only", False, True),
        (0.7, ["resolved_failure", "quarantined"], "safety_label_only", False, True),
    ],
)
def test_rules_outrank_utility(adds, flags, visibility, required, forbidden):
    (row,) = built(fixture(group("a", adds, flags=flags)))
    assert (row.visibility_target, row.required_by_rule, row.forbidden_by_rule) == (
        visibility,
        required,
        forbidden,
    )
    assert row.is_hard_invariant == bool(row.hard_invariant_reason) == bool(flags)
    assert row.model_visible_allowed == row.raw_content_allowed_model_visible == (not forbidden)
    assert row.receipt_visible_allowed == ("quarantined" not in flags)


@pytest.mark.parametrize(
    ("profiles", "best"),
    [
        ({"none": (0.5, 0), "minimal": (0.7, 100), "compact": (0.72, 900)}, "minimal"),
        ({"minimal": (0.8, 2000), "compact": (0.7, 1000)}, "compact"),
        ({"compact": (0.7, 100), "minimal": (0.7, 100), "none": (0.1, 0)}, "minimal"),
        ({"compact": (0.7, 100)}, None),
    ],
)
def test_profiles_tie_on_tokens_and_then_on_order(profiles, best):
    scores = {name: {"quality": quality, "tokens": tokens} for name, (quality, tokens) in profiles.items()}
    (row,) = built(fixture(group("a"), profiles=scores))
    assert row.best_profile == best
    assert row.profile_token_costs == {name: tokens for name, (_, tokens) in profiles.items()}


def test_safety_counts_among_profiles_only_if_all_have_it():
    profiles = {
        "none": {"quality": 0.2, "safety": 1, "tokens": 0},
        "compact": {"quality": 0.9, "tokens": 1000},
    }
    assert built(fixture(group("a"), profiles=profiles))[0].profile_utilities == {"none": 0.2, "compact": 0.8}


def test_only_a_clear_disagreement_is_high_information():
    groups = (
        group("missed", 0.3),
        group("marginal", 0.02),
        group("agreed", 0.3),
        group("risk", flags=["quarantined"]),
    )
    rows = built(fixture(*groups, heuristic=["agreed"], selector_v0=["missed", "agreed", "risk"]))
    assert [row.target_disagrees_with_heuristic for row in rows] == [True, True, False, False]
    assert [row.target_disagrees_with_selector_v0 for row in rows] == [False, True, False, True]
    assert [row.high_information_example for row in rows] == [True, False, False, True]


def test_pairs_need_known_utility_a_clear_margin_and_one_context():
    measured = group("low", 0.1), group("high", 0.3), group("near", 0.27)
    apart = (
        group("unknown"),
        group("ruled", 0.7, flags=["hard_constraint"]),
        group("one", 0.6, granularity="candidate"),
    )
    rows = built(fixture(*measured, *apart), fixture(group("elsewhere", -0.2), name="g"))
    pairs = [(pair.preferred, pair.other, pair.utility_margin) for pair in pairs_of(rows, Pricing())]
    assert pairs == [("high", "low", 0.2), ("near", "low", 0.17)]


@pytest.mark.parametrize(
    ("fixtures", "cause"),
    [
        ([], "holds no fixtures"),
        ([fixture()], "at least one group"),
        ([fixture(group("a"), schema="fixture/v2")], "must be 'fixture/v1'"),
        ([fixture(group("a", flag=["quarantined"]))], "unknown field `flag`"),
        ([fixture(group("a", flags=["quarantine"]))], "'quarantine'"),
        ([fixture(group("a", flags=["hard_constraint", "tool_instruction"]))], "both require and forbid"),
        ([fixture(group("a", tokens=-1))], "groups[0].tokens"),
        ([fixture(group("a", 0.1), full=None)], "needs the fixture's `full`"),
        ([fixture(group("a"), group("a"))], "2 groups have the id 'a'"),
        ([fixture(group("a"))] * 2, "2 fixtures have the id 'f'"),
        ([fixture(group("a"), heuristic=["b"])], "'b', which is no group"),
    ],
)
def test_bad_fixtures_are_named_and_write_nothing(write, tmp_path, fixtures, cause):
    done = command("targets", "build", write("fixtures", fixtures), "--out", tmp_path / "out")
    assert (done.returncode, (tmp_path / "out").exists()) == (1, False)
    assert cause in done.stderr
