"""Undoes what Langfuse does to a span, so that the dialects read it as they would over OTLP.

Langfuse moves messages to `input` and `output`, adds the tool definitions to the input, and keeps the other
attributes as text in the metadata. Of a span from its own SDK it keeps no attributes at all.
"""

import json
from collections.abc import Mapping
from datetime import datetime
from functools import cached_property
from typing import Any

from msgspec import Struct

from pickwatch.collector.dialects import adk, genai, langfuse, openinference, openllmetry, vercel
from pickwatch.collector.dialects.table import DIALECTS
from pickwatch.collector.dialects.values import fields_of, is_list, items_of, parsed, text_of
from pickwatch.collector.otlp.spans import SpanRecord, Status
from pickwatch.collector.otlp.view import STATUS_ERROR
from pickwatch.collector.pull.source import (
    FULL_SPAN,
    PulledSpan,
    flattened,
    nanoseconds,
    shaped,
    span_id_of,
    trace_id_of,
)

_GROUPS = ("attributes", "resourceAttributes", "scope")
# The attributes that the dialects need as numbers or lists, by how their keys end.
_NOT_TEXT = (".choice.count", ".tools.declared", ".score", "ai.prompt.tools", "ai.documents", "ai.ranking")


class _LangfuseObservation(Struct, rename="camel"):
    id: str
    type: str
    trace_id: str | None = None
    parent_observation_id: str | None = None
    name: str | None = None
    start_time: datetime | None = None
    end_time: datetime | None = None
    level: str | None = None
    version: str | None = None
    release: str | None = None
    session_id: str | None = None
    input: Any = None
    output: Any = None
    metadata: Any = None
    model_parameters: Any = None


class _Moved(Struct, dict=True):
    """What was taken out of the attributes."""

    input: Any
    output: Any

    @cached_property
    def given(self) -> Any:
        return parsed(self.input)

    @property
    def tools(self) -> Any:
        return fields_of(self.given).get("tools") or None

    @property
    def messages(self) -> Any:
        return fields_of(self.given).get("messages") or (self.given if is_list(self.given) else None)


def span_from(fields: Any) -> PulledSpan | None:
    """None for an observation that is still running, whose output may yet come."""
    seen = shaped(fields, _LangfuseObservation)
    attributes, resource, scope, own = _grouped(seen.metadata)
    if seen.type in ("GENERATION", "RETRIEVER") and not (seen.end_time or seen.output or attributes):
        return None
    library = text_of(scope.get("name"))
    moved = _Moved(seen.input, seen.output)
    restored = _restored(attributes, moved, library) or _native(seen, attributes, own)
    attributes = {
        key: value
        for key, value in {"session.id": seen.session_id, **own, **restored, **attributes}.items()
        if value is not None
    }
    record = SpanRecord(
        trace_id_of(seen.trace_id or seen.id),
        span_id_of(seen.id),
        span_id_of(seen.parent_observation_id) if seen.parent_observation_id else b"",
        attributes,
        seen.name or "",
        nanoseconds(seen.start_time),
        nanoseconds(seen.end_time),
        dropped_attributes_count=int(_has_lost_keys(attributes)),
        status=Status(STATUS_ERROR if seen.level == "ERROR" else 0),
    )
    resource = {"service.version": seen.version or seen.release, **resource}
    return PulledSpan(f"langfuse:{seen.id}", record, resource, library)


def _grouped(metadata: Any) -> list[dict[str, Any]]:
    """The attributes, the resource, the scope and the rest. Langfuse 3 nests them, and 4 has dotted keys."""
    nested = {
        key: parsed(value) if key in _GROUPS else value for key, value in fields_of(parsed(metadata)).items()
    }
    groups: dict[str, dict[str, Any]] = {group: {} for group in (*_GROUPS, "")}
    for path, value in flattened(nested):
        group, _, key = path.partition(".")
        if group not in _GROUPS:
            group, key = "", path
        is_list_of_picks = key == "pickwatch.chosen" and text_of(value).startswith('["')
        groups[group][key] = parsed(value) if key.endswith(_NOT_TEXT) or is_list_of_picks else value
    return list(groups.values())


