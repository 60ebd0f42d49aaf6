"""Seeded OTLP workloads with unique ids and text, for timing the ways in.

A: agent traces of ten spans, about 2.5 KB a span. Five are plain; the others are an agent, two OpenInference
   model spans with 20 tools, a tool and a retriever with ten documents. A trace has two decisions.
B: small `execute_tool` spans, each a trace and a decision.
C: GenAI chat spans with 20 definitions as JSON text, each a trace and a decision.
D: the captures of real libraries under tests/captures, with fresh ids and dates.
E: A, in conversations of about five traces, with a gold target on each agent span.
"""

import gzip
import json
import time
from base64 import b64decode
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from random import Random
from typing import Any

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from pickwatch.collector.otlp.reader import SpanReader
from pickwatch.monitor.traces.buffer import decisions_in

_CAPTURES = Path(__file__).parents[1] / "tests/captures"
Attributes = dict[str, str | int | float]
_SPAN_NANOSECONDS = 1_000_000
_TOOL_NAMES = [
    f"{verb}_{noun}"
    for verb in ("get", "create", "update", "cancel")
    for noun in ("order", "ticket", "invoice", "shipment", "booking")
]
_TOOLS = [
    {
        "name": name,
        "description": f"Use this to {name.replace('_', ' a ')} for the current customer.",
        "parameters": {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]},
    }
    for name in _TOOL_NAMES
]
_SCHEMAS: Attributes = {
    f"llm.tools.{at}.tool.json_schema": json.dumps({"type": "function", "function": tool})
    for at, tool in enumerate(_TOOLS)
}
_DEFINITIONS = json.dumps([{"type": "function", **tool} for tool in _TOOLS])


@dataclass(frozen=True)
class Workload:
    requests: list[bytes]
    spans: int
    decisions: int


def workload(
    name: str, spans: int, *, spans_per_request: int = 512, as_json: bool = False, seed: int = 0
) -> Workload:
    """At least `spans` spans of a workload, in whole traces that may straddle two requests."""
    if name == "D":
        return _replayed_captures(spans, spans_per_request, Random(seed))
    make_trace, decisions_per_trace = WORKLOADS[name]
    writer = _Writer(Random(f"{name}{seed}"))
    made: list[Span] = []
    while len(made) < spans:
        made += make_trace(writer.next_trace())
    requests = [_request(made[at : at + spans_per_request]) for at in range(0, len(made), spans_per_request)]
    bodies = [json_body(request) if as_json else request.SerializeToString() for request in requests]
    return Workload(bodies, len(made), writer.traces * decisions_per_trace)


def _replayed_captures(spans: int, spans_per_request: int, random: Random) -> Workload:
    bodies = [gzip.decompress(path.read_bytes()) for path in sorted(_CAPTURES.glob("*/traces.pb.gz"))]
    counts = [len(decisions_in([SpanReader().read_traces(body)])) for body in bodies]
    requests, made, decisions = [b""], 0, 0
    for body, count in cycle(zip(bodies, counts, strict=True)):
        if made >= spans:
            return Workload(requests, made, decisions)
        if made >= len(requests) * spans_per_request:
            requests.append(b"")
        request = ExportTraceServiceRequest.FromString(body)
        captured = [
            span for group in request.resource_spans for part in group.scope_spans for span in part.spans
        ]
        fresh = {span.trace_id: random.randbytes(16) for span in captured}
        shift = time.time_ns() - max(span.end_time_unix_nano for span in captured)
        for span in captured:
            span.trace_id = fresh[span.trace_id]
            span.start_time_unix_nano += shift
            span.end_time_unix_nano += shift
            for each in span.attributes:
                if each.key == "gen_ai.conversation.id":  # which is the trace, for Gemini CLI
                    each.value.string_value += str(made)
        requests[-1] += request.SerializeToString()  # protobuf messages joined end to end are merged
        made, decisions = made + len(captured), decisions + count
    raise FileNotFoundError(f"no captures under {_CAPTURES}")


def json_body(request: ExportTraceServiceRequest) -> bytes:
    """OTLP JSON, which differs from protobuf's in having hex ids."""
    fields = MessageToDict(request, use_integers_for_enums=True)
    for group in fields["resourceSpans"]:
        for scoped in group["scopeSpans"]:
            for span in scoped["spans"]:
                span |= {key: b64decode(value).hex() for key, value in span.items() if key.endswith("Id")}
    return json.dumps(fields, separators=(",", ":")).encode()


class _Writer:
    def __init__(self, random: Random) -> None:
        self.random = random
        self._words = ["".join(random.choices("etaoinshrdlucm", k=random.randint(2, 9))) for _ in range(2000)]
        self.traces = 0
        self._trace_id = b""
        # The sidecar refuses decisions from beyond its retention, so the dates are the only unseeded part.
        self._clock = time.time_ns() - 3600 * 10**9

    def next_trace(self) -> "_Writer":
        self.traces += 1
        self._trace_id = self.random.randbytes(16)
        return self

    def text(self, words: int) -> str:
        return " ".join(self.random.choices(self._words, k=words))

    def token(self, prefix: str) -> str:
        return prefix + self.random.randbytes(12).hex()

    def span(self, name: str, parent: Span | None, attributes: Attributes) -> Span:
        self._clock += _SPAN_NANOSECONDS
        if parent is not None:
            parent.end_time_unix_nano = self._clock + _SPAN_NANOSECONDS
        return Span(
            trace_id=self._trace_id,
            span_id=self.random.randbytes(8),
            parent_span_id=parent.span_id if parent else b"",
            name=name,
            start_time_unix_nano=self._clock,
            end_time_unix_nano=self._clock + _SPAN_NANOSECONDS // 2,
            attributes=_key_values(attributes),
        )


