"""MCP spans that have no GenAI operation. Those that have one are read as GenAI."""

from typing import Final

from pickwatch.collector.dialects.common import outcomes
from pickwatch.collector.dialects.common.messages import call
from pickwatch.collector.dialects.common.options import Options
from pickwatch.collector.otlp.view import View
from pickwatch.monitor.traces.facts import SpanFact

METHOD: Final = "mcp.method.name"
_CALL: Final = "tools/call"


def read(span: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    if span.text(METHOD) != _CALL:
        return [fact]
    # The SDK's client span has the tool only in its name, and the server may export elsewhere.
    tool = span.text("gen_ai.tool.name") or span.name.partition(f"{_CALL} ")[2]
    return outcomes.record_run(fact, options, call(tool))
