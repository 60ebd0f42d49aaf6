"""Traces as other tools export them, and the emitters' shapes in tests/inputs."""

import gzip
import json
from pathlib import Path

import pytest
from captures import recorded
from captures.invented import chat, decisions, request, span
from google.protobuf.json_format import MessageToJson

INPUTS = Path(__file__).parents[1] / "inputs"
FILES = sorted(path for path in INPUTS.iterdir() if not path.name.endswith((".expected.json", ".md")))
TOOLS = [{"name": name} for name in "abc"]
ASKED = {"role": "user", "content": "Well?"}
CALL = {"role": "assistant", "tool_calls": [{"id": "0", "function": {"name": "a", "arguments": "{}"}}]}
RESULT = {"role": "tool", "tool_call_id": "0", "content": "Done."}
ANSWER = {"role": "assistant", "content": "Yes."}


def lines(*values):
    return "".join(json.dumps(each) + "\n" for each in values).encode()


def brief(found):
    return [(each["chosen"], each["pool_size"]) for each in found]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_each_input_gives_its_decisions(convert, path):
    expected = json.loads(path.with_suffix(".expected.json").read_text())
    status, found, messages = convert(path)
    assert (status, len(found), messages) == (0, len(expected), "")
    for decision, wanted in zip(found, expected, strict=True):
        wanted.pop("true_pool_size", None)
        assert {key: ({"also_chosen": []} | decision).get(key) for key in wanted} == wanted


@pytest.mark.parametrize(
    "name", ["jaeger", "tempo", "console-exporter", "langfuse-observations", "request-array"]
)
def test_an_export_as_windows_saves_it(convert, name):
    text = (INPUTS / f"{name}.json").read_text().replace("\n", "\r\n")
    clean = convert(INPUTS / f"{name}.json")
    for saved in (text.encode("utf-16"), gzip.compress(text.encode("utf-8-sig"))):
        assert convert(saved) == clean


@pytest.mark.parametrize("printed", ["INFO starting\n", '{"level": "info"}\n'])
def test_console_spans_are_found_among_other_output(convert, printed):
    text = (INPUTS / "console-exporter.json").read_text().replace("\n}\n", f"\n}}\n{printed}")
    assert convert(f"{printed}{text}".encode()) == convert(INPUTS / "console-exporter.json")


@pytest.mark.parametrize("name", ["strands-skills", "adk-handoff", "vercel-ai6-history", "mlflow-openai"])
def test_protobufs_own_json_reads_as_the_original(convert, name):
    printed = MessageToJson(recorded.traces(name), preserving_proto_field_name=True)
    assert convert(f'{{"trace": {printed}}}'.encode())[1] == convert(*recorded.files(name))[1] != []


def test_a_row_from_phoenix_and_a_run_from_langsmith(convert):
    said = [{"message": {"role": "assistant", "tool_calls": [{"tool_call": {"function": {"name": "a"}}}]}}]
    row = {"name": "llm", "span_kind": "LLM", "context.trace_id": "ab" * 16, "context.span_id": "cd" * 8}
    row |= {"attributes.llm.output_messages": said, "attributes.llm.tools": [{"tool.json_schema": "{}"}] * 2}
    run = {"id": "0af76519-16cd-43dd-8448-eb211c80319c", "run_type": "llm", "inputs": {"messages": [ASKED]}}
    run |= {"outputs": {"choices": [{"message": ANSWER}]}, "extra": {"invocation_params": {"tools": TOOLS}}}
    _, found, _ = convert(lines(row, run))
    assert brief(found) == [("a", 2), (None, 3)]
    assert found[1]["trace_id"] == run["id"].replace("-", "")


def answered(messages, message):
    return {
        "request": {"messages": messages, "tools": TOOLS},
        "response": {"choices": [{"message": message}]},
    }


USE = {"type": "tool_use", "id": "0", "name": "a", "input": {}}
ANTHROPIC = [
    ASKED,
    {"role": "assistant", "content": [{"type": "text", "text": "Let me see."}]},
    {"role": "assistant", "content": [USE]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "0"}]},
    ANSWER,
]
ITEMS = [ASKED, {"type": "function_call", "name": "a"}, {"type": "function_call_output"}, ANSWER]


