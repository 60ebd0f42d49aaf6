"""Some libraries are read by their scope, which exports and backends may have lost."""

from pickwatch.collector.dialects import adk, langsmith, mastra, mlflow
from pickwatch.collector.dialects.coding import claude_code, gemini_cli
from pickwatch.collector.otlp.spans import SpanRecord

_SIGNS = {
    langsmith.KIND: langsmith.SCOPE,
    mlflow.TYPE: mlflow.SCOPE,
    "gcp.vertex.agent.event_id": adk.SCOPE,
    "gen_ai.event.start_time": "strands",
    "mastra.span.type": mastra.SCOPE,
}


def scope_shown_by(record: SpanRecord) -> str:
    if record.name.startswith("claude_code."):
        return claude_code.SPANS
    if record.attributes.get("gen_ai.agent.name") == gemini_cli.SCOPE:
        return gemini_cli.SCOPE
    return next((scope for key, scope in _SIGNS.items() if key in record.attributes), "")
