"""OpenTelemetry GenAI, with the departures of the frameworks that build on it."""

from collections.abc import Sequence
from typing import Any, Final

from pickwatch.collector.dialects import adk, openllmetry, outcomes, strands, vercel
from pickwatch.collector.dialects.documents import record_listed
from pickwatch.collector.dialects.messages import (
    TRANSFER_TOOL,
    Call,
    call,
    calls_in,
    ends_in_tool_result,
)
from pickwatch.collector.dialects.requests import offer_of_tools
from pickwatch.collector.dialects.values import (
    fields_of,
    id_of,
    items_of,
    name_of,
    parsed,
    remembering,
)
from pickwatch.collector.otlp.view import View
from pickwatch.monitor.traces.facts import Ending, SpanFact

OPERATION: Final = "gen_ai.operation.name"
DETAILS_EVENT: Final = "gen_ai.client.inference.operation.details"
# LiteLLM writes the name of its own Python function.
MODEL_OPERATIONS: Final = {
    *("chat", "generate_content", "text_completion"),
    *("completion", "acompletion", "responses", "aresponses", "anthropic_messages"),
}

_INPUT: Final = "gen_ai.input.messages"
_OUTPUT: Final = "gen_ai.output.messages"
_DEFINITIONS: Final = "gen_ai.tool.definitions"
_FINISH_REASONS: Final = ("gen_ai.response.finish_reasons", "anthropic.message.stop_reason")
_DOCUMENT_LISTS: Final = {
    "retrieval": "gen_ai.retrieval.documents",
    "search_memory": "gen_ai.memory.records",
    "vector_db_retrieve": "traceloop.entity.output",
}
_SCOPES_WITH_POOL_ON_AGENT: Final = ("strands", "agent_framework")


def read(span: View, fact: SpanFact, scores: bool) -> list[SpanFact]:
    operation = span.text(OPERATION)
    if operation == "execute_tool":
        return _read_run(span, fact)
    if operation in MODEL_OPERATIONS:
        return _read_model(span, fact)
    if operation in _DOCUMENT_LISTS:
        fact.role = "retrieval"
        return record_listed(fact, _listing(_DOCUMENT_LISTS[operation], span), scores)
    if operation == "rerank":
        return vercel.read_rerank(span, fact, scores)
    if operation == "invoke_agent":
        fact.role, fact.agent = "agent", name_of(span.text("gen_ai.agent.name"))
        tools = _listing(_DEFINITIONS, span) or _listing(strands.AGENT_TOOLS, span)
        fact.pool_size = offer_of_tools(tools).pool_size
    return [fact]


def read_flattened(span: View, fact: SpanFact, scores: bool) -> list[SpanFact]:
    """A span of OpenLLMetry or LiteLLM that names no operation."""
    is_model = (span.text(openllmetry.REQUEST_TYPE) or "chat") in MODEL_OPERATIONS
    return _read_model(span, fact) if is_model else [fact]


def _read_model(span: View, fact: SpanFact) -> list[SpanFact]:
    attributes = span.attributes
    fact.ending = "failed" if span.failed else openllmetry.ending(span)
    fact.pool_on_agent = span.scope.startswith(_SCOPES_WITH_POOL_ON_AGENT)
    # Strands puts the messages in span events.
    facts = read_details(span, fact, () if _OUTPUT in attributes else span.events())
    if fact.picks == ():
        outcomes.doubt_lone_answer(span, fact, _INPUT)
    if "litellm.call_id" in attributes and openllmetry.is_overwritten(span, fact):
        fact.role, fact.picks, fact.pool_size, fact.gap = "other", None, None, "span_overwritten"
    elif "model_request_parameters" in attributes:
        outcomes.record_pseudo_tools(facts[0], _output_tools(span.text("model_request_parameters")))
    elif span.scope == adk.SCOPE:
        outcomes.record_pseudo_tools(facts[0], adk.PSEUDO_TOOLS)
    return facts


def read_details(holder: View, fact: SpanFact, events: Sequence[View] = ()) -> list[SpanFact]:
    """Read a model call from a span and its events, or from a log record of operation details."""
    fact.response_id = id_of(holder.text("gen_ai.response.id"))
    fact.ending = _ending(holder, fact.ending)
    offer = offer_of_tools(holder.text(_DEFINITIONS) or _listing(_DEFINITIONS, holder, *events))
    outcomes.record_offer(fact, offer, offer.pool_size or openllmetry.pool_size(holder))
    output = holder.text(_OUTPUT) or _listing(_OUTPUT, holder, *events)
    responses = _responses(holder, fact, parsed(output))
    if responses and all(responses):
        return outcomes.record_responses(fact, responses)

    if not (responses and any(responses)):
        responses = openllmetry.responses(holder) or responses or strands.responses(events)
    if responses and not all(responses):
        fact.after_tool = ends_in_tool_result(parsed(_listing(_INPUT, holder, *events)))
        if fact.after_tool is None:
            fact.after_tool = strands.after_tool(events) if events else openllmetry.after_tool(holder)
    unseen = "attribute_limit" if holder.overflowed else outcomes.why_unseen(output)
    return outcomes.record_responses(fact, responses, unseen)


def _ending(holder: View, known: Ending | None) -> Ending | None:
    if "error.type" in holder.attributes:
        return "failed"
    for key in _FINISH_REASONS:
        if known is None and key in holder.attributes:
            return outcomes.ending_of(holder.value(key))
    return known


def _responses(holder: View, fact: SpanFact, output: Any) -> list[list[Call]] | None:
    responses = []
    shows_content = False
    for message in map(fields_of, items_of(output)):
        calls = calls_in(message)
        responses.append(calls)
        shows_content = shows_content or bool(calls or message.get("parts") or message.get("content"))
        if "finish_reason" in message and fact.ending in (None, "call"):
            fact.ending = outcomes.ending_of(message["finish_reason"]) or fact.ending
    if not shows_content:
        return None  # a message with nothing in it may be a call that the library left out
    # Some libraries write a message for each item of one response, so only the request shows alternatives.
    if len(responses) > 1 and holder.value("gen_ai.request.choice.count") in (None, 1):
        return [[each for calls in responses for each in calls]]
    return responses


def _read_run(span: View, fact: SpanFact) -> list[SpanFact]:
    name = span.text("gen_ai.tool.name") or _tool_in_span_name(span)
    call_id = span.text("gen_ai.tool.call.id")
    if span.scope == adk.SCOPE:
        return adk.read_run(span, fact, name, call_id)
    arguments = span.value("gen_ai.tool.call.arguments") if name == TRANSFER_TOOL else None
    facts = outcomes.record_run(fact, call(name, call_id, arguments))
    if fact.picks and strands.is_output_tool(span):
        outcomes.record_pseudo_tools(fact, fact.picks)
    return facts


def _tool_in_span_name(span: View) -> str:
    operation, _, tool = span.name.partition(" ")
    return tool if operation == "execute_tool" else ""


def _listing(key: str, *holders: View) -> Any:
    """A list that may be JSON text or nested values, from the first that has it."""
    for holder in holders:
        if key in holder.attributes:
            return holder.text(key) or holder.value(key)
    return None


@remembering
def _output_tools(parameters: str) -> tuple[str, ...]:
    """pydantic-ai lists these among the tool definitions, and tells them apart only here."""
    tools = items_of(fields_of(parsed(parameters)).get("output_tools"))
    return tuple(filter(None, (name_of(fields_of(tool).get("name")) for tool in tools)))
