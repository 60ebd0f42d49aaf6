"""LangSmith's OpenTelemetry export: the inputs and outputs of a run, as the application gave them."""

from typing import Final

from pickwatch.collector.dialects import genai
from pickwatch.collector.dialects.common import outcomes, payloads
from pickwatch.collector.dialects.common.documents import record_retrieval
from pickwatch.collector.dialects.common.messages import call
from pickwatch.collector.dialects.common.options import Options
from pickwatch.collector.dialects.values import parsed
from pickwatch.collector.otlp.view import View
from pickwatch.monitor.traces.facts import SpanFact

SCOPE: Final = "langsmith"
KIND: Final = "langsmith.span.kind"
INPUT: Final = "gen_ai.prompt"
OUTPUT: Final = "gen_ai.completion"


def read(span: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    match span.text(KIND).lower():
        case "llm":
            choice = span.text("langsmith.metadata.tool_choice")
            tools = span.value("gen_ai.tool.definitions") or span.value("tools")
            parameters = {"tools": parsed(tools), "tool_choice": parsed(choice) or choice}
            # Langfuse gives them back under GenAI's keys.
            keys = (genai.INPUT, genai.OUTPUT) if genai.OUTPUT in span.attributes else (INPUT, OUTPUT)
            return payloads.read_model(span, fact, options, keys, parameters)
        case "tool":
            name = span.text("gen_ai.tool.name") or span.name
            run = call(name, span.text("gen_ai.tool.call.id"), span.value(INPUT))
            return outcomes.record_run(fact, options, run)
        case "retriever":
            return record_retrieval(span, fact, span.value(OUTPUT), options)
        case "":
            return genai.read(span, fact, options)
    return [fact]
