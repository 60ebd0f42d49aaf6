import json

import pytest

from support.archives import audited, rule
from support.terminal import command, run_example


@pytest.mark.parametrize(
    ("bias", "code", "verdict"), [(0.05, 0, "safe"), (None, 1, "caution"), (0.2, 3, "unsafe")]
)
def test_safety_exits_with_its_verdict(write, bias, code, verdict):
    audit = [] if bias is None else ["--audit", write("audit", [audited("a", bias)])]
    done = command("safety", "--archive", write("rules", [rule("a")]), *audit, "--json")
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (code, verdict)


def test_safety_takes_the_seeders_settings(write):
    rules = write("rules", [rule("a", reward=1), rule("b", "flagged", config={"k": 1})])
    settings = ["--min-exam", "flagged", "--match", '{"k": 1}', "--bias-threshold", "0.3"]
    done = command(
        "safety", "--archive", rules, "--audit", write("x", [audited("b", 0.2)]), *settings, "--json"
    )
    assert (done.returncode, json.loads(done.stdout)["best"]) == (1, {"tool": "b"})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "--archive"),
        ("--archive missing", "No such file"),
        ("--archive .", "no runs/"),
        ("--archive rules --audit missing", "No such file"),
        ("--archive rules --bogus", "--bogus"),
        ("--archive rules --min-exam demoted", "--min-exam"),
        ("--archive rules --bias-threshold nan", "bias_threshold"),
        ("--archive rules --match [1]", "JSON object"),
        ("--archive rules --audit-log log", "--baseline"),
        ("--archive rules --audit-log log --baseline v9", "'v9'"),
    ],
)
def test_no_error_of_safety_looks_like_caution(write, rows, tmp_path, monkeypatch, arguments, cause):
    write("rules", [rule("a")])
    write("log", rows(3, tag="v1"))
    monkeypatch.chdir(tmp_path)
    done = command("safety", *arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_safety_prints_names_as_text(write):
    done = command("safety", "--archive", write("rules", [rule("a", None, slot="[red]\x1b[2J")]))
    assert r"'[red]\x1b[2J'" in done.stdout


@pytest.mark.parametrize(
    ("was", "n", "wrong", "code", "exam"),
    [
        (None, 400, 0, 0, "passed"),
        ("passed", 400, 40, 2, "flagged"),
        ("demoted", 400, 0, 2, "demoted"),
        ("passed", 9, 0, 3, "passed"),
    ],
)
def test_exam_exits_with_its_stamp(write, rows, was, n, wrong, code, exam):
    log = write("log", rows(n, tag="base") + rows(n, range(wrong), tag="a"))
    flags = ["--archive", write("rules", [rule("a", was)]), "--rule", "a", "--baseline", "base"]
    done = command("exam", log, *flags, "--paired", "--json")
    assert (done.returncode, json.loads(done.stdout)["exam"]) == (code, exam)


def test_the_example_goes_from_unsafe_to_safe(tmp_path):
    done = run_example("safety", tmp_path)
    assert done.returncode == 0, done.stderr
    assert [line for line in done.stdout.splitlines() if line.endswith("safe")] == ["unsafe", "safe"]


@pytest.mark.parametrize("logs", ["plain plain", "tagged copy", "tagged tagged --current v1", "traced grown"])
def test_exam_refuses_decisions_that_are_on_both_sides(write, rows, tmp_path, monkeypatch, logs):
    monkeypatch.chdir(tmp_path)
    traced = [row | {"trace_id": f"{at + 1:032x}"} for at, row in enumerate(rows(450))]
    tagged = rows(400, tag="v1")
    for name, lines in {
        "plain": rows(400),
        "tagged": tagged,
        "copy": tagged,
        "traced": traced[:400],
        "grown": traced,
    }.items():
        write(name, lines)
    done = command(
        "exam", *logs.split(), "--archive", write("rules", [rule("a", None)]), "--rule", "a", "--paired"
    )
    assert (done.returncode, "on both sides" in done.stderr) == (1, True)
