"""What a recording keeps of a span or a log record, as a line of OTLP JSON."""

import json
import re
from collections.abc import Mapping
from typing import Any

from pickwatch.collector.content.requests import DEFINITIONS, INSTRUCTIONS, query_in
from pickwatch.collector.dialects import genai, langsmith, logs, mlflow, openinference, strands
from pickwatch.collector.dialects.table import CONVERSATION_KEYS
from pickwatch.collector.dialects.values import is_list, parsed
from pickwatch.collector.otlp.view import STATUS_ERROR, View
from pickwatch.events.calls import Json
from pickwatch.monitor.traces.facts import Origin, SpanFact
from pickwatch.monitor.traces.naming import kind_of

ROUTING = ("retrieval", "stated")
# The attributes of a model call. Any other, such as a user's id, a URL or a header, is left out.
_OF_A_CALL = re.compile(
    r"(llm|input|output|gen_ai|openinference|anthropic\.message|gcp\.vertex\.agent)\."
    r"|ai\.(operationId|prompt|response)|langfuse\.observation\.(type|input|output|model|level|metadata\.finish)"
    r"|mlflow\.(span|chat)|langsmith\.(span|metadata\.tool_choice)|mastra\.model_step|invocation_params$|tools$"
    r"|litellm\.(call_id|request\.tools)|model_request_parameters|error\.type"
)
_OF_AN_AGENT = (openinference.KIND, genai.OPERATION, DEFINITIONS, INSTRUCTIONS, strands.AGENT_TOOLS)
_STATED = ("tag", "selector", "query_id", "conversation_id", "forced")
# Some libraries record the client's settings among a request's parameters.
_CREDENTIAL = re.compile(
    r"api.?key|headers|authorization|secret|password|credentials|(auth|access|session|ad)_token$",
    re.IGNORECASE,
)
_PARAMETERS = (
    *("llm.invocation_parameters", "input.value", "output.value", "gcp.vertex.agent.llm_request"),
    *("langfuse.observation.input", "langfuse.observation.model.parameters", "invocation_params"),
    *(DEFINITIONS, mlflow.INPUT, langsmith.INPUT),
)
# Beneath these, such a name is a tool's parameter or a part of the conversation, which must stay whole.
_VERBATIM = ("properties", "$defs", "messages", "input", "contents", "content", "tool_calls")


def span_line(span: View, fact: SpanFact) -> bytes:
    """A span that picks nothing keeps only its place in the trace, and what the calls beneath inherit."""
    record, is_call = span.record, fact.role == "model"
    stated = {f"pickwatch.{name}": getattr(fact.statement, name, None) for name in _STATED}
    attributes = {CONVERSATION_KEYS[0]: fact.conversation_id, **stated}
    if is_call:
        attributes |= _of_a_call(span)
    elif fact.role == "agent":
        attributes |= {key: span.value(key) for key in _OF_AN_AGENT}
    if fact.picks is not None and fact.role in ROUTING:  # its query and its pick, and no document
        attributes |= {"input.value": query_in(plain_attributes(span)), "pickwatch.kind": kind_of(fact)}
        attributes |= {"pickwatch.chosen": list(fact.picks) or "", "pickwatch.pool_size": fact.pool_size}
    events = [each for each in span.events() if each.name.startswith("gen_ai.")] if is_call else []
    fields = {
        "parentSpanId": record.parent_span_id.hex(),
        "name": span.name if is_call else "",
        "startTimeUnixNano": str(int(record.start_time_unix_nano)),  # the SDK's reader may give a float
        "endTimeUnixNano": str(int(record.end_time_unix_nano)),
        "attributes": _pairs({key: _without_credentials(key, value) for key, value in attributes.items()}),
        "droppedAttributesCount": int(span.overflowed),
        "status": {"code": STATUS_ERROR if span.failed else 0},
        "events": [{"name": each.name, "attributes": _pairs(plain_attributes(each))} for each in events],
    }
    return _line("Spans", "spans", span, fact.origin, fields)


def log_line(log: View, origin: Origin) -> bytes:
    fields = {
        "timeUnixNano": str(log.record.time_unix_nano or log.record.observed_time_unix_nano),
        "eventName": logs.event_name(log),
        "body": _value(log.body()),
        "attributes": _pairs(
            {key: _without_credentials(key, value) for key, value in _of_a_call(log).items()}
        ),
    }
    return _line("Logs", "logRecords", log, origin, fields)


def plain_attributes(view: View) -> Json:
    return {key: view.value(key) for key in view.attributes if isinstance(key, str)}


def _of_a_call(view: View) -> Json:
    return {
        key: value
        for key, value in plain_attributes(view).items()
        if _OF_A_CALL.match(key) and not _CREDENTIAL.search(key)
    }


def _without_credentials(key: str, value: Any) -> Any:
    if key not in _PARAMETERS and not key.endswith(".tool.json_schema"):
        return value
    if not isinstance(value, str):
        return _scrubbed(value)
    given = parsed(value)
    return value if (scrubbed := _scrubbed(given)) == given else json.dumps(scrubbed)


def _scrubbed(value: Any) -> Any:
    if isinstance(value, dict):
        kept = ((key, each) for key, each in value.items() if not _CREDENTIAL.search(key))
        return {key: each if key in _VERBATIM else _scrubbed(each) for key, each in kept}
    return list(map(_scrubbed, value)) if isinstance(value, list) else value


def _line(signal: str, records: str, view: View, origin: Origin, fields: Json) -> bytes:
    """The resource has the tag that the sidecar's settings gave, so reading it back needs no settings."""
    resource = {
        "service.name": origin.service,
        "pickwatch.selector": origin.selector,
        "pickwatch.tag": origin.tag,
    }
    record = {"traceId": view.record.trace_id.hex(), "spanId": view.record.span_id.hex(), **fields}
    scoped = {"scope": {"name": view.scope}, records: [record]}
    group = {"resource": {"attributes": _pairs(resource)}, f"scope{signal}": [scoped]}
    return json.dumps({f"resource{signal}": [group]}, separators=(",", ":")).encode() + b"\n"


def _pairs(attributes: Mapping[str, Any]) -> list[Json]:
    return [{"key": key, "value": _value(value)} for key, value in attributes.items() if value is not None]


def _value(value: Any) -> Json:
    if is_list(value):
        return {"arrayValue": {"values": list(map(_value, value))}}
    if isinstance(value, Mapping):
        return {"kvlistValue": {"values": _pairs(value)}}
    field = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}.get(type(value))
    return {field: value} if field else {}
