"""Google ADK: its tool spans, and the `call_llm` span of schema 1 that holds the raw request and response."""

from typing import Final

from pickwatch.collector.dialects.common import outcomes
from pickwatch.collector.dialects.common.messages import TRANSFER_TOOL, Call, calls_in, ends_in_tool_result
from pickwatch.collector.dialects.common.options import Options
from pickwatch.collector.dialects.common.requests import offer_of_request
from pickwatch.collector.dialects.values import fields_of, parsed
from pickwatch.collector.otlp.view import View
from pickwatch.monitor.traces.facts import SpanFact

SCOPE: Final = "gcp.vertex.agent"
REQUEST: Final = "gcp.vertex.agent.llm_request"
PSEUDO_TOOLS: Final = ("set_model_response",)
_SUMMARY_OF_PARALLEL_CALLS: Final = "(merged tools)"


def read(span: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    request, output = parsed(span.text(REQUEST)), span.text("gcp.vertex.agent.llm_response")
    response = fields_of(parsed(output))
    failed = span.failed or bool(response.get("error_code"))
    fact.ending = "failed" if failed else outcomes.ending_of(response.get("finish_reason"))
    fact.after_tool = ends_in_tool_result(fields_of(request).get("contents"))
    outcomes.record_offer(fact, offer_of_request(request))
    content = None if response.get("partial") else fields_of(response.get("content"))
    responses = [calls_in(content)] if content else None
    facts = outcomes.record_responses(fact, options, responses, outcomes.why_unseen(output))
    outcomes.record_pseudo_tools(fact, PSEUDO_TOOLS)
    return facts


def read_run(fact: SpanFact, options: Options, run: Call) -> list[SpanFact]:
    if run.name == _SUMMARY_OF_PARALLEL_CALLS:
        return [fact]
    if run.name == TRANSFER_TOOL:
        run.name = None  # the choice is hidden with the arguments
    facts = outcomes.record_run(fact, options, run)
    outcomes.record_pseudo_tools(fact, PSEUDO_TOOLS)
    return facts
