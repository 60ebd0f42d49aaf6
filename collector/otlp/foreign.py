"""Says what a file or a request body seems to be, when it is not what was expected."""

import re
from typing import Any

from pickwatch.collector.dialects.values import fields_of, is_list

_USE_FILE_EXPORTER = "Use the Collector's file exporter"
_BY_BYTES = {
    rb"\A\s*\Z": "empty",
    rb"(?m)^\s*(Span|ScopeSpans) #\d": f"what the Collector's debug exporter prints. {_USE_FILE_EXPORTER}",
    rb"(?m)^\s+traceId: '": f"the output of JavaScript's console exporter. {_USE_FILE_EXPORTER}",
    rb"\APK\x03\x04": "a zip archive or a workbook. Unpack it",
    rb"\A.{0,4}\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it",
    rb"\APAR1": "Parquet. Save its rows as JSONL",
    rb"\ASQLite format": "a SQLite database. Export its spans as JSON",
    rb"(?i)\A\s*<(!doctype|html|\?xml)": "a web page, such as a login or an error",
    rb"\Aversion https://git-lfs": "a Git LFS pointer. Run `git lfs pull`",
    rb"\A[\w\"][\w .\"-]*([,;\t][\w .\"-]+)+\r?\n": "a table. Send labels or decisions with `pickwatch push`",
    rb"\A[^\x00-\x08\x0e-\x1a]*\Z": "text that is not JSON",
}
_USE_CONVERT = "Read it with `pickwatch convert`"
_BY_KEY = {
    "chosen": "a log of decisions. Send it with `pickwatch push`",
    "target": "labels. Send them with `pickwatch push`",
    "resourceMetrics": "OTLP metrics",
    "resourceLogs": "OTLP log records. Send them to /v1/logs",
    "resourceSpans": "OTLP spans. Send them to /v1/traces",
    "resource_spans": f"OTLP with its keys in snake case. {_USE_CONVERT}",
    "batches": f"a trace from Tempo. {_USE_CONVERT}",
    "processes": f"a trace from Jaeger. {_USE_CONVERT}",
    "observations": "a trace from Langfuse. `pickwatch convert` reads one that has its observations",
    "messages": f"a chat log. {_USE_CONVERT}",
}
_SNIFFED_BYTES = 2**16


def kind_of_bytes(body: bytes) -> str | None:
    """None if it may be protobuf."""
    head = body[:_SNIFFED_BYTES]
    if head.startswith(b"\n") and re.search(rb"[\x00-\x08\x0e-\x1a]", head):
        return None
    return next((kind for pattern, kind in _BY_BYTES.items() if re.search(pattern, head)), None)


def kind_of_json(value: Any) -> str:
    inner = fields_of(value).get("data") or value
    fields = fields_of(inner[0] if is_list(inner) and inner else inner)
    keys = ", ".join(f"`{key:.40}`" for key in list(fields)[:6])
    unknown = f"JSON of another kind, with the keys {keys}" if keys else "JSON with no records in it"
    return next((kind for key, kind in _BY_KEY.items() if key in fields), unknown)
