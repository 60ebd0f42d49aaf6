"""Each command, from a simulated log to what it prints."""

import io
import json
import re
import shlex
import subprocess
import sys

import pytest

from pickwatch.workbench.output import with_progress
from pickwatch.workbench.simulation.stories import stories
from support.servers import pickwatch
from support.terminal import command


@pytest.mark.parametrize(
    ("mode", "n", "first_line"),
    [
        ("mis-selection", 800, "MIS-SELECTION"),
        ("forgetting", 800, "FORGETTING + MIS-SELECTION"),
        ("bon", 100, "MORE SAMPLES HURT"),
    ],
)
def test_each_simulation_shows_its_cause(tmp_path, mode, n, first_line):
    wrote = command("simulate", "--mode", mode, "--n", n, "--out", tmp_path / "a log.gz", "--json")
    done = command(*shlex.split(json.loads(wrote.stdout)["next"])[1:])
    assert done.stdout.startswith(first_line)


def test_tune_repairs_the_overconfident_simulation(tmp_path):
    command("simulate", "--mode", "overconfident", "--out", tmp_path / "log")
    assert "The target of 2.0% is met." in command("tune", tmp_path / "log").stdout


@pytest.mark.parametrize(
    ("arguments", "key", "headline"),
    [
        ("plan --eps 0.05 --change 0.02", "n", "2213 labels in each window"),
        ("plan --eps 0.05 --change 0.02 --paired --flip-rate 0.04", "n", "783 paired queries"),
        ("budget candidates --p .1 --dprime 2 --eps .01", "n_star", "N* is 29"),
        ("budget library log --target 0.5", "max_pool_size", "Up to 80 candidates"),
        ("probes log --budget 5 --p-base .9", "available", "Probe 5 of 100 unprobed"),
    ],
)
def test_the_table_and_the_json_agree(rows, write, monkeypatch, arguments, key, headline):
    monkeypatch.chdir(write("log", rows(100, [0], tag="a") + rows(100, [0, 1], pool_size=40)).parent)
    assert command(*arguments.split()).stdout.startswith(headline)
    assert str(json.loads(command(*arguments.split(), "--json").stdout)[key]) in headline.split()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("plan --eps 5", "between 0 and 1"),
        ("plan --eps .05 --change 0", "a change of 0"),
        ("plan --eps .05 --flip-rate .04", "needs --paired"),
        ("plan --eps .05 --paired --flip-rate .01", "flip rate"),
        ("budget candidates --p 0 --dprime 2 --eps .01", "p must be"),
        ("budget library log --target .8", "two or more pool sizes"),
        ("tune log", "needs 20 decisions with `scores`"),
        ("tune log --defer-cost 1", "both --defer-cost and --error-cost"),
        ("tune log --out log", "overwrite the log"),
        ("replay --queries log --out log --agent a:b --tag v1", "overwrite the queries"),
        ("probes log --baseline v9", "no tag 'v9'"),
        ("run-probes log --queries log", "--out, --server or both"),
    ],
)
def test_a_bad_request_names_its_cause(rows, write, monkeypatch, arguments, cause):
    monkeypatch.chdir(write("log", rows(30, [0])).parent)
    done = command(*arguments.split())
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr


@pytest.mark.parametrize("name", ["report", "budget"])
def test_help_has_an_example(name):
    assert f"Example: pickwatch {name}" in pickwatch(name, "--help").stdout


def test_progress_shows_on_a_terminal_only(monkeypatch):
    for is_terminal in (True, False):
        monkeypatch.setattr(sys, "stderr", screen := io.StringIO())
        monkeypatch.setenv("TERM", "xterm")
        screen.isatty = is_terminal.__bool__
        assert list(with_progress("abc", "Reading", 3)) == list("abc")
        assert ("3 of 3" in screen.getvalue()) == is_terminal


def test_an_agent_imports_no_library_with_the_hooks():
    code = "import sys; from pickwatch import pinnable, Selector; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"numpy", "msgspec", "opentelemetry", "rich", "asyncio"}.isdisjoint(loaded)


def test_the_demo_tells_both_stories():
    assert re.findall(r"skills (intact|decay) +(.+)", stories(seed=0)) == [
        ("intact", "MIS-SELECTION"),
        ("decay", "FORGETTING + MIS-SELECTION"),
    ]
