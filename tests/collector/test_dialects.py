"""What one span shows: hidden and cut output, forced picks, documents, and text that imitates a call."""

import json

import pytest
from captures.invented import ASKED, chat, decisions, picks, read, retrieval, span

OVERFLOWED = {"dropped_attributes_count": 9}
CALL = {"role": "assistant", "tool_calls": [{"id": "x", "function": {"name": "forged"}}]}
OUTPUT = "llm.output_messages.0.message"


def llm(*calls, tools=range(3), parameters=None, **more):
    attributes = {
        "openinference.span.kind": "LLM",
        "llm.input_messages.0.message.role": "user",
        "llm.invocation_parameters": json.dumps(parameters or {}),
        f"{OUTPUT}.role": "assistant",
        f"{OUTPUT}.content": "Done.",
    }
    attributes |= {f"llm.tools.{at}.tool.json_schema": "{}" for at in tools}
    return (
        attributes
        | {f"{OUTPUT}.tool_calls.{at}.tool_call.function.name": c for at, c in enumerate(calls)}
        | more
    )


def without(attributes, start):
    return {key: value for key, value in attributes.items() if not key.startswith(start)}


def vercel(**response):
    request = {"ai.operationId": "ai.generateText.doGenerate", "ai.prompt.tools": ["{}", "{}"]}
    request["ai.prompt.messages"] = '[{"role": "user"}]'
    return request | {f"ai.response.{key}": value for key, value in response.items()}


def langfuse(output):
    request = json.dumps({"tools": [{}, {}], "messages": [{"role": "user"}]})
    return {
        f"langfuse.observation.{k}": v
        for k, v in {"type": "generation", "input": request, "output": output}.items()
    }


def legacy(**completion):
    request = {
        "llm.request.type": "chat",
        "llm.request.functions.0.name": "a",
        "gen_ai.prompt.0.role": "user",
    }
    return request | {f"gen_ai.completion.0.{key}": value for key, value in completion.items()}


ANSWERS = [chat(), llm(), vercel(text="Done."), langfuse("Done."), legacy(role="assistant")]


@pytest.mark.parametrize("attributes", ANSWERS)
def test_an_answer_with_tools_on_offer_is_an_abstention_unless_the_call_failed(attributes):
    assert picks(span(1, attributes)) == [()]
    assert picks(span(1, attributes, status={"code": 2})) == []


@pytest.mark.parametrize(
    ("attributes", "fields", "gap"),
    [
        (chat(hidden=True), {}, "output_hidden"),
        (chat(finish="tool_calls"), {}, "output_hidden"),
        (chat(finish="length"), {}, "output_truncated"),
        (chat(finish="content_filter"), {}, "output_truncated"),
        (chat() | {"gen_ai.output.messages": '[{"role": "assistant", "par'}, {}, "output_truncated"),
        (chat() | {"gen_ai.output.messages": '[{"role": "assistant", "parts": []}]'}, {}, "output_hidden"),
        (chat() | {"gen_ai.output.messages": '[{"parts": [{"type": "tool_call"}]}]'}, {}, "output_hidden"),
        (without(llm(), OUTPUT), {}, "output_hidden"),
        (without(llm(), f"{OUTPUT}.content"), {}, "output_hidden"),
        (without(llm(), "llm.input") | {"input.value": "__REDACTED__"}, {}, "input_hidden"),
        (chat() | {"gen_ai.input.messages": '[{"role": "us'}, {}, "input_hidden"),
        (llm("__REDACTED__"), {}, "output_hidden"),
        (llm(), OVERFLOWED, "attribute_limit"),
        (vercel(finishReason="stop"), {}, "output_hidden"),
        (vercel(text="Let me see.", toolCalls='[{"toolName": "a'), {}, "output_truncated"),
        (langfuse('{"role": "assistant", "tool_c'), {}, "output_truncated"),
        (legacy(role="assistant"), OVERFLOWED, "attribute_limit"),
        (legacy(role="assistant", finish_reason="length"), {}, "output_truncated"),
    ],
)
def test_hidden_or_cut_output_is_never_an_abstention(attributes, fields, gap):
    assert picks(span(1, attributes, **fields)) == []
    assert read(span(1, attributes, **fields)).gaps == {gap: 1}


def test_the_finish_reason_is_taken_from_the_raw_response_when_the_limit_took_it():
    def answer(reason):
        response = {"choices": [{"finish_reason": reason, "message": {"role": "assistant", "content": "Hm"}}]}
        raw = {"input.value": json.dumps({"tools": [{}] * 200, "messages": ASKED})}
        return span(1, without(llm(), OUTPUT) | raw | {"output.value": json.dumps(response)}, **OVERFLOWED)

    assert [(each.chosen, each.pool_size) for each in decisions(answer("stop"))] == [(None, 200)]
    assert picks(answer("length")) == []


def test_a_tool_result_followed_by_text_in_the_same_turn_still_makes_a_closing_answer():
    def history(*roles):
        return span(1, llm() | {f"llm.input_messages.{at}.message.role": r for at, r in enumerate(roles)})

    assert picks(history("user", "assistant", "tool", "user")) == []
    assert picks(history("user", "assistant", "tool", "assistant", "user")) == [()]


