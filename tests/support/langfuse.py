"""A local stand-in for Langfuse: its read routes, and how it turns OTLP spans into observations."""

import json
import re
import threading
from base64 import b64encode
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit
from uuid import uuid4

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.answering import Answering

PUBLIC_KEY, SECRET_KEY = "pk-lf-public", "sk-lf-hunter2"
# The first pair that a span has becomes its input and output. All of them leave its attributes.
MOVED = [
    ("langfuse.observation.input", "langfuse.observation.output"),
    ("ai.prompt.messages", "ai.response.toolCalls"),
    ("gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"),
    ("traceloop.entity.input", "traceloop.entity.output"),
    ("input.value", "output.value"),
    ("gen_ai.prompt", "gen_ai.completion"),
    ("llm.input_messages", "llm.output_messages"),
    ("gen_ai.input.messages", "gen_ai.output.messages"),
    ("gen_ai.tool.call.arguments", "gen_ai.tool.call.result"),
]
TOOL_KEYS = re.compile(r"ai\.prompt\.tools|gen_ai\.tool\.definitions|llm\.tools\.\d+\.tool\.json_schema")
TYPES = {"LLM": "GENERATION", "chat": "GENERATION", "execute_tool": "TOOL", "invoke_agent": "AGENT"}
TYPES |= {name: name.upper() for name in ("generation", "tool", "retriever", "agent", "chain")}
TYPES |= {name: name for name in ("TOOL", "RETRIEVER", "AGENT", "CHAIN")}
FIELD_GROUPS = {
    "core": ("id", "traceId", "startTime", "endTime", "parentObservationId", "type"),
    "basic": ("name", "level", "version", "environment", "sessionId"),
    "io": ("input", "output"),
    "metadata": ("metadata",),
    "model": ("modelParameters",),
    "trace_context": ("release",),
}


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def observations_of(body):
    for by_resource in ExportTraceServiceRequest.FromString(body).resource_spans:
        for by_scope in by_resource.scope_spans:
            for span in by_scope.spans:
                yield _observation(span, _plain(by_resource.resource.attributes), by_scope.scope.name)


def as_served(observation, api, groups=tuple(FIELD_GROUPS)):
    """v1 gives nested values. v2 gives the chosen groups, with raw text and dotted keys."""
    if api == "v1":
        return observation | {side: _loaded(observation.get(side)) for side in ("input", "output")}
    served = {name: observation.get(name) for group in groups for name in FIELD_GROUPS.get(group, ())}
    if "metadata" in served:
        length = None if "io" in groups else 200
        served["metadata"] = {key: _text(value)[:length] for key, value in _dotted(served["metadata"] or {})}
    return served | {side: _text(served[side]) for side in ("input", "output") if served.get(side)}


