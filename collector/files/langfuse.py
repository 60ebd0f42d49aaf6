"""Langfuse's observations, as its API, its download button and its exports give them."""

import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from pickwatch.collector.dialects.values import fields_of, parsed, text_of
from pickwatch.collector.files.values import first, id_bytes, time_of
from pickwatch.collector.otlp.spans import Batch
from pickwatch.collector.otlp.view import View
from pickwatch.collector.pull.langfuse_spans import span_from

_TYPES = (
    "SPAN",
    "GENERATION",
    "EVENT",
    "AGENT",
    "TOOL",
    "CHAIN",
    "RETRIEVER",
    "EVALUATOR",
    "EMBEDDING",
    "GUARDRAIL",
)


def is_observation(fields: Mapping[str, Any]) -> bool:
    is_placed = "id" in fields and ("traceId" in fields or "trace_id" in fields)
    return is_placed and fields.get("type") in _TYPES and "attributes" not in fields


def batches(row: Mapping[str, Any]) -> Iterator[Batch]:
    fields = {
        **row,
        "traceId": id_bytes(first(row, "traceId", "trace_id"), 16).hex(),
        "parentObservationId": first(row, "parentObservationId", "parent_observation_id"),
        "startTime": _time(first(row, "startTime", "start_time")),
        "endTime": _time(first(row, "endTime", "end_time")),
        "sessionId": first(row, "sessionId", "session_id"),
        "modelParameters": first(row, "modelParameters", "model_parameters"),
        "metadata": _metadata(row.get("metadata")),
        # The download button writes JSON text as a JSON string.
        **{key: text_of(parsed(row.get(key))) or row.get(key) for key in ("input", "output")},
    }
    if span := span_from(fields):
        yield Batch(View(span.resource), span.scope, [span.record])


def _metadata(given: Any) -> dict[str, Any]:
    """Langfuse parses an attribute that is JSON text, and the dialects know it whole, under its own key."""
    metadata = dict(fields_of(parsed(given)))
    if attributes := fields_of(parsed(metadata.get("attributes"))):
        metadata["attributes"] = {
            key: json.dumps(value) if isinstance(value, Mapping) else value
            for key, value in attributes.items()
        }
    return metadata


def _time(value: Any) -> datetime | None:
    return datetime.fromtimestamp(time / 1e9, UTC) if (time := time_of(value)) else None
