"""Spring AI, whose tool spans have keys of their own. Its model spans are GenAI, with no content."""

from typing import Final

from pickwatch.collector.dialects.common import outcomes
from pickwatch.collector.dialects.common.messages import call
from pickwatch.collector.dialects.common.options import Options
from pickwatch.collector.otlp.view import View
from pickwatch.monitor.traces.facts import SpanFact

TOOL: Final = "spring.ai.tool.definition.name"
MODEL_TOOLS: Final = "spring.ai.model.request.tool.names"


def read_run(span: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    run = call(
        span.text(TOOL), span.text("spring.ai.tool.call.id"), span.text("spring.ai.tool.call.arguments")
    )
    return outcomes.record_run(fact, options, run)