def _restored(attributes: Mapping[str, Any], moved: _Moved, library: str) -> dict[str, Any]:
    """The moved attributes, under the names of the span's own dialect."""
    if openinference.KIND in attributes:
        return _openinference(attributes, moved)
    if vercel.OPERATION in attributes:
        return _vercel(attributes, moved)
    if genai.OPERATION in attributes or openllmetry.REQUEST_TYPE in attributes:
        return _genai(moved)
    if library == adk.SCOPE and "contents" in fields_of(moved.given):
        return {adk.REQUEST: _text(moved.input), "gcp.vertex.agent.llm_response": _text(moved.output)}
    return {}


def _native(
    seen: _LangfuseObservation, attributes: Mapping[str, Any], own: Mapping[str, Any]
) -> dict[str, Any]:
    if attributes and (seen.type == "SPAN" or not attributes.keys().isdisjoint(DIALECTS)):
        return {}
    fields = {"input": seen.input, "output": seen.output, "model.parameters": seen.model_parameters}
    fields |= {f"metadata.{key}": value for key, value in own.items()}
    return {langfuse.TYPE: seen.type} | {
        f"langfuse.observation.{key}": value for key, value in fields.items()
    }


def _openinference(attributes: Mapping[str, Any], moved: _Moved) -> dict[str, Any]:
    raw = {"input.value": _text(moved.input), "output.value": _text(moved.output)}
    if attributes[openinference.KIND] != "LLM":
        return raw
    tools = {f"llm.tools.{at}.tool.json_schema": "" for at in range(len(items_of(moved.tools)))}
    # The flattened messages are kept only where the span had no raw request or response.
    if "output.mime_type" in attributes or not _are_messages(parsed(moved.output)):
        # An input that Langfuse made up to hold the tools has only those that fitted on the span.
        return tools | raw | ({} if "input.mime_type" in attributes else {"input.value": None})
    given = flattened(moved.messages, "llm.input_messages", lists=True)
    return tools | dict(given) | dict(flattened(parsed(moved.output), "llm.output_messages", lists=True))


def _are_messages(value: Any) -> bool:
    return any("message" in fields_of(each) for each in items_of(value))


def _has_lost_keys(attributes: Mapping[str, Any]) -> bool:
    """Whether an OpenInference model span lacks messages, or may. Its raw response is then read first."""
    is_model = attributes.get(openinference.KIND) == "LLM"
    has_messages = any(key.startswith("llm.output_messages.") for key in attributes)
    return is_model and (len(attributes) in FULL_SPAN if has_messages else "output.value" in attributes)


def _vercel(attributes: Mapping[str, Any], moved: _Moved) -> dict[str, Any]:
    restored = {"ai.prompt.messages": _text(moved.messages), "ai.prompt.tools": moved.tools}
    # Text and calls share one field, so only the finish reason tells calls from an answer that is JSON.
    if attributes.get("ai.response.finishReason") != "tool-calls":
        is_both = {"role", "content", "tool_calls"} == fields_of(parsed(moved.output)).keys()
        if not is_both:
            return restored | {"ai.response.text": moved.output}
    output = parsed(moved.output)
    return restored | {"ai.response.toolCalls": fields_of(output).get("tool_calls") or output}


def _genai(moved: _Moved) -> dict[str, Any]:
    output = parsed(moved.output)
    return {
        "gen_ai.tool.definitions": moved.tools,
        "gen_ai.tool.call.arguments": moved.input,
        "traceloop.entity.output": moved.output,
        "gen_ai.input.messages": _messages(moved.messages),
        "gen_ai.output.messages": _messages([output] if fields_of(output) else output),
    }


def _messages(messages: Any) -> list[Mapping[str, Any]] | None:
    """Messages that were span events or flattened attributes have their parts as JSON text."""
    return [
        {**each, "parts": parts} if is_list(parts := _parts(each)) else each
        for each in map(fields_of, items_of(messages))
    ] or None


def _parts(message: Mapping[str, Any]) -> Any:
    # What a model said is never searched for calls, so that it cannot forge one.
    is_prompt = message.get("role") in ("user", "tool")
    return parsed(message.get("message") or (message.get("content") if is_prompt else None))


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)
