"""Real libraries against a scripted model, so that a change upstream shows: `make test-instrumentors`."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from instrumentors.scripted import calls_in_script, serving

from pickwatch.monitor.traces.buffer import decisions_in

pytestmark = [
    pytest.mark.peers,
    pytest.mark.skipif(not find_spec("openinference"), reason="run by `make test-instrumentors`"),
]

AGENTS = Path(__file__).parent / "agents"
CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
SCRIPTS = [
    "get_weather",
    "get_weather+get_weather+send_email",
    "search_docs;search_docs;send_email+get_weather",
    "send_email;fail",
    "answer",
    "fail",
    "cut",
]
SEEN_IN_FULL = {
    "openinference": ("openai_loop.py", {"INSTRUMENTORS": "openinference"}),
    "openinference, 200 tools": ("openai_loop.py", {"INSTRUMENTORS": "openinference", "TOOLS": "200"}),
    "genai on spans": ("openai_loop.py", {"INSTRUMENTORS": "genai", CONTENT: "SPAN_ONLY"}),
    "genai in logs": ("openai_loop.py", {"INSTRUMENTORS": "genai", CONTENT: "EVENT_ONLY"}),
    "two instrumentors": (
        "openai_loop.py",
        {"INSTRUMENTORS": "openinference genai", CONTENT: "SPAN_AND_EVENT"},
    ),
    "langchain": ("langchain_agent.py", {}),
    "langchain and openai": ("langchain_agent.py", {"INSTRUMENTORS": "openinference"}),
    "pydantic-ai": ("pydantic_agent.py", {}),
    "pydantic-ai, no content": ("pydantic_agent.py", {"NO_CONTENT": "1"}),
    "vercel": ("vercel.mjs", {}),
    "vercel, streamed": ("vercel.mjs", {"STREAM": "1"}),
}


def decisions_of(program, settings, scripts=SCRIPTS, folder=None):
    with serving() as server:
        environment = {
            "PATH": os.environ["PATH"],
            "OPENAI_API_KEY": "scripted",
            "OPENAI_BASE_URL": f"{server.url}/v1",
            "OTEL_EXPORTER_OTLP_ENDPOINT": server.url,
            "LANGSMITH_TRACING": "false",
            "TOOLS": "3",
            **{name: value.replace("URL", server.url) for name, value in settings.items()},
        }
        runner = "node" if program.endswith(".mjs") else sys.executable
        subprocess.run(
            [runner, AGENTS / program, *scripts], env=environment, cwd=folder, check=True, timeout=180
        )
    assert server.readings
    assert not [refusal for reading in server.readings for refusal in reading.refusals]
    return decisions_in(server.readings)


def picks_by_script(decisions):
    # Parallel tools may start in any order.
    return {script: [sorted(d.picks) for d in decisions if d.query_id == script] for script in SCRIPTS}


def scripted_calls():
    return {script: [sorted(calls) for calls in calls_in_script(script)] for script in SCRIPTS}


@pytest.mark.parametrize("setup", SEEN_IN_FULL)
def test_each_response_is_one_decision_with_its_pool(setup):
    program, settings = SEEN_IN_FULL[setup]
    decisions = decisions_of(program, settings)
    assert picks_by_script(decisions) == scripted_calls() | {"answer": [[]]}
    assert {decision.pool_size for decision in decisions} == {int(settings.get("TOOLS", 3))}


def test_langchain_keeps_its_picks_and_its_pool_past_the_attribute_limit():
    decisions = decisions_of("langchain_agent.py", {"TOOLS": "200"})
    # The limit takes the finish reason, which is the only sign that an answer was cut.
    assert picks_by_script(decisions) == scripted_calls() | {"answer": [[]], "cut": [[]]}
    assert {decision.pool_size for decision in decisions} == {200}


def test_hidden_outputs_leave_the_tools_that_ran_and_no_abstention():
    decisions = decisions_of("langchain_agent.py", {"OPENINFERENCE_HIDE_OUTPUTS": "true"})
    assert picks_by_script(decisions) == scripted_calls()


def test_hidden_inputs_do_not_make_a_closing_answer_an_abstention():
    decisions = decisions_of("langchain_agent.py", {"OPENINFERENCE_HIDE_INPUTS": "true"})
    assert picks_by_script(decisions) == scripted_calls() | {"answer": [[]]}


def test_genai_by_default_shows_nothing():
    assert decisions_of("openai_loop.py", {"INSTRUMENTORS": "genai"}) == []


def test_a_skill_is_the_pick_and_a_search_for_tools_is_none():
    decisions = decisions_of(
        "pydantic_skills.py", {}, ["search_tools:queries=mail;load_capability:id=refunds;send_email"]
    )
    assert [decision.chosen for decision in decisions] == ["refunds", "send_email"]


VENDORS = {
    "mlflow": {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_TRACKING_URI": "sqlite:///mlflow.db",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
    },
    "langsmith": {
        **dict.fromkeys(("LANGSMITH_TRACING", "LANGSMITH_OTEL_ENABLED", "LANGSMITH_OTEL_ONLY"), "true"),
        "LANGSMITH_ENDPOINT": "URL",
        "LANGSMITH_API_KEY": "scripted",
    },
}


@pytest.mark.parametrize("agent", [{}, {"LANGCHAIN": "1"}], ids=["openai", "langchain"])
@pytest.mark.parametrize("vendor", VENDORS)
def test_a_vendors_tracing_shows_picks_pool_and_abstentions(vendor, agent, tmp_path):
    settings = {"VENDOR": vendor, **VENDORS[vendor], **agent}
    decisions = decisions_of("traced_by_vendor.py", settings, ["get_weather+send_email", "answer"], tmp_path)
    assert sorted((each.picks, each.pool_size) for each in decisions) == [
        ((), 2),
        (("get_weather", "send_email"), 2),
    ]


def test_a_compression_retriever_reranks_what_its_retriever_returned():
    decisions = decisions_of("langchain_compression.py", {}, ["refunds"])
    found = [(each.kind, each.chosen, each.pool_size) for each in decisions]
    assert found == [("rerank", "doc-3", 4), ("retrieval", "doc-0", None)]
