"""Undoes what Phoenix does to a span, so that the dialects read it as they would over OTLP.

Phoenix moves the kind out of the attributes, gives GenAI spans OpenInference twins of their keys, spreads
JSON values over several keys, and keeps neither the scope nor the count of dropped attributes.
"""

import re
from datetime import datetime
from typing import Any

from msgspec import Struct

from pickwatch.collector.dialects import adk, openinference
from pickwatch.collector.dialects.scopes import scope_shown_by
from pickwatch.collector.dialects.table import BY_SCOPE, DIALECTS
from pickwatch.collector.otlp.spans import EventRecord, SpanRecord, Status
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

_SPREAD = re.compile(r"(.*?(?:metadata|tool\.parameters|prompt_template\.variables))\..*")
_RANKINGS = ("retrieval.documents.", "reranker.output_documents.")
_SCOPES_BY_KEY = {
    "gcp.vertex.agent.": adk.SCOPE,
    "gen_ai.event.start_time": "strands",
    "agent_framework.": "agent_framework",
    "litellm.": "litellm",
    "anthropic.": "anthropic",
    "mcp.": "mcp",
    "logfire.": "pydantic-ai",
    "model_request_parameters": "pydantic-ai",
    "traceloop.": "traceloop",
}
_SCOPES_BY_NAME = {
    "FinalAnswerTool": "openinference.instrumentation.smolagents",
    "submit.__call__": "openinference.instrumentation.dspy",
    "finish.__call__": "openinference.instrumentation.dspy",
}


class _Context(Struct):
    trace_id: str
    span_id: str


class _Event(Struct):
    name: str = ""
    timestamp: datetime | None = None
    attributes: dict[str, Any] | None = None


class _PhoenixSpan(Struct):
    context: _Context
    name: str | None = None
    span_kind: str | None = None
    parent_id: str | None = None
    start_time: datetime | None = None
    end_time: datetime | None = None
    status_code: str | None = None
    attributes: dict[str, Any] | None = None
    events: list[_Event] | None = None


def span_from(fields: Any, service: str | None) -> PulledSpan:
    span = shaped(fields, _PhoenixSpan)
    attributes = dict(flattened(span.attributes))
    is_genai = _has_twins(attributes)
    if span.span_kind not in (None, "UNKNOWN") and not is_genai:
        attributes[openinference.KIND] = span.span_kind
    is_full = _was_full(attributes, is_genai)
    if is_full and "output.value" in attributes:
        # The SDK may have evicted the top documents, and Phoenix numbers the rest from 0 again.
        attributes = {key: value for key, value in attributes.items() if not key.startswith(_RANKINGS)}
    record = SpanRecord(
        trace_id_of(span.context.trace_id),
        span_id_of(span.context.span_id),
        span_id_of(span.parent_id) if span.parent_id else b"",
        attributes,
        span.name or "",
        nanoseconds(span.start_time),
        nanoseconds(span.end_time),
        dropped_attributes_count=int(is_full),
        status=Status(STATUS_ERROR if span.status_code == "ERROR" else 0),
        events=[EventRecord(e.name, e.attributes or {}, nanoseconds(e.timestamp)) for e in span.events or ()],
    )
    resource = {"service.name": service} | {
        key: attributes[key] for key in ("service.name", "service.version") if key in attributes
    }
    return PulledSpan(f"phoenix:{span.context.span_id}", record, resource, _scope(record, is_genai))


def _has_twins(attributes: dict[str, Any]) -> bool:
    """Whether the span's OpenInference keys are Phoenix's own. Those never hold the request's tool choice."""
    return (
        any(mark in attributes for mark in DIALECTS if mark != openinference.KIND)
        and any(key.startswith("gen_ai.") for key in attributes)
        and '"tool_choice"' not in str(attributes.get("llm.invocation_parameters"))
    )


def _was_full(attributes: dict[str, Any], is_genai: bool) -> bool:
    if is_genai:  # the twins spoil the count, but only a flattened list of tools can fill such a span
        return len(attributes) >= FULL_SPAN.start and "llm.request.functions.0.name" in attributes
    return (
        len(attributes) >= FULL_SPAN.start
        and len({_SPREAD.sub(r"\1", key) for key in attributes}) in FULL_SPAN
    )


def _scope(span: SpanRecord, is_genai: bool) -> str:
    """A guess at the library, from which the dialects know pseudo tools, and two spans of one call."""
    if (shown := scope_shown_by(span)) in BY_SCOPE:
        return shown
    if not is_genai:
        return _SCOPES_BY_NAME.get(span.name, "")
    keys = "\n" + "\n".join(span.attributes)
    return next((scope for key, scope in _SCOPES_BY_KEY.items() if f"\n{key}" in keys), "gen_ai")
