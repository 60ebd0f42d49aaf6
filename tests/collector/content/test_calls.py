"""Rebuilding requests from what real libraries wrote, and drawing one call from each conversation."""

import json
from collections import Counter

import pytest
from captures import invented, recorded
from captures.invented import AFTER_A_TOOL, chat, span

from pickwatch.collector.content import chat as shapes
from pickwatch.collector.content.sources import read_traffic
from pickwatch.collector.conventions import Conventions
from pickwatch.collector.pull.source import Period
from pickwatch.events.errors import BadInputError
from support.langfuse import serving
from support.shadowing import TOOLS

# The initials of each message's role, and the number of tools.
WHOLE = {
    "oi-openai-history-none-called": ("suatat", 5),
    "oi-openai-responses-tools200": ("su", 200),
    "oi-anthropic-history": ("suatat", 5),
    "oi-agents-parallel": ("suattt", 5),
    "oi-langchain-agent-tools60": ("su", 60),
    "otel-openai-content-history": ("suatat", 5),
    "otel-openai-event-only": ("su", 5),
    "otel-anthropic-content-history": ("suatat", 5),
    "traceloop-openai-legacy-history": ("uatau", 5),
    "langfuse-openai-history": ("uatau", 5),
    "litellm-history": ("uatau", 5),
    "vercel-ai7-history": ("uatau", 5),
    "adk-handoff": ("suuuat", 2),
}


def drawn(*sources, **choice):
    return read_traffic(map(str, sources), Period(), Conventions()).draw(**choice).calls


def said(*calls, **more):
    return chat(*calls, **{"gen_ai.tool.definitions": json.dumps(TOOLS), **more})


@pytest.fixture
def file(tmp_path):
    def written(*spans):
        (tmp_path / "spans.pb").write_bytes(invented.request(*spans).SerializeToString())
        return tmp_path / "spans.pb"

    return written


@pytest.mark.parametrize("name", WHOLE)
def test_a_request_is_rebuilt_in_the_shape_of_chat_completions(name):
    [call] = drawn(*recorded.files(name))
    messages, tools = call.request["messages"], call.request["tools"]
    assert ("".join(each["role"][0] for each in messages), len(tools), call.problem) == (*WHOLE[name], None)
    assert set(call.decision.picks) <= {each["function"]["name"] for each in tools}
    made = [each["id"] for message in messages for each in message.get("tool_calls", ())]
    assert made == [each["tool_call_id"] for each in messages if each["role"] == "tool"]
    assert all(each["content"] or each.get("tool_calls") for each in messages if each["role"] != "tool")


def test_anthropics_shapes_give_the_same_request_as_openais():
    [one], [other] = (
        drawn(*recorded.files(f"otel-{name}-content-history")) for name in ("openai", "anthropic")
    )
    assert one.request["tools"] == other.request["tools"]
    assert [each["content"] for each in one.request["messages"] if each["role"] != "assistant"] == [
        each["content"] for each in other.request["messages"] if each["role"] != "assistant"
    ]


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("oi-openai-hide-inputs", shapes.HIDDEN),
        ("oi-openai-value-length-limit", shapes.CUT),
        ("oi-langchain-agent-tools200", shapes.CUT),
        ("oi-openai-responses-hosted-tool", shapes.TOOLS_UNSUPPORTED),
        ("otel-openaiv2-legacy-content", shapes.TOOLS_HIDDEN),
    ],
)
def test_what_cannot_be_rebuilt_says_why(name, problem):
    [call] = drawn(*recorded.files(name))
    assert (call.problem, "tools" in (call.request or {})) == (problem, False)


@pytest.mark.parametrize(
    "library", ["llamaindex-retriever", "langchain-retriever", "haystack-retriever-ranker"]
)
def test_a_retrievers_request_is_its_bare_query(library):
    [call] = drawn(*recorded.files(f"oi-{library}"))
    assert call.request["messages"][0]["content"].startswith("parcel tracking")


def test_langfuse_is_a_source(monkeypatch):
    with serving(monkeypatch) as langfuse:
        langfuse.ingest(recorded.traces(name := "oi-openai-history-none-called").SerializeToString())
        [pulled], [direct] = drawn("langfuse:"), drawn(*recorded.files(name))
    assert (pulled.query_id, pulled.request["messages"], pulled.request["tools"]) == (
        direct.query_id,
        direct.request["messages"],
        direct.request["tools"],
    )


def test_one_call_of_each_conversation_is_drawn_and_a_closing_answer_as_often_as_any(file):
    def conversation(number):
        ids = {"gen_ai.conversation.id": f"c{number}"}
        for turn, calls in enumerate([["orders"], []]):
            yield span(1, said(*calls, **ids), trace_id=(2 * number + turn + 1).to_bytes(16))

    spans = [each for number in range(80) for each in conversation(number)]
    calls = drawn(file(*spans))
    assert len({each.decision.conversation_id for each in calls}) == len(calls) == 80
    assert 28 <= Counter(each.decision.chosen for each in calls)[None] <= 52
    assert drawn(file(*reversed(spans), *spans)) == calls


def test_a_result_without_its_call_is_only_a_part_of_the_conversation(file):
    assert drawn(file(span(1, said(given=AFTER_A_TOOL))))[0].problem == shapes.PARTIAL_HISTORY


def test_two_versions_are_not_pooled(file):
    path = file(*(span(1, said(**{"pickwatch.tag": f"v{n}"}), trace_id=n.to_bytes(16)) for n in (1, 2)))
    with pytest.raises(BadInputError, match="'v1', 'v2': choose one with --baseline"):
        drawn(path)
    assert [each.decision.tag for each in drawn(path, tag="v2")] == ["v2"]
