"""LangSmith's runs, as its API and its exports give them. Each becomes the span that its SDK would send."""

from collections.abc import Iterator, Mapping
from typing import Any

from pickwatch.collector.dialects import langsmith
from pickwatch.collector.dialects.values import fields_of, items_of, text_of
from pickwatch.collector.files.values import batch_of, first, id_bytes, time_of
from pickwatch.collector.otlp.spans import Batch, SpanRecord, Status
from pickwatch.collector.otlp.view import STATUS_ERROR


def is_run(fields: Mapping[str, Any]) -> bool:
    return "run_type" in fields and "id" in fields and "inputs" in fields


def batches(root: Mapping[str, Any]) -> Iterator[Batch]:
    runs = [root]
    for run in runs:
        runs += map(fields_of, items_of(run.get("child_runs")))
        request = {**fields_of(first(run, "extra.invocation_params")), **fields_of(run.get("inputs"))}
        record = SpanRecord(
            id_bytes(run.get("trace_id") or first(root, "trace_id", "id"), 16),
            id_bytes(run.get("id"), 8),
            id_bytes(run.get("parent_run_id"), 8),
            {
                langsmith.KIND: run.get("run_type"),
                langsmith.INPUT: request,
                langsmith.OUTPUT: run.get("outputs"),
            },
            text_of(run.get("name")),
            time_of(run.get("start_time")),
            time_of(run.get("end_time")),
            status=Status(STATUS_ERROR if run.get("error") else 0),
        )
        yield batch_of(record, {}, langsmith.SCOPE)
