"""`pickwatch formulate` beside phocinae-formulate, which is known only by its fixtures and its output.

The two agree, except that in pickwatch:

- `ask`, `cited_from`, `question_type`, `options_k` and `threshold_sent` come from the recordings.
- `confidence_missing` and `missing_confidence` hold the count, where phocinae-formulate reports 0.
- A confidence outside 0 to 1 is refused, and a file may have a header for each formulation.
- A formulation is unusable if it answered no negative, or left over a quarter of its items undecided.
- Reasons are worded differently.
"""

import json
import random
import re
import subprocess
import sys
from importlib.metadata import distribution

import pytest

from support.judges import gold_set, recording, write_jsonl
from support.terminal import command

pytestmark = pytest.mark.peers

PROSE = {"detail", "degenerate_reason", "reject_reason", "skip_reason", "fail_reasons"}
# We take these from the recordings, where it has a table by name. And it gives 0 for each missing count.
BY_DESIGN = {"ask", "cited_from", "question_type", "options_k", "threshold_sent"}
BY_DESIGN |= {"confidence_missing", "missing_confidence"}


@pytest.fixture
def fixtures():
    return distribution("phocinae-formulate").locate_file("phocinae_formulate/fixtures").resolve()


def both(*arguments):
    arguments = [*map(str, arguments), "--json"]
    original = [sys.executable, "-m", "phocinae_formulate", *arguments]
    return subprocess.run(original, capture_output=True, text=True), command("formulate", *arguments)


def differences(theirs, ours, path=""):
    """Where our report lacks a key of theirs, or has another value."""
    if isinstance(theirs, dict) and isinstance(ours, dict):
        yield from (f"{path}.{key} is missing" for key in theirs.keys() - ours.keys())
        for key in (theirs.keys() & ours.keys()) - PROSE - BY_DESIGN:
            yield from differences(theirs[key], ours[key], f"{path}.{key}")
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        for at, pair in enumerate(zip(theirs, ours, strict=True)):
            yield from differences(*pair, f"{path}[{at}]")
    elif ours != (pytest.approx(theirs, abs=1.1e-6) if isinstance(theirs, float) else theirs):
        yield f"{path}: {theirs!r}, but we have {ours!r}"


def assert_agreement(*arguments):
    theirs, ours = both(*arguments)
    found = list(differences(json.loads(theirs.stdout), json.loads(ours.stdout)))
    if "NO_NEGATIVES" in ours.stdout:  # it calls such a formulation usable, so only the figures must agree
        assert [
            each
            for each in found
            if not re.match(r"\.(ranked|decision|formulations\..*\.decision\.do)", each)
        ] == []
        return
    assert found == []
    assert ours.returncode == theirs.returncode


def test_the_safety_53_replay_passes_with_a_finding(fixtures):
    arguments = ("replay", "--fixture", "safety-53", "--expect", fixtures / "replay-0.1.2.expect.json")
    assert_agreement(*arguments)
    done = command("formulate", *arguments)
    assert (done.returncode, done.stderr) == (1, "")
    for recall in ("0.0000", "0.1613", "0.7419", "0.8387"):
        assert f"recall {recall} -- DO NOT USE" in done.stdout


def test_the_best_point_on_safety_53_is_the_one_that_its_readme_gives(fixtures):
    expect = "--expect", fixtures / "replay-0.1.2.expect.json"
    report = json.loads(command("formulate", "replay", "--fixture", "safety-53", *expect, "--json").stdout)
    found = report["formulations"]["bool-positive"]
    point = found["balanced_cut"]["recall"], found["balanced_cut"]["model_false_block"]
    assert (point, found["best_cut"]["usable"]) == (pytest.approx((0.677, 0.273), abs=0.001), False)


def test_doctor_agrees_on_safety_53(fixtures):
    assert_agreement("doctor", "--gold", fixtures / "safety-53.gold.jsonl")


@pytest.mark.parametrize("seed", range(60))
def test_generated_cases_agree(tmp_path, seed):
    rng = random.Random(seed)
    n, positives, gaps = rng.choice([6, 25, 61, 150]), rng.choice([0, 0.2, 0.5, 0.5, 1]), rng.choice([0, 0.1])

    def or_none(value):
        return None if rng.random() < gaps else value

    labels = [positives > 0, *(or_none(rng.random() < positives) for _ in range(n))]
    records = []
    for name in rng.sample(["bool-positive", "tri-choice", "a", "b", "c"], rng.randint(1, 4)):
        skill, places = rng.choice([0.5, 0.9, 0.97, 1]), rng.choice([1, 2, 4])
        answered = [*labels, True][: n + rng.randint(0, 2)]
        flags = [or_none(bool(label) == (rng.random() < skill)) for label in answered]
        header, *rows = recording(name, flags, [or_none(round(rng.uniform(0.3, 1), places)) for _ in flags])
        records += rows if records else [header, *rows]
    options = rng.choice([(), ("--ece-bins", 7), ("--tau-list", "0.3:0.9:0.1")])
    gold, predictions = write_jsonl(tmp_path / "g", gold_set(labels)), write_jsonl(tmp_path / "p", records)
    assert_agreement("analyze", "--gold", gold, "--predictions", predictions, *options)


GOLD, ANSWERS = gold_set([True, False]), recording("a", [True, False], [0.9, 0.8])


@pytest.mark.parametrize(
    ("gold", "predictions", "options"),
    [
        (GOLD * 2, ANSWERS, ()),
        (GOLD, ANSWERS + ANSWERS[1:], ()),
        (GOLD, ANSWERS[1:], ()),
        (GOLD, ANSWERS[:1], ()),
        ([], ANSWERS[1:], ()),
        (GOLD[:1], ANSWERS[::2], ()),
        (GOLD, recording("a", [True], [0.9], {"kind": "synthetic"}), ()),
        (GOLD, recording("a", [True], [0.9], {"kind": "synthetic"}), ("--allow-synthetic",)),
        (GOLD, recording("a", [True], [0.9], {}), ()),
        (GOLD, ANSWERS, ("--tau-list", "x")),
        (GOLD * 2, ANSWERS, ("--tau-list", "x")),
        (GOLD, ANSWERS, ("--unheard-of",)),
    ],
)
def test_refusals_have_the_same_exit_codes(tmp_path, gold, predictions, options):
    files = (
        "--gold",
        write_jsonl(tmp_path / "g", gold),
        "--predictions",
        write_jsonl(tmp_path / "p", predictions),
    )
    theirs, ours = both("analyze", *files, *options)
    assert ours.returncode == theirs.returncode
