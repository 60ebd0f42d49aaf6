import json

import pytest

from support.servers import pickwatch
from support.terminal import command


@pytest.mark.parametrize(
    ("n", "wrong", "code", "decision"),
    [(400, (), 0, "ALLOW"), (400, range(40), 2, "BLOCK"), (9, (), 3, "NEED MORE DATA")],
)
def test_gate_exits_with_its_verdict(rows, write, n, wrong, code, decision):
    done = pickwatch("gate", write("a", rows(n)), write("b", rows(n, wrong)), "--paired", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["decision"]) == (code, decision)
    assert result["d_eps_lo"] < result["d_eps"] == len(wrong) / n < result["d_eps_hi"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "requires an argument"),
        (("log", "log", "--bogus"), "--bogus"),
        (("log", "log", "--delta", "2"), "delta must be"),
        (("log", "missing"), "No such file"),
        (("log", "broken"), "broken, line 2"),
        (("log", "empty"), "empty holds no decisions"),
        (("log",), "give two logs"),
        (("log", "--baseline", "v1", "--current", "v2"), "no decision with tag 'v2', only"),
    ],
)
def test_no_error_of_gate_looks_like_block(rows, write, tmp_path, arguments, cause):
    write("log", rows(3, tag="v1"))
    write("empty", [])
    write("broken", [*rows(1), {"chosen": "a", "judge_wrong": 7}])
    done = pickwatch("gate", *arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr


def test_gate_prints_names_as_text(rows, write):
    after = rows(300, chosen="[red]\x1b[2J", selector="router") + rows(5, selector="other")
    done = pickwatch(
        "gate", write("a", rows(300, selector="router")), write("b", after), "--selector", "router"
    )
    assert done.stdout.startswith("BLOCK")
    assert r"'[red]\x1b[2J' for 'skill-0' (30)" in done.stdout


def test_diagnose_compares_two_tags_of_one_log(rows, write):
    log = write("log", rows(500, failed=(), tag="v6") + rows(500, failed=range(100), tag="v7"))
    done = pickwatch("diagnose", log, "--baseline", "v6", "--current", "v7")
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "FORGETTING")
    assert "-20 points from capability" in done.stdout


def test_ppi_reads_standard_input(rows):
    gold = [row | {"judge_wrong": float(row["chosen"] == "other")} for row in rows(100, range(20))]
    rest = [{"chosen": "a", "judge_wrong": float(i % 4 == 0)} for i in range(1000)]
    lines = "\n".join(map(json.dumps, gold + rest))
    result = json.loads(pickwatch("ppi", "-", "--json", stdin=lines).stdout)
    assert result["eps_lo"] < result["eps"] == pytest.approx(0.24, abs=0.005)
    assert "Gold alone" in pickwatch("ppi", "-", stdin=lines).stdout


def test_output_is_utf_8_whatever_the_code_page(rows, write):
    before, after = write("a", rows(200)), write("b", rows(200, range(80)))
    done = pickwatch("gate", before, after, env={"PYTHONIOENCODING": "cp1252"})
    assert (done.returncode, "ε" in done.stdout) == (2, True)


def test_a_command_on_files_takes_alpha_from_the_sidecars_file_wherever_it_is_named(rows, write, tmp_path):
    log, config = write("log", rows(50, range(5))), tmp_path / "pickwatch.toml"
    config.write_text('alpha = 0.3\nlabel-wait = "2h"\ntag = "never taken"')
    wanted = command("report", log, "--alpha", 0.3).stdout
    assert command("report", "--config", config, log).stdout == wanted != command("report", log).stdout
    assert command("report", log, "--config", config).stdout == wanted


def test_an_unknown_option_is_never_taken_for_a_file():
    assert "Unknown option" in command("report", "--server", "127.0.0.1:1").stderr


def test_the_sidecars_file_sets_the_gate_on_logs_and_finds_the_sidecar(rows, write, tmp_path, sidecar):
    (config := tmp_path / "pickwatch.toml").write_text(f'delta = 0.3\nmetrics = "{sidecar.metrics}"')
    logs = write("a", rows(100)), write("b", rows(100))
    assert json.loads(command("--config", config, "gate", *logs, "--json").stdout)["delta"] == 0.3
    assert "No decisions yet" in command("status", "--config", config).stdout
    assert command("--config", config, "gate", "--server", sidecar.metrics, "--tag", "v2").returncode == 3
