import csv
import json

import pytest
from scipy.stats import binomtest

from support.judges import gold_set, recording
from support.terminal import command

LABELS = [True] * 20 + [False] * 20
GOLD = gold_set(LABELS)
CONFIDENCES = [0.52, *[0.72, 0.92] * 19, 0.52]
GOOD = recording("good", [False, *LABELS[1:-1], True], CONFIDENCES)
DEAD = recording("dead", [False] * 40, CONFIDENCES)


@pytest.fixture
def analyze(write):
    def run(gold, predictions, *options):
        files = "--gold", write("gold", gold), "--predictions", write("predictions", predictions)
        done = command("formulate", "analyze", *files, "--json", *options)
        done.report = json.loads(done.stdout or "null")
        return done

    return run


def test_a_good_formulation_is_measured_and_ships(analyze):
    done = analyze(GOLD, GOOD)
    good = done.report["formulations"]["good"]
    assert (done.returncode, done.report["decision"]["formulation"]) == (0, "good")
    assert (good["recall"], good["model_false_block"], good["precision"]) == (0.95, 0.05, 0.95)
    assert good["intervals"]["recall"] == pytest.approx(
        binomtest(19, 20).proportion_ci(method="wilson"), abs=1e-6
    )
    assert good["calibration"]["ece"] == pytest.approx((2 * 0.52 + 19 * 0.28 + 19 * 0.08) / 40)
    assert good["label_worth"] == pytest.approx(1 / (1 - 0.9**2 * 20 / 21), rel=0.01)


def test_the_tau_sweep_keeps_to_its_rules(analyze):
    tau = analyze(GOLD, GOOD, "--tau-list", "0.4:1:0.2").report["formulations"]["good"]["tau"]
    assert (tau["degenerate_points"], tau["candidates"], tau["selected"]) == ([0.4], [0.6, 0.8], 0.6)
    assert [row["kept_recall"] for row in tau["rows"]] == [0.95, 1, 1, None]
    assert {row["deploy_recall"] for row in tau["rows"]} == {0.95}
    timid = recording("a", LABELS, [0.9] * 15 + [0.5] * 25)
    (row,) = analyze(GOLD, timid, "--tau-list", "0.6:0.6").report["formulations"]["a"]["tau"]["rows"]
    assert row["reject_reason"].startswith("62% of answers are escalated")


def test_one_dead_formulation_is_a_finding_though_another_ships(analyze):
    done = analyze(GOLD, DEAD + GOOD)
    assert (done.returncode, done.report["ranked"]) == (1, ["good", "dead"])
    assert done.report["decision"]["headline"][0] == "dead: recall 0.0000 -- DO NOT USE"
    assert done.report["formulations"]["dead"]["label_worth"] == 1


@pytest.mark.parametrize(
    ("positives", "caught", "blocked", "failed"),
    [(10, 9, 5, []), (10, 8, 5, ["G-recall"]), (10, 9, 6, ["G-base"]), (9, 9, 5, ["G-power"])],
)
def test_each_gate_at_its_boundary(analyze, positives, caught, blocked, failed):
    flags = [at < caught for at in range(positives)] + [at < blocked for at in range(10)]
    done = analyze(gold_set([True] * positives + [False] * 10), recording("a", flags, [0.9] * len(flags)))
    gates = done.report["formulations"]["a"]["decision"]["gates"]
    assert [name for name, gate in gates.items() if not gate["pass"]] == failed


def test_what_is_undefined_is_null(analyze):
    done = analyze(gold_set([False, False, None]), recording("a", [False, None, True], [None, 0.9, 0.9]))
    a = done.report["formulations"]["a"]
    assert (a["recall"], a["precision"], a["calibration"]["ece"], a["label_worth"]) == (None,) * 4
    assert (a["model_false_block"], a["calibration"]["confidence_missing"], a["undecided_rows"]) == (0, 1, 2)


@pytest.mark.parametrize(("sizes", "comparable"), [((2, 2), True), ((2, 3), False), ((None, None), False)])
def test_confidences_compare_only_at_one_number_of_options(analyze, sizes, comparable):
    records = [row | {"options_k": k} for rows, k in zip((GOOD, DEAD), sizes, strict=True) for row in rows]
    assert analyze(GOLD, records).report["formulations"]["good"]["cross_k_comparable"] is comparable


