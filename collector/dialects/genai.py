"""OpenTelemetry GenAI, with the departures of the frameworks that build on it."""

from typing import Any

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
    is_cut_json,
    items_of,
    name_of,
    parsed,
    remembering,
)
from pickwatch.collector.spans import View
from pickwatch.monitor.facts import Gap, SpanFact

OPERATION = "gen_ai.operation.name"
DETAILS_EVENT = "gen_ai.client.inference.operation.details"
# LiteLLM writes the name of its own Python function.
MODEL_OPERATIONS = {
    *("chat", "generate_content", "text_completion"),
    *("completion", "acompletion", "responses", "aresponses", "anthropic_messages"),
}

_INPUT = "gen_ai.input.messages"
_OUTPUT = "gen_ai.output.messages"
_DEFINITIONS = "gen_ai.tool.definitions"
_FINISH_REASONS = ("gen_ai.response.finish_reasons", "anthropic.message.stop_reason")
_CONTENT_KEYS = ("parts", "content", "tool_calls", "function_call")
_DOCUMENT_LISTS = {
    "retrieval": "gen_ai.retrieval.documents",
    "search_memory": "gen_ai.memory.records",
    "vector_db_retrieve": "traceloop.entity.output",
}
_SCOPES_WITH_POOL_ON_AGENT = ("strands", "agent_framework")


def read(span: View, fact: SpanFact, scores: bool) -> list[SpanFact]:
    operation = span.text(OPERATION)
    if operation == "execute_tool":
        return _read_run(span, fact)
    if operation in MODEL_OPERATIONS:
        return read_model(span, fact, scores)
    if operation in _DOCUMENT_LISTS:
        fact.role = "retrieval"
        return record_listed(fact, _listing(span, _DOCUMENT_LISTS[operation]), scores)
    if operation == "rerank":
        return vercel.read_rerank(span, fact, scores)
    if operation == "invoke_agent":
        fact.role, fact.agent = "agent", name_of(span.text("gen_ai.agent.name"))
        tools = _listing(span, _DEFINITIONS) or _listing(span, strands.AGENT_TOOLS)
        fact.pool_size = offer_of_tools(tools).pool_size
    return [fact]


def read_model(span: View, fact: SpanFact, scores: bool) -> list[SpanFact]:
    failed = span.failed or "error.type" in span.attributes
    fact.ending = "failed" if failed else openllmetry.ending(span)
    fact.pool_on_agent = span.scope.startswith(_SCOPES_WITH_POOL_ON_AGENT)
    # Strands puts the messages in span events, and nothing else does.
    holders = [span] if _OUTPUT in span.attributes else [span, *span.events()]
    facts = read_details(holders, fact, flattened=True)
    if "litellm.call_id" in span.attributes and openllmetry.is_overwritten(span, fact):
        fact.role, fact.picks, fact.pool_size, fact.gap = "other", None, None, "span_overwritten"
    elif "model_request_parameters" in span.attributes:
        outcomes.record_pseudo_tools(facts[0], _output_tools(span.text("model_request_parameters")))
    elif span.scope == adk.SCOPE:
        outcomes.record_pseudo_tools(facts[0], adk.PSEUDO_TOOLS)
    return facts


def read_details(holders: list[View], fact: SpanFact, flattened: bool = False) -> list[SpanFact]:
    """Read a model call from a span and its events, or from a log record of operation details."""
    first = holders[0]
    fact.response_id = id_of(first.text("gen_ai.response.id"))
    for key in _FINISH_REASONS:
        if fact.ending is None and key in first.attributes:
            fact.ending = outcomes.ending_of(first.value(key))
    offer = offer_of_tools(_held(holders, _DEFINITIONS))
    is_flattened = flattened and offer.pool_size is None
    outcomes.record_offer(fact, offer, openllmetry.pool_size(first) if is_flattened else None)
    output = _held(holders, _OUTPUT)
    responses = _responses(first, fact, parsed(output))
    unseen: Gap = "output_truncated" if responses is None and is_cut_json(output) else "output_hidden"
    if flattened and not (responses and any(responses)):
        responses = openllmetry.responses(first) or responses or strands.responses(holders[1:])
        unseen = "attribute_limit" if first.overflowed else unseen
    if responses and not all(responses):
        fact.after_tool = ends_in_tool_result(parsed(_held(holders, _INPUT)))
        if fact.after_tool is None and flattened:
            fact.after_tool = (
                strands.after_tool(holders[1:]) if holders[1:] else openllmetry.after_tool(first)
            )
    return outcomes.record_responses(fact, responses, unseen)


def _responses(span: View, fact: SpanFact, output: Any) -> list[list[Call]] | None:
    messages = [fields_of(message) for message in items_of(output)]
    if not (messages and all(messages)):
        return None
    fact.ending = fact.ending or outcomes.ending_of(messages[-1].get("finish_reason"))
    if not any(message.get(key) for message in messages for key in _CONTENT_KEYS):
        return None  # a message with nothing in it may be a call that the library left out
    responses = [calls_in(message) for message in messages]
    # Some libraries write a message for each item of one response, so only the request shows alternatives.
    if len(responses) > 1 and span.value("gen_ai.request.choice.count") in (None, 1):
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


def _listing(holder: View, key: str) -> Any:
    """A list that may be JSON text or nested values."""
    return (holder.text(key) or holder.value(key)) if key in holder.attributes else None


def _held(holders: list[View], key: str) -> Any:
    for holder in holders:
        if key in holder.attributes:
            return _listing(holder, key)
    return None


@remembering
def _output_tools(parameters: str) -> tuple[str, ...]:
    """pydantic-ai lists these among the tool definitions, and tells them apart only here."""
    tools = items_of(fields_of(parsed(parameters)).get("output_tools"))
    return tuple(filter(None, (name_of(fields_of(tool).get("name")) for tool in tools)))
