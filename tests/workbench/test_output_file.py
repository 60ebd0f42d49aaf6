"""The rule on overwriting, and each command's use of it."""

import stat

import pytest

from pickwatch import DecisionLog
from pickwatch.workbench.output_file import OutputFile, OverwriteError
from support.judges import gold_set, recording, routed
from support.state import fixture, group
from support.terminal import command


def written(path, content=b"first", job="job", **options):
    OutputFile(path, job, **{"force": False} | options).write([content])
    return path


@pytest.mark.parametrize("name", ["out", "out.gz"])
def test_a_job_replaces_its_own_output_and_no_other_job_does(tmp_path, name):
    out = written(written(tmp_path / name), b"second")
    with pytest.raises(OverwriteError, match="another job, 'job'"):
        written(out, job="other")
    written(written(out, job="other", force=True), job="other")


def test_an_output_that_was_edited_or_cannot_be_made_again_is_kept(tmp_path):
    written(tmp_path / "edited").write_bytes(b"FIRST")
    with pytest.raises(OverwriteError, match="has changed"):
        written(tmp_path / "edited")
    with pytest.raises(OverwriteError, match="could not be made again"):
        written(written(tmp_path / "drawn", job=None), job=None)


def test_not_even_force_replaces_an_input_under_another_name(tmp_path):
    (tmp_path / "link").hardlink_to(log := written(tmp_path / "log"))
    with pytest.raises(OverwriteError, match="overwrite the log"):
        written(tmp_path / "link", force=True, inputs={"log": log})


def test_what_another_writer_adds_during_a_run_is_kept(tmp_path):
    file = OutputFile(tmp_path / "log", "job", force=True)
    DecisionLog(file.path).record("search")
    with pytest.raises(OverwriteError, match="during this run"):
        file.write([b"ours"])
    assert [each.chosen for each in DecisionLog(file.path)] == ["search"]


def test_an_empty_file_is_free_and_stays_private(tmp_path):
    (out := tmp_path / "out").touch(0o600)
    assert (written(out).read_bytes(), stat.S_IMODE(out.stat().st_mode)) == (b"first", 0o600)


def test_a_log_whose_last_line_is_unended_loses_neither_line(tmp_path):
    (tmp_path / "log").write_text('{"chosen": "a"}')
    DecisionLog(tmp_path / "log").record("b")
    assert [each.chosen for each in DecisionLog(tmp_path / "log")] == ["a", "b"]


@pytest.mark.parametrize(
    ("arguments", "out"),
    [
        ("simulate --n 5 --out out", "out"),
        ("tune log --out out", "out"),
        ("calibrate log --out out", "out"),
        ("report log --html out", "out"),
        ("replay --queries queries --agent json:dumps --tag v1 --out out", "out"),
        ("run-probes log --queries queries --agent json:dumps --out out", "out"),
        ("run-probes log --queries queries --agent json:dumps --out copy --results out", "out"),
        ("targets build fixtures --out .", "pairwise_targets.jsonl"),
        ("formulate analyze --gold gold --predictions answers --out-dir .", "report.json"),
    ],
)
def test_every_command_keeps_to_the_rule(write, tmp_path, monkeypatch, arguments, out):
    monkeypatch.chdir(tmp_path)
    write("log", routed(120, skill=2))
    write("queries", [{"query_id": "q", "input": 1, "target": "t0"}])
    write("fixtures", [fixture(group("a", 0.3), group("b", 0.1))])
    write("gold", gold_set([True, False]))
    write("answers", recording("a", [True, False], [0.9, 0.8]))
    precious = write(out, [{"chosen": "paid for"}])
    refused = command(*arguments.split())
    assert (refused.returncode != 0, "--force" in refused.stderr) == (True, True)
    assert "paid for" in precious.read_text()
    forced = command(*arguments.split(), "--force")
    assert "paid for" not in precious.read_text()
    again = command(*arguments.split())
    assert (again.returncode, again.stdout) == (forced.returncode, forced.stdout)