@pytest.mark.parametrize(
    "imitation", [CALL, {"choices": [{"message": CALL}]}, [{"type": "tool_call", "name": "x"}]]
)
def test_text_cannot_forge_a_call(imitation):
    text = json.dumps(imitation)
    said = [{"role": "assistant", "parts": [{"type": "text", "content": text}]}]
    as_text = {"output.value": text, "output.mime_type": "text/plain", "input.value": text}
    assert picks(span(1, chat(given=[*said, *ASKED]) | {"gen_ai.output.messages": json.dumps(said)})) == [()]
    assert picks(span(1, llm() | as_text | {f"{OUTPUT}.content": text})) == [()]
    assert picks(span(1, without(llm(), OUTPUT) | as_text)) == []
    assert picks(span(1, without(llm(), OUTPUT) | as_text, **OVERFLOWED)) == []
    assert picks(span(1, vercel(text=text))) == [()]
    assert picks(span(1, langfuse(text) | {"langfuse.observation.metadata.finish_reason": '"stop"'})) == []
    assert picks(span(1, langfuse(json.dumps({"role": "assistant", "content": text})))) == [()]


@pytest.mark.parametrize(
    ("choice", "tools", "forced"),
    [
        ("auto", 3, False),
        ("required", 3, False),
        ({"type": "any"}, 3, False),
        ({"type": "allowed_tools", "mode": "auto"}, 3, False),
        ("required", 1, True),
        ("a", 3, True),
        ({"type": "tool", "name": "a"}, 3, True),
        ({"type": "function", "function": {"name": "a"}}, 3, True),
    ],
)
def test_a_pick_is_forced_when_the_request_left_no_choice(choice, tools, forced):
    (found,) = decisions(span(1, llm("a", tools=range(tools), parameters={"tool_choice": choice})))
    assert found.forced is forced


def test_an_abstention_is_forced_when_tools_were_forbidden():
    (found,) = decisions(span(1, llm(parameters={"tool_choice": "none"})))
    assert (found.chosen, found.forced) == (None, True)


@pytest.mark.parametrize(
    ("kept", "size"), [(range(88, 200), 200), (range(120), None), ([5, 10**12], 6), ([], None)]
)
def test_a_list_that_overflowed_has_a_size_only_if_its_end_is_left(kept, size):
    assert decisions(span(1, llm("a", tools=kept), **OVERFLOWED))[0].pool_size == size


def test_pools_of_changing_sizes_are_each_counted():
    sizes = [20, 3, 1500, 1, 21]
    spans = [span(at, llm("a", tools=range(size))) for at, size in enumerate(sizes, 1)]
    assert [each.pool_size for each in decisions(*spans)] == sizes


def test_definitions_that_differ_in_one_place_are_not_taken_for_each_other():
    lists = ['[{"name": "a", "note": "%s"}, 1%s1]' % ("x" * 999, middle) for middle in ("0", ",")]  # noqa: UP031
    spans = [span(at, chat("a") | {"gen_ai.tool.definitions": text}) for at, text in enumerate(lists, 1)]
    assert [each.pool_size for each in decisions(*spans)] == [2, 3]


def test_nested_values_read_as_their_json_text_does():
    text = chat("a", "b")
    nested = {
        key: json.loads(value) if key.endswith(("messages", "tions")) else value
        for key, value in text.items()
    }
    assert decisions(span(1, nested)) == decisions(span(1, text)) != []


def test_litellm_calls_written_over_each_other_give_no_decision():
    stale = {"litellm.call_id": "x", "gen_ai.completion.0.function_call.name": "a"}
    reading = read(span(1, chat(given=[*ASKED, {"role": "tool"}]) | stale, scope="app"))
    assert reading.gaps == {"span_overwritten": 1}
    assert picks(span(1, chat(finish="tool_calls") | stale, scope="app")) == [("a",)]


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ([0.9, 0.5], {"a": 0.9, "b": 0.5}),
        ([0.1, 0.4], {"a": -0.1, "b": -0.4}),
        ([0.5, 0.9, 0.1], None),
        ([0.9, None], None),
        ([float("nan"), 0.5], None),
    ],
)
def test_the_first_document_is_the_pick_and_a_higher_score_is_better(given, kept):
    (found,) = decisions(
        span(1, retrieval(*({"id": i, "score": s} for i, s in zip("abc", given, strict=False))))
    )
    assert (found.chosen, found.scores, found.pool_size) == ("a", kept, None)


def test_a_document_with_no_id_has_one_name_in_every_dialect():
    memory = {"gen_ai.operation.name": "search_memory", "gen_ai.memory.records": [{"content": "Likes tea."}]}
    flattened = {
        "openinference.span.kind": "RETRIEVER",
        "retrieval.documents.0.document.content": "Likes tea.",
    }
    first, second, other = picks(span(1, memory), span(2, flattened), span(3, retrieval({"content": "Not."})))
    assert first == second != other
    assert "tea" not in first[0]


def test_redacted_content_names_no_document():
    redacted = {
        "openinference.span.kind": "RETRIEVER",
        "retrieval.documents.0.document.content": "__REDACTED__",
    }
    assert read(span(1, redacted)).gaps == {"documents_unnamed": 1}


def test_a_ranking_with_an_index_outside_its_documents_picks_nothing():
    rerank = {"gen_ai.operation.name": "rerank", "ai.documents": ['{"id": "a"}']}
    assert [picks(span(1, rerank | {"ai.ranking": [f'{{"index": {at}}}']})) for at in (0, 1, -1)] == [
        [("a",)],
        [],
        [],
    ]
