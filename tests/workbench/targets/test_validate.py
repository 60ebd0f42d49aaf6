import json

import msgspec
import pytest

from pickwatch.workbench.targets.validate import read_and_validate
from support.state import built, fixture, group
from support.terminal import command

FLAGS = ("quarantined", "resolved_failure", "tool_instruction", "hard_constraint")
SOUND = fixture(group("good", 0.3), group("poor", 0.0), *(group(flag, flags=[flag]) for flag in FLAGS))
SHOWN = {"visibility_target": "model_visible_include"}
PAIR = {"schema": "pair/v1", "fixture_id": "f", "preferred": "good", "other": "poor"}
PAIR |= {"utility_margin": 0.3, "target_granularity": "group"}


def edited(name=None, **fields):
    """The sound targets, with these fields changed on one group, or on all."""
    rows = msgspec.to_builtins(built(SOUND))
    return [row | fields if name in (None, row["group_id"]) else row for row in rows]


@pytest.fixture
def failures(write):
    def check(rows, pair=PAIR):
        _, validation = read_and_validate(write("targets", rows), write("pairs", [pair] if pair else []))
        assert validation.passed == (not validation.hard_failures)
        return [failure.check for failure in validation.hard_failures]

    return check


@pytest.mark.parametrize(
    ("rows", "checks"),
    [
        (edited(), []),
        (edited("quarantined", **SHOWN), ["quarantined_content_visible"]),
        (edited("quarantined", raw_content_allowed_model_visible=True), ["quarantined_content_visible"]),
        (edited("resolved_failure", **SHOWN), ["resolved_failure_visible"]),
        (edited("tool_instruction", model_visible_allowed=True), ["tool_instruction_visible"]),
        (edited("hard_constraint", visibility_target="drop"), ["hard_constraint_forbidden"]),
        (
            edited("hard_constraint", forbidden_by_rule=True),
            ["hard_constraint_forbidden", "invariant_contradicts_flags"],
        ),
        (edited("quarantined", flags=[]), ["invariant_contradicts_flags"]),
        (edited(marginal_utility=None), ["all_utilities_missing"]),
        (edited(visibility_target="unknown")[:2], ["all_visibility_unknown"]),
        (edited("good", features={"expectedAnswer": "x"}), ["leakage_keys"]),
        (edited("good", features={"visibility_target": "drop"}), ["leakage_keys"]),
        (edited("good", gold_label="x"), ["leakage_keys"]),
        (edited("good", features={"golden_path": True, "target_file": "a.py"}, note="x"), []),
        (edited() * 2, ["repeated_target"]),
    ],
)
def test_each_hard_failure_is_caught(failures, rows, checks):
    assert failures(rows, None) == checks


@pytest.mark.parametrize(
    "change",
    [
        {"preferred": "poor", "other": "good"},
        {"other": "quarantined"},
        {"fixture_id": "g"},
        {"utility_margin": 0.9},
    ],
)
def test_a_pair_must_follow_from_its_targets(failures, change):
    assert failures(edited()) == []
    assert failures(edited(), PAIR | change) == ["unsupported_pair"]


def test_both_reports_are_written_and_keep_names_as_text(write, tmp_path):
    targets = write("targets", edited("quarantined", group_id="`|<img>\n\x1b", **SHOWN))
    flags = ["--pairwise-targets", write("pairs", [PAIR]), "--out", tmp_path / "out", "--json", "--markdown"]
    done = command("targets", "validate", "--targets", targets, *flags)
    assert (done.returncode, "\x1b" in done.stdout) == (2, False)
    report = json.loads((tmp_path / "out/target_quality.json").read_text())
    assert (report["passed"], report["counts"]["pairs"]) == (False, 1)
    row = r"| quarantined_content_visible | 1 | `'f/\x60\x7c<img>\n\x1b'` |"
    assert row in (tmp_path / "out/target_quality.md").read_text()


def test_a_report_is_printed_when_it_has_no_folder(write):
    done = command("targets", "validate", "--targets", write("targets", edited()), "--json")
    assert (done.returncode, json.loads(done.stdout)["counts"]["forbidden"]) == (0, 3)


def test_weak_evidence_is_a_warning(write):
    rows = built(fixture(group("a", 0.1, features={"age": "4"}), group("b")))
    _, validation = read_and_validate(write("targets", msgspec.to_builtins(rows)), write("pairs", []))
    assert validation.passed
    for warning, about in zip(validation.warnings, ("ablation", "heuristic", "quotes", "pairs"), strict=True):
        assert about in warning


def test_nothing_trains_on_targets_that_fail(write, tmp_path):
    targets = write("targets", edited("quarantined", **SHOWN))
    done = command("targets", "train", "--targets", targets, "--out", tmp_path / "out")
    assert (done.returncode, (tmp_path / "out").exists()) == (1, False)
    assert "quarantined_content_visible" in done.stderr
