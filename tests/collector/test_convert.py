"""`pickwatch convert`, on files as users have them."""

import gzip
import json
import tracemalloc

import pytest
from captures import recorded
from captures.invented import chat, log_request, record, request, run, span

from pickwatch.collector.files.otlp import requests_in

FIRST, SECOND = request(span(1, chat("a"))), request(span(2, chat("?", hidden=True)))
LOGS = log_request(record("gen_ai.client.inference.operation.details", chat("b"), about=2))
LINES = b"\n".join(map(recorded.as_json, (FIRST, SECOND, LOGS))) + b"\n"
WHOLE = json.loads(recorded.as_json(request(span(1, chat("a")), span(2, chat("b")))))


def framed(*messages):
    return b"".join(message.ByteSize().to_bytes(4) + message.SerializeToString() for message in messages)


@pytest.mark.parametrize(
    "files",
    [
        [message.SerializeToString() for message in (LOGS, FIRST, SECOND, FIRST)],
        [LINES],
        [gzip.compress(LINES.replace(b"\n", b"\r\n\r\n"), mtime=0)],
        [LINES.decode().encode("utf-16")],
        [framed(FIRST, LOGS, SECOND)],
        [b"\n" + json.dumps(WHOLE, indent=2).encode()],
        [json.dumps(WHOLE).encode("utf-8-sig")],
    ],
    ids=["protobuf", "lines", "gzip", "utf-16", "framed", "indented", "bom"],
)
def test_each_form_gives_each_decision_once(convert, files):
    status, decisions, messages = convert(*files)
    assert (status, [each["chosen"] for each in decisions], messages) == (0, ["a", "b"], "")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("form", ["lines", "framed"])
def test_a_long_export_is_read_a_request_at_a_time(tmp_path, form, pack):
    sent = [request(span(at, chat("a") | {"padding": "x" * 250 * at})) for at in range(1, 301)]
    bodies = [recorded.as_json(each) if form == "lines" else each.SerializeToString() for each in sent]
    (path := tmp_path / "export").write_bytes(pack(b"\n".join(bodies) if form == "lines" else framed(*sent)))
    tracemalloc.start()
    try:
        assert all(read.body == body for read, body in zip(requests_in(path), bodies, strict=True))
        assert tracemalloc.get_traced_memory()[1] < sum(map(len, bodies)) / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"resourceSpans": [{\n' + LINES, "line 1: not an OTLP JSON request"),
        (FIRST.SerializeToString()[:-9], "not an OTLP protobuf trace request"),
        (framed(SECOND, FIRST)[:-9], "cut short"),
        (framed(FIRST) + b"\0\0", "cut short"),
        (gzip.compress(LINES, mtime=0)[:-20], "file0"),
        ("no-such-file", "no-such-file"),
    ],
    ids=["line", "protobuf", "framed", "length", "gzip", "missing"],
)
def test_a_bad_file_or_line_is_named_and_the_rest_is_converted(convert, bad, cause):
    status, decisions, messages = convert(bad, LINES)
    assert (status, [each["chosen"] for each in decisions]) == (1, ["a", "b"])
    assert cause in messages


def test_a_refused_span_and_a_file_of_something_else_are_reported(convert):
    spans = request(span(1, run("a")), span(0, run("b"))).SerializeToString()
    status, decisions, messages = convert(spans, b'{"chosen": "a"}')
    assert (status, len(decisions)) == (1, 1)
    assert "a span id must be" in messages
    assert "file1, line 1 holds no spans that can be read: it seems to be a log of decisions" in messages


def test_the_conventions_are_flags(convert):
    spans = request(span(1, run("a") | {"eval.expected": "b"})).SerializeToString()
    flags = "--attributes.target eval.expected --tag v9 --pool-sizes.tool 12 --evaluations.ok judge-inverted"
    _, (found,), _ = convert(spans, *flags.split())
    assert (found["target"], found["tag"], found["pool_size"]) == ("b", "v9", 12)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        (
            "oi-openai-hide-both",
            ["'ChatCompletion': no decision [output_hidden]", "OPENINFERENCE_HIDE_OUTPUTS"],
        ),
        (
            "oi-openai-long-history-oldsdk",
            ["no pool size [attribute_limit]", "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"],
        ),
        ("otel-util-retrieval-default", ["[documents_hidden]", "CAPTURE_MESSAGE_CONTENT"]),
        ("traceloop-openai-nocontent", ["TRACELOOP_TRACE_CONTENT"]),
        ("vercel-ai6-nocontent", ["no pool size [pool_hidden]", "recordInputs"]),
        ("pydantic-ai-structured", ["[pseudo_tool]"]),
        ("claude-code-logs", ["[skill_hidden]", "OTEL_LOG_TOOL_DETAILS"]),
        ("agent-framework-skills", ["[skill_hidden]", "ENABLE_SENSITIVE_DATA"]),
        ("adk-skills", ["--pool-sizes.skill"]),
        ("semantic-kernel", ["[app_function]"]),
        ("oi-haystack-agent", ["no span is a model call"]),
    ],
)
def test_explain_names_the_span_the_cause_and_the_switch(convert, name, words):
    _, decisions, messages = convert("--explain", *recorded.files(name))
    assert [each for each in words if each not in messages] == []
    assert decisions == convert(*recorded.files(name))[1]


@pytest.mark.parametrize(
    "scope", ["app", "org.springframework.boot", "opentelemetry.instrumentation.botocore"]
)
def test_explain_names_no_switch_of_another_library(convert, scope):
    spans = request(span(1, chat("a", hidden=True), scope=scope)).SerializeToString()
    assert convert("--explain", spans)[2].endswith("not on the span. Set pickwatch.chosen on the span.\n")


def test_explain_does_not_call_an_output_missing_that_is_there(convert):
    spans = request(span(1, chat("a", hidden=True) | {"gen_ai.completion": "a()"})).SerializeToString()
    assert "[output_unread]: the output is on the span" in convert("--explain", spans)[2]


def test_explain_is_silent_on_a_whole_decision_and_warns_of_mixed_sampling(convert):
    def sampled(*states):
        spans = [span(at, chat("a"), trace_state=state) for at, state in enumerate(states, 1)]
        return convert("--explain", request(*spans).SerializeToString())[2]

    assert sampled("ot=th:c", "ot=th:c") == ""
    assert "Tap before the sampler" in sampled("ot=th:c", "ot=th:0")