def _agent_trace(writer: _Writer) -> list[Span]:
    question, answer, result = writer.text(40), writer.text(70), writer.text(50)
    tool, call_id = writer.random.choice(_TOOL_NAMES), writer.token("call_")
    call = {"tool_calls.0.tool_call.id": call_id, "tool_calls.0.tool_call.function.name": tool}
    call |= {
        "role": "assistant",
        "tool_calls.0.tool_call.function.arguments": json.dumps({"query": question}),
    }
    asked = [{"role": "system", "content": writer.text(80)}, {"role": "user", "content": question}]
    answered = [*asked, call, {"role": "tool", "tool_call_id": call_id, "content": result}]

    root = writer.span("POST /chat", None, _plain(writer))
    agent = writer.span("support", root, _openinference("AGENT", question, answer))
    retriever = writer.span(
        "search", agent, {**_openinference("RETRIEVER", question, ""), **_documents(writer)}
    )
    first = writer.span("ChatCompletion", agent, _model(writer, asked, call, "tool_calls"))
    run = writer.span(tool, agent, {**_openinference("TOOL", question, result), "tool.name": tool})
    closing = {"role": "assistant", "content": answer}
    last = writer.span("ChatCompletion", agent, _model(writer, answered, closing, "stop"))
    plain = [writer.span("GET", parent, _plain(writer)) for parent in (root, root, root, root)]
    return [retriever, first, run, last, agent, *plain, root]


def _labelled_trace(writer: _Writer) -> list[Span]:
    spans = _agent_trace(writer)
    session = _key_values({"session.id": f"session-{writer.traces // 5}"})
    for span in spans[:5]:
        span.attributes.extend(session)
    target = spans[2].name if writer.random.random() < 0.95 else writer.random.choice(_TOOL_NAMES)
    spans[4].attributes.extend(_key_values({"pickwatch.target": target}))
    return spans


def _plain(writer: _Writer) -> Attributes:
    return {
        "http.request.method": "GET",
        "url.full": f"https://backend.example/items/{writer.token('')}",
        "server.address": "backend.example",
        "server.port": 443,
        "http.response.status_code": 200,
        "network.protocol.version": "1.1",
    }


def _openinference(kind: str, given: str, returned: str) -> Attributes:
    return {"openinference.span.kind": kind, "input.value": given, "output.value": returned}


def _documents(writer: _Writer) -> Attributes:
    attributes: Attributes = {}
    for at in range(10):
        attributes[f"retrieval.documents.{at}.document.id"] = f"kb-{writer.random.randrange(100_000)}"
        attributes[f"retrieval.documents.{at}.document.score"] = 1 - (at + writer.random.random()) / 10
        attributes[f"retrieval.documents.{at}.document.content"] = writer.text(35)
    return attributes


def _model(writer: _Writer, inputs: list[dict[str, str]], output: dict[str, str], finish: str) -> Attributes:
    raw_output = json.dumps({"id": writer.token("chatcmpl-"), "choices": [{"finish_reason": finish}]})
    return {
        **_openinference("LLM", json.dumps({"model": "small"}), raw_output),
        **_SCHEMAS,
        "llm.model_name": "small",
        "llm.invocation_parameters": json.dumps({"model": "small", "temperature": 0}),
        **{
            f"llm.input_messages.{at}.message.{key}": value
            for at, message in enumerate(inputs)
            for key, value in message.items()
        },
        **{f"llm.output_messages.0.message.{key}": value for key, value in output.items()},
        "llm.finish_reason": finish,
        "llm.token_count.prompt": writer.random.randrange(2000),
        "llm.token_count.completion": writer.random.randrange(200),
    }


def _tool_trace(writer: _Writer) -> list[Span]:
    tool = writer.random.choice(_TOOL_NAMES)
    attributes: Attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool,
        "gen_ai.tool.call.id": writer.token("call_"),
        "gen_ai.tool.type": "function",
    }
    return [writer.span(f"execute_tool {tool}", None, attributes)]


def _chat_trace(writer: _Writer) -> list[Span]:
    question = writer.text(40)
    call = {"type": "tool_call", "id": writer.token("call_"), "name": writer.random.choice(_TOOL_NAMES)}
    output = {"role": "assistant", "parts": [{**call, "arguments": {"query": question}}]}
    attributes: Attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "small",
        "gen_ai.response.id": writer.token("chatcmpl-"),
        "gen_ai.usage.input_tokens": writer.random.randrange(2000),
        "gen_ai.tool.definitions": _DEFINITIONS,
        "gen_ai.input.messages": json.dumps(
            [{"role": "user", "parts": [{"type": "text", "content": question}]}]
        ),
        "gen_ai.output.messages": json.dumps([{**output, "finish_reason": "tool_call"}]),
    }
    return [writer.span("chat small", None, attributes)]


def _key_values(attributes: Attributes) -> list[KeyValue]:
    fields: dict[type, Any] = {str: "string_value", int: "int_value", float: "double_value"}
    return [
        KeyValue(key=key, value=AnyValue(**{fields[type(each)]: each})) for key, each in attributes.items()
    ]


def _request(spans: list[Span]) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    group = request.resource_spans.add()
    group.resource.attributes.extend(_key_values({"service.name": "support", "service.version": "1"}))
    scoped = group.scope_spans.add()
    scoped.scope.name = "workload"
    scoped.spans.extend(spans)
    return request


WORKLOADS: dict[str, tuple[Callable[[_Writer], list[Span]], int]] = {
    "A": (_agent_trace, 2),
    "B": (_tool_trace, 1),
    "C": (_chat_trace, 1),
    "E": (_labelled_trace, 2),
}
