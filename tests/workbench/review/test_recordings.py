"""`review` on a folder from `shadow`, and on a sidecar with its recording."""

import json
import re
import shutil

import pytest

from pickwatch.commands.shadow import Candidate, Spending, shadow
from pickwatch.events.errors import BadInputError
from pickwatch.workbench.review import from_sidecar
from support.review import Reviewer, record, reviewing
from support.servers import eventually
from support.traffic import Agent, chat, otlp


def worse(need, _):
    return need.replace("refund", "weather")


@pytest.fixture
def recorded(start_sidecar, tmp_path):
    return lambda **rules: start_sidecar(serving={"record": tmp_path / "calls"}, baseline="v1", **rules)


def test_a_shadow_folder_finds_its_conversations_and_holds_none(recorded, tmp_path):
    record(recorded(), "v1", 120)
    calls, folder = tmp_path / "calls", tmp_path / "v2"
    candidate = Candidate(function="support.review:mistakes_refunds")
    with pytest.raises(SystemExit):
        shadow(
            [str(calls)], tag="v2", out=folder, candidate=candidate, spending=Spending(all=True, workers=1)
        )
    with reviewing(folder) as address:
        ann = Reviewer(address)
        assert "Pay back" in next(
            each["description"] for each in ann.question["tools"] if each["name"] == "refund"
        )
        result = ann.finish()
    assert (result["verdict"], result["skills"][0]["name"]) == ("BLOCK", "refund")
    assert not any(b"I sent back" in each.read_bytes() for each in folder.iterdir())

    moved = calls.rename(tmp_path / "moved")
    with pytest.raises(BadInputError, match="calls is not there"), reviewing(folder):
        pass
    for file in moved.iterdir():  # as when the recorder has made room
        file.write_text(re.sub('(?<="traceId":")\\w{8}', "f" * 8, file.read_text()))
    with reviewing(folder, recording=moved) as address:
        assert "does not have this conversation" in Reviewer(address).question["problem"]


def test_a_paired_sidecar_gets_each_answer_and_each_undo(recorded, tmp_path):
    sidecar = recorded(paired=("*",))
    record(sidecar, "v1", 90, paired=True)
    record(sidecar, "v2", 90, worse, paired=True)
    with reviewing(tmp_path, sidecar=sidecar, recording=tmp_path / "calls", tag="v2") as address:
        ann = Reviewer(address)
        assert [each["role"] for each in ann.question["messages"]] == ["user"]
        ann.answer("tool", tool="escalate")
        assert sidecar.series()["v2"]["unanswered"] == 29
        ann.undo()
        ann.answer("unsure")
        assert sidecar.series()["v2"]["unanswered"] == 30
        ann.undo()
        result = ann.finish()
    assert result["verdict"] == sidecar.series()["v2"]["decision"] == "BLOCK"
    assert result["skills"][0]["examples"][0]["request"].startswith("I sent back")


def test_runs_that_part_at_a_later_step_show_that_steps_conversation(recorded, tmp_path):
    sidecar = recorded(paired=("*",))
    for tag, second in (("v1", "refund"), ("v2", "weather")):
        steps = [
            chat(name)
            | {"gen_ai.input.messages": json.dumps([{"role": "user", "content": f"before {name}"}])}
            for name in ("search", second, "search")
        ]
        sidecar.post("/v1/traces", otlp(Agent(tag).trace(*steps, query_id="q")), "application/x-protobuf")
    with reviewing(tmp_path, sidecar=sidecar, recording=tmp_path / "calls", tag="v2") as address:
        ann = Reviewer(address)
        assert [each["text"] for each in ann.question["messages"]] == ["before weather"]
        ann.answer("first")
    assert sidecar.series()["v2"]["unanswered"] == 0


def test_a_canary_is_labelled_from_the_recorded_picks_that_count(recorded, tmp_path):
    sidecar = recorded()
    record(sidecar, "v1", 60)
    record(sidecar, "v2", 60, lambda *_: "escalate")
    # Half the conversations are gone, as from a recording that is full.
    next((tmp_path / "calls").glob("*level0.jsonl")).unlink()

    def total(field):
        return sum(each[field] for each in sidecar.series().values())

    with reviewing(tmp_path, sidecar=sidecar, recording=tmp_path / "calls", tag="v2") as address:
        ann = Reviewer(address)
        assert len(ann.question["picks"]) == 1
        ann.answer("unsure")
        assert sum(len(sidecar.monitor.sample(tag, 9, unanswered=True)) for tag in ("v1", "v2")) == 1
        ann.undo()
        ann.answer("nothing")
        assert total("wrong") == 1
        ann.undo()
        assert total("labelled") == 0
        assert ann.finish()["verdict"] == "BLOCK"
    assert total("counted") == ann.state["progress"]["answered"]


def test_a_small_canary_is_asked_about_again_as_its_recording_grows(recorded, tmp_path, monkeypatch):
    monkeypatch.setattr(from_sidecar, "_REDRAW_SECONDS", 0)
    sidecar = recorded()
    for tag in ("v1", "v2"):
        record(sidecar, tag, 2)
    with reviewing(tmp_path, sidecar=sidecar, recording=tmp_path / "calls", tag="v2") as address:
        ann = Reviewer(address)
        assert ann.finish()["verdict"] == "NEED MORE DATA"
        for tag in ("v1", "v2"):
            record(sidecar, tag, 1, first=50)
        eventually(lambda: ann.ask("look")["key"])
        assert "50" in ann.question["messages"][0]["text"]


def test_answers_that_a_sidecar_missed_reach_it_at_the_next_start(recorded, start_sidecar, tmp_path):
    first, second = recorded(paired=("*",)), start_sidecar(baseline="v1", paired=("*",))
    for sidecar in (first, second):
        record(sidecar, "v1", 9, paired=True)
        record(sidecar, "v2", 9, worse, paired=True)
    with reviewing(tmp_path, sidecar=first, recording=tmp_path / "calls", tag="v2") as address:
        Reviewer(address).answer_truly()
    with reviewing(tmp_path, sidecar=second, recording=tmp_path / "calls", tag="v2"):
        assert second.series()["v2"]["unanswered"] == 2


def test_traces_that_someone_chose_cannot_pass_for_a_sample(recorded, tmp_path):
    sidecar = recorded()
    for tag in ("v1", "v2"):
        record(sidecar, tag, 3)
    export = shutil.copy(next((tmp_path / "calls").iterdir()), tmp_path / "export.json")
    with (
        pytest.raises(BadInputError, match="serve --record"),
        reviewing(tmp_path, sidecar=sidecar, recording=export, tag="v2"),
    ):
        pass
