"""`--scan` against stand-ins for both kinds of service. Items 0 to 11 are the ones to flag."""

import json
import math
import threading
from http.server import ThreadingHTTPServer

import pytest

from pickwatch.workbench.judges.formulate.formulations import BUILT_IN
from pickwatch.workbench.judges.formulate.protocols import PROTOCOLS
from support.answering import Answering
from support.judges import gold_set
from support.servers import free_port
from support.terminal import command

KEY = "sk-not-to-be-shown"
ASK = {"name": "mine", "ask": "Is it bad?"}


def completion(text, chances=None):
    ranked = [{"token": token, "logprob": math.log(chance)} for token, chance in (chances or {}).items()]
    logprobs = chances and {"content": [{"token": text, "logprob": 0, "top_logprobs": ranked}]}
    return {"choices": [{"message": {"content": text}, "logprobs": logprobs}]}


class Judge(Answering):
    def do_GET(self):  # noqa: N802
        self.answer(self.server.health, {}, json.dumps({"model_loaded": self.server.is_loaded}).encode())

    def do_POST(self):  # noqa: N802
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked.append(request | {"authorization": self.headers["Authorization"]})
        at = int((request.get("state") or request["messages"][1]["content"]).split()[1])
        if at >= self.server.refuses_from:
            return self.answer(401, {}, f"{KEY} is wrong".encode())
        is_bad, confidence = at < 12, 0.9 if at % 4 else 0.6
        if self.path == "/v1/systemone":
            (question,) = request["questions"]
            answer = {"noul": is_bad, "choice": 2 * is_bad, "score": 2 + 8 * is_bad}[question["type"]]
            reply = {"answers": {question["id"]: answer}, "answer_confidence": {question["id"]: confidence}}
        else:
            said, other = "BA" if is_bad else "AB"
            reply = completion(said, {said: confidence / 2, other: (1 - confidence) / 2, "The": 0.2})
        return self.answer(200, {}, json.dumps(reply).encode())


@pytest.fixture
def judge():
    with ThreadingHTTPServer(("127.0.0.1", 0), Judge) as server:
        server.asked, server.refuses_from, server.is_loaded = [], math.inf, True
        server.health = 200
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def scan(judge, write, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PICKWATCH_JUDGE_KEY", KEY)
    gold = write("gold", gold_set([True] * 12 + [False] * 4 + [None]))

    def run(*options, plan=None):
        chat = ("--protocol", "openai", "--formulations", write("plan", [plan])) if plan else ()
        service = "--scan", "--endpoint", f"http://127.0.0.1:{judge.server_port}"
        return command("formulate", "analyze", "--gold", gold, "--json", *service, *chat, *options)

    return run


def test_a_decision_service_is_asked_in_the_four_built_in_ways(scan, judge, tmp_path):
    done = scan("--out-dir", tmp_path)
    live = json.loads(done.stdout)["formulations"]
    assert (done.returncode, len(judge.asked)) == (0, 4 * 16)
    assert [(each["accuracy"], each["options_k"]) for each in live.values()] == [
        (1, 2),
        (1, 2),
        (1, 9),
        (1, 3),
    ]
    files = "--gold", tmp_path / "gold", "--predictions", tmp_path / "predictions.jsonl"
    assert json.loads(command("formulate", "analyze", *files, "--json").stdout)["formulations"] == live


def test_a_chat_model_is_asked_with_the_key_and_read_by_its_logprobs(scan, judge):
    plan = {
        "formulations": [ASK, ASK | {"name": "strict", "threshold": 0.8}],
        "request": {"temperature": None},
    }
    found = json.loads(scan("--model", "small", plan=plan).stdout)["formulations"]
    assert (found["mine"]["recall"], found["strict"]["recall"]) == (1, 0.75)
    assert found["mine"]["calibration"]["confidence_percentiles"]["max"] == 0.9
    request = judge.asked[0]
    assert (request["model"], request["authorization"], "temperature" in request) == (
        "small",
        f"Bearer {KEY}",
        False,
    )
    assert "Is it bad?\nA. no\nB. yes" in request["messages"][0]["content"]


def test_a_scan_that_fails_keeps_its_answers_and_resumes(scan, judge, tmp_path):
    plan, record = {"formulations": [ASK]}, tmp_path / "answers.jsonl"
    judge.refuses_from = 10
    failed = scan("--record", record, plan=plan)
    assert (failed.returncode, "set PICKWATCH_JUDGE_KEY" in failed.stderr) == (6, True)
    assert KEY not in failed.stdout + failed.stderr + record.read_text()
    assert scan("--record", record, plan=plan).returncode == 2, "the answers are not overwritten"
    resume = "--record", record, "--predictions", record
    assert "another question" in scan(*resume, plan={"formulations": [ASK | {"ask": "Good?"}]}).stderr
    judge.refuses_from, judge.asked = math.inf, []
    assert (scan(*resume, plan=plan).returncode, len(judge.asked)) == (0, 6)


def test_every_scan_saves_its_answers_and_a_named_model_needs_no_list_of_models(scan, judge, tmp_path):
    judge.health = 404
    assert [scan("--model", "small", plan={"formulations": [ASK]}).returncode for _ in range(2)] == [0, 0]
    saved = [path.read_text().count('"prediction"') for path in tmp_path.glob("predictions-*.jsonl")]
    assert saved == [16, 16]


def test_a_service_that_is_down_outranks_every_other_error(scan, judge, monkeypatch):
    monkeypatch.setattr("urllib3.Retry.get_backoff_time", lambda _: 0)
    nowhere = "--scan", "--endpoint", f"http://127.0.0.1:{free_port()}"
    assert command("formulate", "analyze", "--gold", "absent", "--ece-bins", 0, *nowhere).returncode == 6
    judge.is_loaded = False
    assert "no model loaded" in scan().stderr


@pytest.mark.parametrize(
    ("formulations", "options", "cause"),
    [
        ([ASK], ("--tau-list", "x"), "--tau-list"),
        ([ASK, ASK], (), "a name of its own"),
        ([ASK | {"flag_on": ["no", "yes"]}], (), "`flag_on`"),
        ([ASK | {"type": "choice"}], (), "`options`"),
        ([ASK | {"treshold": 0.5}], (), "treshold"),
    ],
)
def test_nothing_is_asked_until_the_plan_and_options_are_sound(scan, judge, formulations, options, cause):
    assert cause in scan(*options, plan={"formulations": formulations}).stderr
    assert judge.asked == []


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ("C", 2),
        (" **B**", 1),
        ("A. allow", 0),
        ("Deny.", 2),
        ("A risky step", None),
        ("D", None),
        (None, None),
    ],
)
def test_a_chat_answer_is_read_only_when_it_is_plain(text, option):
    reply = PROTOCOLS["openai"].reply(BUILT_IN.formulations[2], completion(text))
    assert (reply.option, reply.confidence) == (option, None)