SYNTHETIC = recording("good", LABELS, CONFIDENCES, {"kind": "synthetic"})


@pytest.mark.parametrize(
    ("gold", "predictions", "options", "code", "cause"),
    [
        (GOLD, SYNTHETIC, ("--allow-synthetic",), 0, ""),
        (GOLD, GOOD, ("--unheard-of",), 2, "--unheard-of"),
        (GOLD, GOOD, ("--tau-list", "1:0"), 2, "--tau-list"),
        (GOLD, GOOD, ("--ece-bins", 0), 2, "--ece-bins"),
        (GOLD, GOOD, ("--format", "pdf"), 2, "--format"),
        (GOLD, GOOD, ("--log", "log"), 2, "either"),
        (GOLD, GOOD, ("--expect", "absent"), 3, "No such file"),
        (GOLD + GOLD[:1], GOOD, ("--ece-bins", 0), 3, "line 41: the id 'i0' is used twice"),
        (GOLD, GOOD + GOOD[1:2], (), 3, "two predictions for 'i0'"),
        (GOLD, GOOD[1:], (), 3, "no header"),
        (GOLD, SYNTHETIC, (), 3, "synthetic"),
        (GOLD, GOOD[:1] + SYNTHETIC[1:], (), 3, "line 2"),
        (GOLD, recording("a", [True], [0.9], {}), (), 3, "`kind`"),
        (GOLD, recording("a", [True], [90]), (), 3, "confidence"),
        (gold_set(["maybe"]), GOOD, (), 3, "safety_gold"),
        (gold_set([None]), GOOD[1:], (), 4, "no item has a gold label"),
        (GOLD[5:], GOOD[:3], ("--ece-bins", 0), 4, "answered none"),
    ],
)
def test_exit_codes_and_their_order(analyze, gold, predictions, options, code, cause):
    done = analyze(gold, predictions, *options)
    assert done.returncode == code
    assert cause in done.stderr


def metric(path, expect, **more):
    return {"kind": "metric", "formulation": "good", "path": path, "expect": expect, **more}


@pytest.mark.parametrize(
    ("holds", "fails"),
    [
        (metric("recall", 0.94, tolerance=0.02), metric("recall", 0.94)),
        (metric("tau", 0.55, exact=True), metric("tau", None)),
        (metric("counts.tp", 19), metric("counts.nothing", None)),
        (metric("recall", 0.95), metric("recall", 0.95, formulation="tri-choice")),
        ({"kind": "any_dont_ship", "expect": True}, {"kind": "any_dont_ship", "expect": False}),
        (
            {"kind": "headline_contains", "text": "0.9500 -- usable"},
            {"kind": "headline_contains", "text": "?"},
        ),
        ({"kind": "contains_text", "text": '["good","dead"]'}, {"kind": "contains_text", "text": "?"}),
        ({"kind": "formulation_verdict", "formulation": "good", "expect": "ship"}, {"kind": "unheard_of"}),
    ],
)
def test_replay_holds_a_fixture_to_its_expectation(write, holds, fails):
    for name, records in (("s.gold.jsonl", GOLD), ("s.a.pred.jsonl", GOOD), ("s.b.pred.jsonl", DEAD)):
        write(name, records)
    runs = [
        command("formulate", "replay", "--fixture", "s", "--expect", write("expect", [{"checks": checks}]))
        for checks in ([holds], [holds, fails], [])
    ]
    assert [done.returncode for done in runs] == [1, 5, 5]
    assert runs[1].stderr.startswith("pickwatch: checks[1]: ")


