"""MLflow Tracing, which writes every attribute as JSON text, a plain string included."""

from typing import Any, Final

from pickwatch.collector.dialects.common import outcomes, payloads
from pickwatch.collector.dialects.common.documents import record_retrieval
from pickwatch.collector.dialects.common.messages import call
from pickwatch.collector.dialects.common.options import Options
from pickwatch.collector.dialects.values import fields_of, parsed, text_of
from pickwatch.collector.otlp.view import View
from pickwatch.monitor.traces.facts import SpanFact

SCOPE: Final = "mlflow.tracing.provider"
TYPE: Final = "mlflow.spanType"
INPUT: Final = "mlflow.spanInputs"
OUTPUT: Final = "mlflow.spanOutputs"


def read(span: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    match text_of(decoded(span.value(TYPE))):
        case "CHAT_MODEL" | "LLM":
            given = fields_of(parsed(span.value("invocation_params")))  # LangChain's
            parameters = {"tools": parsed(span.value("mlflow.chat.tools")), **given}
            return payloads.read_model(span, fact, options, (INPUT, OUTPUT), parameters)
        case "TOOL":
            run = call(span.name, decoded(span.value("tool_call_id")), span.value(INPUT))
            return outcomes.record_run(fact, options, run)
        case "RETRIEVER":
            return record_retrieval(span, fact, span.value(OUTPUT), options)
        case "AGENT":
            fact.role = "agent"
    return [fact]


def decoded(value: Any) -> Any:
    """A span that was written through OpenTelemetry's own API has plain text."""
    inner = parsed(value)
    return value if inner is None and value != "null" else inner
