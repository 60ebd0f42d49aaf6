"""The evaluation harness, the demo, and the errors of the command line."""

import json
from pathlib import Path

import pyarrow
import pytest
from pyarrow import parquet

from pickwatch.events.errors import BadInputError, PickwatchError
from plan_agent import questions
from plan_agent.models import Endpoint, Prompt
from plan_agent.questions import DATA, Question
from plan_agent.settings import Settings
from support.agent import endpoint, plan_agent

pytestmark = pytest.mark.peers


@pytest.mark.parametrize(
    ("accepted", "reply", "right"),
    [
        ("1,200", "3 times 400 is 1200.", True),
        ("3", "3 times 4 is 12", False),
        ("12", "112", False),
        ("The Nile", "It is the NILE.", True),
        ("Au", "Australia", False),
        ("Paris", None, False),
    ],
)
def test_grading(accepted, reply, right):
    assert Question("q", "?", [accepted]).is_answered_by(reply) is right


@pytest.mark.parametrize(
    ("name", "answer", "accepted"),
    [
        ("gsm8k", "2 + 5 = 7\n#### 7", ["7"]),
        ("triviaqa", {"value": "Nile", "aliases": ["River Nile"]}, ["Nile", "River Nile"]),
    ],
)
def test_the_hubs_sets_are_read_from_their_columns(monkeypatch, name, answer, accepted):
    parquet.write_table(
        pyarrow.Table.from_pylist([{"question": "Which?", "answer": answer}] * 2), "set.parquet"
    )
    monkeypatch.setattr(questions, "hf_hub_download", lambda *_, **__: "set.parquet")
    assert questions.load(name, 10) == [Question("0", "Which?", accepted)]


def test_each_set_is_scored_alone_so_a_signal_that_fails_on_one_shows():
    # Its samples scatter on the facts that it gets wrong, but it repeats its wrong sums.
    wrong = {"facts": ["one", "two", "three", "four", "five"], "arithmetic": ["-1"]}
    script = {
        question.text: question.accepted[:1] if at % 2 else wrong[name]
        for name in questions.BUNDLED
        for at, question in enumerate(questions.load(name, 60))
    }
    Path("script.json").write_text(json.dumps(script))
    result = plan_agent("evaluate", "--out", "rows.jsonl", "--limit", 60, script="script.json")

    rows = list(map(json.loads, Path("rows.jsonl").read_text().splitlines()))
    assert (len(rows), sum(row["wrong"] for row in rows)) == (120, 60)
    _, facts, arithmetic, _ = result.stdout.split("(SIMULATED: not a result)")
    assert "no better and no worse than the best raw signal" in facts
    assert "no better than chance" in arithmetic


def test_the_demo_contrasts_two_questions():
    shown = plan_agent("demo", script=DATA / "script.json").stdout
    assert "SIMULATED: What is the capital of France? → answers 'Paris'" in shown
    assert "SIMULATED: What number am I thinking of? → conflict" in shown


def test_a_server_that_gives_too_few_samples_is_not_mistaken_for_agreement():
    with endpoint({"Who?": ["Me"]}, most_samples=2) as model, pytest.raises(PickwatchError, match="2 of 5"):
        Endpoint(Settings(base_url=model.url)).sample(Prompt("Answer.", "Who?"), 5)


def test_bad_input_names_its_cause():
    assert "`$.samples`" in plan_agent("ask", "Who?", samples=1).stderr
    with pytest.raises(BadInputError, match="neither a file nor one of facts"):
        questions.load("fcats", 10)
