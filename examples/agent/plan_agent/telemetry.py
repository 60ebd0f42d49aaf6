"""Spans for the sidecar, from stock OpenInference instrumentors, and a record of each conflict."""

import json
import logging

from openinference.instrumentation.langchain import LangChainInstrumentor
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.util.types import AttributeValue

from plan_agent.evidence import Evidence
from plan_agent.settings import Settings

tracer = trace.get_tracer("plan_agent")
_log = logging.getLogger("plan_agent")


def instrument(settings: Settings) -> None:
    """Once in a process. A scripted model gets a selector of its own, to stay out of real verdicts."""
    service = "plan-agent-SIMULATED" if settings.script else "plan-agent"
    resource = Resource.create({"service.name": service, "service.version": settings.library})
    provider = TracerProvider(resource=resource)
    if settings.otlp:
        provider.add_span_processor(
            BatchSpanProcessor(OTLPSpanExporter(f"{settings.otlp.rstrip('/')}/v1/traces"))
        )
    trace.set_tracer_provider(provider)
    LangChainInstrumentor().instrument()
    OpenAIInstrumentor().instrument()


def report_conflict(evidence: Evidence, stamp: str | None) -> None:
    """One JSON line and one span event. Neither holds the user's text."""
    resolution = evidence.resolution
    facts: dict[str, AttributeValue] = {
        "confidence": resolution.good_confidence,
        "credible_interval": resolution.good_credible_interval,
        "effective_sample_size": resolution.effective_sample_size,
        "levels": resolution.levels,
        "simulated": stamp is not None,
    }
    span = trace.get_current_span()
    span.add_event("conflict", facts | {f"signals.{name}": value for name, value in evidence.signals.items()})
    trace_id = trace.format_trace_id(span.get_span_context().trace_id)
    _log.warning(
        json.dumps({"event": "conflict", "trace_id": trace_id, **facts, "signals": evidence.signals})
    )
