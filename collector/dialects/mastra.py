"""Mastra, whose `chat` span has no output. The span of the step around it has the text and the calls."""

from typing import Final

from pickwatch.collector.dialects.common import payloads
from pickwatch.collector.dialects.common.options import Options
from pickwatch.collector.otlp.view import View
from pickwatch.monitor.traces.facts import SpanFact

SCOPE: Final = "@mastra/"
STEP_OUTPUT: Final = "mastra.model_step.output"


def read_step(span: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    fact.pool_on_agent = True
    facts = payloads.read_model(span, fact, options, ("mastra.model_step.input", STEP_OUTPUT), {})
    index = span.value("mastra.model_step.step_index")
    if index not in (None, 0, "0"):
        fact.after_tool = True  # the input is a summary, which may leave the results out
    return facts
