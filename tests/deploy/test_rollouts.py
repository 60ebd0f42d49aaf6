"""The shipped Argo and Flagger resources, and `pickwatch gate --server`, against a real sidecar."""

import json
import re
from urllib.parse import urlsplit

import pytest
import yaml

from pickwatch import Monitor
from pickwatch.collector.client.sidecar import Client
from pickwatch.remote_gate import await_verdict
from support.deployment import DEPLOY
from support.servers import ANY_PORT, free_port, http, pickwatch
from support.traffic import run

TEMPLATE = yaml.safe_load((DEPLOY / "argo/analysis-template.yaml").read_text())["spec"]
HOOKS = yaml.safe_load((DEPLOY / "flagger/canary.yaml").read_text())["spec"]["analysis"]["webhooks"]
CASES = pytest.mark.parametrize(
    ("tag", "baseline", "outcome"),
    [
        ("fine", "stable", "passes"),
        ("worse", "stable", "fails"),
        ("young", "stable", "waits"),
        ("unknown", "stable", "waits"),
        ("fine", "unknown", "waits"),
        ("stable", "stable", "waits"),
    ],
)


@pytest.fixture(scope="module")
def server():
    # Against the sidecar's own baseline, every tag would pass.
    with Monitor(baseline="awful") as monitor:
        sizes = {
            "awful": (500, 0.9),
            "stable": (3000, 0.02),
            "fine": (3000, 0.01),
            "worse": (500, 0.3),
            "young": (30, 0.04),
        }
        for tag, (n, eps) in sizes.items():
            monitor.extend(run(tag, n, eps))
        yield f"http://{monitor.serve(ANY_PORT)}"


@CASES
def test_argo(server, tag, baseline, outcome):
    (metric,) = TEMPLATE["metrics"]
    args = {each["name"]: each.get("value") for each in TEMPLATE["args"]}
    args |= {"server": server, "tag": tag, "baseline": baseline}
    web = metric["provider"]["web"]
    response = http.request("GET", re.sub(r"\{\{args\.(\w+)\}\}", lambda name: args[name[1]], web["url"]))
    assert response.status == 200
    holds = f'result == "{response.json()[web["jsonPath"].strip("{$.}")]}"'
    outcomes = {metric["successCondition"]: "passes", metric["failureCondition"]: "fails"}
    assert outcomes.get(holds, "waits") == outcome


def test_argo_neither_gives_up_early_nor_passes_for_want_of_time():
    (metric,) = TEMPLATE["metrics"]
    assert metric["inconclusiveLimit"] == metric["count"] > 1
    assert (metric["consecutiveSuccessLimit"], metric["failureLimit"]) == (1, 0)


def call_hooks(server, **body):
    call = {"name": "agent", "namespace": "shop", "phase": "Progressing", "checksum": "85d557f47b", **body}
    return {
        hook["type"]: http.request("POST", server + urlsplit(hook["url"]).path, json=call) for hook in HOOKS
    }


@CASES
def test_flagger(server, tag, baseline, outcome):
    answers = call_hooks(server, metadata={"tag": tag, "baseline": baseline})
    succeeded = [hook for hook, answer in answers.items() if answer.status <= 202]
    assert succeeded == {"passes": ["confirm-promotion"], "fails": ["rollback"], "waits": []}[outcome]


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"metadata": {"tag": ""}},
        {"metadata": {"tag": "worse", "baseline": ""}},
        {"metadata": {"tag": "worse", "basline": "stable"}},
    ],
)
def test_a_mistaken_flagger_hook_neither_promotes_nor_rolls_back(server, body):
    assert [answer.status for answer in call_hooks(server, **body).values()] == [400, 400]


def test_a_hook_that_is_too_large_is_refused_unread(server):
    headers = {"Content-Length": str(2**30)}
    assert http.request("POST", f"{server}/v1/flagger/rollback", headers=headers).status == 400


@pytest.mark.parametrize(
    ("tag", "decision", "code"),
    [("fine", "ALLOW", 0), ("worse", "BLOCK", 2), ("unknown", "NEED MORE DATA", 3)],
)
def test_the_gate_command(server, tag, decision, code):
    options = ["--baseline", "stable", "--wait", "--timeout", "100ms", "--json"]
    done = pickwatch("gate", "--server", server, "--tag", tag, *options)
    assert (done.returncode, json.loads(done.stdout)["decision"]) == (code, decision)


@pytest.mark.parametrize(
    ("options", "complaint"), [(["--baseline", ""], "cannot be empty"), (["--delta", "0.001"], "--delta")]
)
def test_the_gate_command_refuses_what_it_would_have_to_ignore(server, options, complaint):
    done = pickwatch("gate", "--server", server, "--tag", "worse", *options)
    assert (done.returncode, done.stdout) == (1, "")
    assert complaint in done.stderr


def test_the_gate_command_fails_with_no_sidecar():
    done = pickwatch("gate", "--server", f"127.0.0.1:{free_port()}", "--tag", "fine")
    assert done.returncode == 1
    assert "no answer from a sidecar" in done.stderr


def test_waiting_outlasts_an_absent_sidecar_and_too_little_data(monkeypatch):
    monkeypatch.setattr("pickwatch.remote_gate._PAUSE_SECONDS", 0.01)
    address, reasons = f"127.0.0.1:{free_port()}", []
    with Monitor(baseline="v1") as monitor:
        steps = [
            lambda: monitor.serve(address),
            lambda: monitor.extend(run("v1", 500, 0) + run("v2", 500, 0.3)),
        ]

        def on_wait(reason):
            reasons.append(reason)
            steps.pop(0)()

        status = await_verdict(Client(address, retries=0), "v2", patience=60, on_wait=on_wait)
    assert status.decision == "BLOCK"
    assert [reason[:11] for reason in reasons] == ["no answer f", "No decision"]