@pytest.mark.parametrize(
    ("log", "found"),
    [
        (
            lines({"messages": [ASKED, CALL, RESULT, ANSWER, ASKED, ANSWER], "tools": TOOLS}),
            [("a", 3), (None, 3)],
        ),
        (lines({"messages": ANTHROPIC, "tools": TOOLS}), [("a", 3)]),
        (lines({"model": "m", "input": ITEMS, "tools": TOOLS}), [("a", 3)]),
        (lines(answered([ASKED], CALL), answered([ASKED, CALL, RESULT], ANSWER)), [("a", 3)]),
        (lines({"messages": [ASKED, CALL]}, {"messages": [ASKED, CALL, RESULT, ANSWER]}), [("a", None)]),
        (lines(*[{"messages": [ASKED, CALL]}] * 2), [("a", None)] * 2),
        (lines(*[[ASKED, CALL]] * 2), [("a", None)] * 2),
        (lines({"type": "summary"}, *[{"message": each} for each in ANTHROPIC]), [("a", None)]),
    ],
    ids=["openai", "anthropic", "responses", "pairs", "growing", "equal", "arrays", "transcript"],
)
def test_each_turn_in_a_chat_log_counts_once(convert, log, found):
    status, converted, _ = convert(log)
    assert (status, brief(converted)) == (0, found)


@pytest.mark.parametrize(
    ("setting", "forced"),
    [
        ({"tool_choice": {"type": "function", "function": {"name": "a"}}}, True),
        ({"tool_choice": {"type": "allowed_tools", "mode": "required", "tools": TOOLS[:1]}}, True),
        ({"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": TOOLS[:1]}}, False),
        ({"toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["a"]}}}, True),
        ({"config": {"tool_config": {"function_calling_config": {"mode": 1}}}}, False),
        ({"toolConfig": {"toolChoice": {"tool": {"name": "a"}}}}, True),
        ({"toolConfig": {"toolChoice": {"any": {}}}}, False),
    ],
)
def test_each_provider_forces_a_pick_in_its_own_way(convert, setting, forced):
    _, (found,), _ = convert(lines({"messages": [ASKED, CALL], "tools": TOOLS, "target": "a", **setting}))
    assert (found.get("forced", False), found["target"]) == (forced, "a")


@pytest.mark.parametrize(
    "output",
    [{"role": "assistant", "content": "", "calls": ["a"]}, {"choices": [{"message": {"role": "ai"}}]}],
)
def test_a_message_with_nothing_known_in_it_is_no_abstention(output):
    given = json.dumps({"messages": [ASKED], "tools": TOOLS})
    fields = {"type": "generation", "input": given, "output": json.dumps(output)}
    assert decisions(span(1, {f"langfuse.observation.{key}": value for key, value in fields.items()})) == []


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"", "empty"),
        (b"info\tResourceSpans #0\nScopeSpans #0\nSpan #0\n", "file exporter"),
        (b"trace_id,target\nab,c\n", "a table"),
        (b"<!DOCTYPE html>", "a web page"),
        (b'{"resourceMetrics": []}', "metrics"),
        (b'{"data": [{"cost": 1}]}', "the keys `cost`"),
    ],
)
def test_a_file_with_nothing_readable_says_what_it_seems_to_be(convert, content, kind):
    status, found, messages = convert(content)
    assert (status, found) == (1, [])
    assert kind in messages.partition("seems to be")[2]


def test_such_a_body_is_refused_by_the_sidecar_and_an_empty_request_is_not(sidecar):
    for name, kind in (("jaeger", "Jaeger"), ("tempo", "Tempo")):
        reply = sidecar.post("/v1/traces", (INPUTS / f"{name}.json").read_bytes(), "application/json")
        assert (reply.status, kind in reply.data.decode()) == (400, True)
    for body in (b"{}", b'{"resourceSpans": []}', recorded.as_json(request(span(1, chat("a"))))):
        assert sidecar.post("/v1/traces", body, "application/json").status == 200


def test_nodes_version_is_not_the_tag_of_gemini_cli(convert):
    _, found, _ = convert(*recorded.files("gemini-cli-default"), "--fallback-tag", "ours")
    assert {each["tag"] for each in found} == {"ours"}


@pytest.mark.parametrize("name", ["claude-code-details", "gemini-cli-default", "codex-skill"])
@pytest.mark.parametrize("order", [list, reversed])
def test_the_sidecar_counts_a_coding_agents_spans_and_records_once(start_sidecar, name, order):
    sidecar, expected = start_sidecar(retention=1e10), recorded.expected(name)
    for signal, message in order([("traces", recorded.traces(name)), ("logs", recorded.logs(name))] * 2):
        assert (
            sidecar.post(f"/v1/{signal}", message.SerializeToString(), "application/x-protobuf").status == 200
        )
    label = {"trace_id": expected["picks"][0]["trace_id"], "target": "refunds", "label_source": "gold"}
    sidecar.post_lines("/v1/labels", [label])
    (series,) = sidecar.monitor.status()
    assert (series.selections, series.labelled, series.wrong) == (2, 1, 0)