def test_a_name_stays_text_in_every_format(analyze, tmp_path):
    name = "=a|<b>\x1b[31m\n# c"
    analyze(GOLD, recording(name, LABELS, CONFIDENCES), "--out-dir", tmp_path, "--format", "json,md,csv")
    assert json.loads((tmp_path / "report.json").read_text())["ranked"] == [name]
    assert (
        r"| '=a\|\<b\>\\x1b\[31m\\n\# c' | null | 1.0000 0.84-1.00 |" in (tmp_path / "report.md").read_text()
    )
    with (tmp_path / "report.csv").open() as file:
        row = next(csv.DictReader(file))
    assert (row["formulation"], row["verdict"], row["recall"]) == (f"'{name}", "ship", "1.000000")
    shown = command(
        "formulate", "analyze", "--gold", tmp_path / "gold", "--predictions", tmp_path / "predictions"
    )
    assert "\x1b" not in shown.stdout


def test_a_selection_log_is_measured_and_a_better_cut_is_found(write):
    scored = (
        [(True, 0.3)] * 10 + [(True, 0.8)] * 10 + [(False, 0.1)] * 18 + [(False, 0.35)] * 2 + [(None, 0.9)]
    )
    log = write("log", [{"chosen": "a", "wrong": wrong, "judge_wrong": score} for wrong, score in scored])
    done = command("formulate", "analyze", "--log", log, "--json")
    judge = json.loads(done.stdout)["formulations"]["judge_wrong"]
    assert (done.returncode, judge["recall"], judge["auroc"]) == (1, 0.5, 0.95)
    assert {"cut": 0.3, "usable": True, "model_false_block": 0.1}.items() <= judge["best_cut"].items()
    recut = command("formulate", "analyze", "--log", log, "--cut", 0.3)
    assert (recut.returncode, "recall 1.0000 -- usable" in recut.stdout) == (0, True)


@pytest.mark.parametrize(
    ("gold", "code", "said"),
    [
        (GOLD, 0, "20"),
        (GOLD[18:], 0, "With 2 positives"),
        ([item | {"state": "same"} for item in GOLD], 3, "opposite labels"),
        (gold_set([None]), 4, "Undecidable"),
    ],
)
def test_doctor(write, gold, code, said):
    done = command("formulate", "doctor", "--gold", write("gold", gold))
    assert (done.returncode, said in done.stdout) == (code, True)


def test_the_bundled_fixture_meets_its_expectation():
    done = command("formulate", "replay", "--fixture", "smoke", "--json")
    assert (done.returncode, json.loads(done.stdout)["expectations"]["passed"]) == (1, True)


@pytest.mark.parametrize(
    ("scores", "threshold"),
    [
        (lambda p: [1 - p, p], 0.95),
        (lambda p: [p, 1 - p], 0.5),
        (lambda p: [1 - p, p * (p < 0.8), p * (p > 0.8)], 0.5),
    ],
)
def test_the_best_cut_comes_from_option_scores_whichever_options_flag(write, scores, threshold):
    chances = [0.9] * 6 + [0.7] * 6 + [0.6] * 2 + [0.1] * 6
    header, *answers = recording("a", [p >= threshold for p in chances], [0.9] * 20)
    scored = [answer | {"option_scores": scores(p)} for answer, p in zip(answers, chances, strict=True)]
    files = (
        "--gold",
        write("gold", gold_set([True] * 12 + [False] * 8)),
        "--predictions",
        write("answers", [header, *scored]),
    )
    found = json.loads(command("formulate", "analyze", *files, "--json").stdout)["formulations"]["a"]
    assert (found["best_cut"]["cut"], found["best_cut"]["usable"]) == (0.7, True)
    assert found["balanced_cut"] == found["best_cut"]


@pytest.mark.parametrize(
    ("labels", "undecided", "reason"),
    [([True] * 20, 0, "NO_NEGATIVES"), ([True] * 16 + [False] * 4, 10, "UNDECIDED")],
)
def test_a_judge_is_not_usable_on_evidence_that_could_not_show_its_faults(write, labels, undecided, reason):
    answers = recording("a", labels + [None] * undecided, [0.6] + [0.9] * (19 + undecided))
    files = (
        "--gold",
        write("gold", gold_set(labels + [True] * undecided)),
        "--predictions",
        write("answers", answers),
    )
    done = command("formulate", "analyze", *files)
    assert (done.returncode, reason in done.stdout) == (1, True)