class Langfuse(ThreadingHTTPServer):
    """Version 4, or with `api="v1"` version 3. Each has only its own routes."""

    def __init__(self, api):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.api, self.page_size = api, 1_000
        self.observations, self.scores, self.requests = [], [], []
        self.failures = []  # a status and headers for each of the next requests
        self.patience = 10**9  # a query that reads a page larger than this times out
        self.url = f"http://127.0.0.1:{self.server_port}"

    def ingest(self, body):
        self.observations += observations_of(body)

    def score(self, name, value, trace, observation=None, source="ANNOTATION"):
        now = datetime.now(UTC).isoformat()
        kind = {bool: "BOOLEAN", str: "CATEGORICAL"}.get(type(value), "NUMERIC")
        score = {"id": uuid4().hex, "name": name, "value": value, "dataType": kind, "source": source}
        score |= {"timestamp": now, "updatedAt": now, "traceId": trace, "observationId": observation}
        self.scores.append(score)
        return score

    def answer(self, path, query):
        is_v2 = self.api == "v2"
        if path == ("/api/public/v2/observations" if is_v2 else "/api/public/observations"):
            return self._page(self._observations(query), query, 1_000 if is_v2 else 100)
        if path == ("/api/public/v3/scores" if is_v2 else "/api/public/v2/scores"):
            scores = [each for each in self.scores if _within(each["timestamp"], query.get("fromTimestamp"))]
            if ids := query.get("id" if is_v2 else "scoreIds"):
                scores = [each for each in scores if each["id"] in ids.split(",")]
            return self._page([_score(each, self.api, query) for each in scores], query, 100)
        return 404, {"message": "Not found"}

    def _observations(self, query):
        groups = ["core", *query.get("fields", "basic").split(",")]
        return [
            as_served(each, self.api, groups)
            for each in sorted(self.observations, key=lambda each: each["startTime"], reverse=True)
            if _within(each["startTime"], query.get("fromStartTime"), query.get("toStartTime"))
            and all(query.get(name) in (None, each.get(name)) for name in ("type", "environment", "traceId"))
        ]

    def _page(self, records, query, most):
        if int(query.get("limit", 50)) > most:
            return 400, {"message": "Invalid request data"}
        if int(query.get("limit", 50)) > self.patience:
            return 422, {"message": "Your query could not be completed", "error": "Request timed out"}
        size = min(int(query.get("limit", 50)), self.page_size)
        if self.api == "v1":
            at, meta = (int(query.get("page", 1)) - 1) * size, {"totalPages": -(-len(records) // size)}
        else:
            at = int(query.get("cursor", "+/0=")[2:-1])
            meta = {"cursor": f"+/{at + size}="} if at + size < len(records) else {}
        return 200, {"data": records[at : at + size], "meta": meta}


@contextmanager
def serving(monkeypatch, api="v2"):
    """A running server, which the environment names."""
    with Langfuse(api) as server:
        for name, value in (("BASE_URL", server.url), ("PUBLIC_KEY", PUBLIC_KEY), ("SECRET_KEY", SECRET_KEY)):
            monkeypatch.setenv(f"LANGFUSE_{name}", value)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(Answering):
    def do_GET(self):  # noqa: N802
        url, given, headers = urlsplit(self.path), self.headers["Authorization"], {}
        self.server.requests.append((url.path, query := dict(parse_qsl(url.query))))
        if self.server.failures:
            (status, headers), answer = self.server.failures.pop(0), {"message": f"not now, {given}"}
        elif given != "Basic " + b64encode(f"{PUBLIC_KEY}:{SECRET_KEY}".encode()).decode():
            status, answer = 401, {"message": f"Invalid credentials: {given}"}
        else:
            status, answer = self.server.answer(url.path, query)
        self.answer(status, headers, json.dumps(answer).encode())


def _score(score, api, query):
    if api == "v1":
        value = score["value"]
        return score | ({"value": 0, "stringValue": value} if isinstance(value, str) else {"value": +value})
    served = {name: value for name, value in score.items() if name not in ("traceId", "observationId")}
    subject = (
        {"kind": "trace", "id": score["traceId"]} if score["traceId"] else {"kind": "session", "id": "s"}
    )
    if score["observationId"]:
        subject = {"kind": "observation", "id": score["observationId"], "traceId": score["traceId"]}
    return served | ({"subject": subject} if "subject" in query.get("fields", "") else {})


def _within(time, since, until=None):
    read = datetime.fromisoformat
    return (not since or read(since) <= read(time)) and (not until or read(time) < read(until))


def _observation(span, resource, scope):
    attributes = _plain(span.attributes)
    given, output = _input_and_output(attributes, span.events)
    moved = (*(key for pair in MOVED for key in pair), "ai.response.text", "langfuse.observation.metadata")
    kept = {key: _text(value) for key, value in attributes.items() if not key.startswith(moved)}
    tools = [_loaded(kept.pop(key)) for key in list(kept) if TOOL_KEYS.fullmatch(key)]
    if tools := [_loaded(tool) for each in tools for tool in (each if isinstance(each, list) else [each])]:
        request = _loaded(given) or {}
        wrapper = {list: "messages", str: "prompt"}.get(type(request))
        request = {wrapper: request} if wrapper else request
        given = request | {"tools": max(request.get("tools") or [], tools, key=len)}
    metadata = {"resourceAttributes": resource, "scope": {"name": scope}}
    metadata |= _nested(attributes, "langfuse.observation.metadata") or {}
    kinds = ("langfuse.observation.type", "openinference.span.kind", "gen_ai.operation.name")
    kind = next((TYPES[attributes[key]] for key in kinds if attributes.get(key) in TYPES), None)
    return {
        "id": span.span_id.hex(),
        "traceId": span.trace_id.hex(),
        "parentObservationId": span.parent_span_id.hex() or None,
        "type": kind or ("GENERATION" if "gen_ai.response.model" in attributes else "SPAN"),
        "name": attributes.get("gen_ai.tool.name") or span.name,
        "startTime": iso(span.start_time_unix_nano / 1e9),
        "endTime": iso(span.end_time_unix_nano / 1e9),
        "level": "ERROR" if span.status.code == 2 else "DEFAULT",
        "version": resource.get("service.version"),
        "environment": "default",
        "modelParameters": _loaded(attributes.get("langfuse.observation.model.parameters")),
        "input": given,
        "output": output,
        "metadata": metadata | ({} if scope.startswith("langfuse-sdk") else {"attributes": kept}),
    }


def _input_and_output(attributes, events):
    if "ai.response.text" in attributes:
        text, calls = attributes["ai.response.text"], attributes.get("ai.response.toolCalls")
        both = {"role": "assistant", "content": text, "tool_calls": calls}
        return attributes.get("ai.prompt.messages"), both if calls else text
    by_role = [
        (event.name.split(".")[1], _plain(event.attributes)) for event in events if "gen_ai." in event.name
    ]
    named = dict(by_role)
    if "client" in named:
        attributes = {key: value for role, fields in by_role for key, value in fields.items()}
    elif "choice" in named:
        return [{"role": role, **fields} for role, fields in by_role if role != "choice"], named["choice"]
    pairs = ([attributes.get(key) or _nested(attributes, key) for key in pair] for pair in MOVED)
    return next(filter(any, pairs), (None, None))


def _nested(attributes, prefix):
    tree = {}
    for key, value in attributes.items():
        if key.startswith(f"{prefix}."):
            *path, last = key.removeprefix(f"{prefix}.").split(".")
            branch = tree
            for part in path:
                branch = branch.setdefault(part, {})
            branch[last] = value
    return _with_lists(tree) or None


def _with_lists(tree):
    if not isinstance(tree, dict):
        return tree
    if tree and all(map(str.isdigit, tree)):
        return [_with_lists(tree.get(str(at))) for at in range(max(map(int, tree)) + 1)]
    return {key: _with_lists(value) for key, value in tree.items()}


def _dotted(tree, prefix=""):
    for key, value in tree.items():
        yield from _dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def _plain(attributes):
    return {each.key: _value(each.value) for each in attributes}


def _value(value):
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(each) for each in value.array_value.values]
    return _plain(value.kvlist_value.values) if kind == "kvlist_value" else kind and getattr(value, kind)


def _text(value):
    return value if isinstance(value, str) else json.dumps(value)


def _loaded(value):
    try:
        return json.loads(value)
    except (TypeError, ValueError):
        return value
