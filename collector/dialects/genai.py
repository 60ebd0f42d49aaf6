"""OpenTelemetry GenAI, with the departures of the frameworks that build on it."""

from collections.abc import Sequence
from typing import Any, Final

from pickwatch.collector.dialects import adk, mastra, openllmetry, semantic_kernel, spring, strands, vercel
from pickwatch.collector.dialects.common import outcomes
from pickwatch.collector.dialects.common.documents import record_retrieval
from pickwatch.collector.dialects.common.messages import (
    TRANSFER_TOOL,
    Call,
    call,
    calls_in,
    ends_in_tool_result,
)
from pickwatch.collector.dialects.common.options import Options
from pickwatch.collector.dialects.common.requests import offer_of_tools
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

TOOL_NAME: Final = "gen_ai.tool.name"
OUTPUT: Final = "gen_ai.output.messages"

INPUT: Final = "gen_ai.input.messages"
_SKILL_NAME: Final = "gen_ai.skill.name"
_ARGUMENTS: Final = ("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "tool_arguments")
_DEFINITIONS: Final = "gen_ai.tool.definitions"
_FINISH_REASONS: Final = (
    "gen_ai.response.finish_reasons",
    "gen_ai.response.finish_reason",
    "anthropic.message.stop_reason",
)
_PYDANTIC_PARAMETERS: Final = "model_request_parameters"
_PYDANTIC_EVENTS: Final = "events"
_DOCUMENT_LISTS: Final = {
    "retrieval": "gen_ai.retrieval.documents",
    "search_memory": "gen_ai.memory.records",
    "vector_db_retrieve": "traceloop.entity.output",
}
_SCOPES_WITH_POOL_ON_AGENT: Final = ("strands", "agent_framework", mastra.SCOPE, semantic_kernel.PYTHON_SCOPE)


def read(span: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    operation = span.text(OPERATION)
    if operation == "execute_tool":
        return read_run(span, fact, options)
    if operation in MODEL_OPERATIONS:
        return _read_model(span, fact, options)
    if operation in _DOCUMENT_LISTS:
        return record_retrieval(span, fact, _listing(_DOCUMENT_LISTS[operation], span), options)
    if operation == "rerank":
        return vercel.read_rerank(span, fact, options)
    if operation in ("agent_handoff", "handoff"):
        fact.agent = name_of(span.text("gen_ai.handoff.from_agent"))
        return outcomes.record_run(fact, options, outcomes.handoff_to(span.text("gen_ai.handoff.to_agent")))
    if operation == "invoke_agent":
        fact.role, fact.agent = "agent", name_of(span.text("gen_ai.agent.name"))
        tools = _listing(_DEFINITIONS, span) or _listing(strands.AGENT_TOOLS, span)
        fact.pool_size = offer_of_tools(tools).pool_size
    return [fact]


def read_flattened(span: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    """A span that names no operation, as those of OpenLLMetry and LiteLLM may."""
    is_model = (span.text(openllmetry.REQUEST_TYPE) or "chat") in MODEL_OPERATIONS
    return _read_model(span, fact, options) if is_model else [fact]


def _read_model(span: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    attributes = span.attributes
    fact.ending = "failed" if span.failed else openllmetry.ending(span)
    fact.pool_on_agent = span.scope.startswith(_SCOPES_WITH_POOL_ON_AGENT)
    # Strands puts the messages in span events.
    facts = read_details(span, fact, options, () if OUTPUT in attributes else span.events())
    if fact.picks == ():
        outcomes.doubt_lone_answer(span, fact, INPUT)
    if "litellm.call_id" in attributes and openllmetry.is_overwritten(span, fact):
        fact.role, fact.picks, fact.pool_size, fact.gap = "other", None, None, "span_overwritten"
    elif _PYDANTIC_PARAMETERS in attributes:
        outcomes.record_pseudo_tools(facts[0], _pydantic_tools(_listing(_PYDANTIC_PARAMETERS, span))[1])
    elif span.scope == adk.SCOPE:
        outcomes.record_pseudo_tools(facts[0], adk.PSEUDO_TOOLS)
    return facts


def read_details(
    holder: View, fact: SpanFact, options: Options, events: Sequence[View] = ()
) -> list[SpanFact]:
    """Read a model call from a span and its events, or from a log record of operation details."""
    fact.response_id = id_of(holder.text("gen_ai.response.id"))
    fact.ending = _ending(holder, fact.ending)
    offer = offer_of_tools(holder.text(_DEFINITIONS) or _listing(_DEFINITIONS, holder, *events))
    outcomes.record_offer(fact, offer, offer.pool_size or _pool_size_elsewhere(holder))
    output = holder.text(OUTPUT) or _listing(OUTPUT, holder, *events)
    history = None
    if not output and _PYDANTIC_EVENTS in holder.attributes:
        history, output = _pydantic_messages(holder)
    responses = _responses(holder, fact, parsed(output))
    if responses and all(responses):
        return outcomes.record_responses(fact, options, responses)

    if not (responses and any(responses)):
        responses = openllmetry.responses(holder) or responses or strands.responses(events)
    if responses and not all(responses):
        fact.after_tool = ends_in_tool_result(history or parsed(_listing(INPUT, holder, *events)))
        if fact.after_tool is None:
            fact.after_tool = strands.after_tool(events) if events else openllmetry.after_tool(holder)
    unseen = "attribute_limit" if holder.overflowed else outcomes.why_unseen(output)
    return outcomes.record_responses(fact, options, responses, unseen)


def _pool_size_elsewhere(holder: View) -> int | None:
    if _PYDANTIC_PARAMETERS in holder.attributes:
        return _pydantic_tools(_listing(_PYDANTIC_PARAMETERS, holder))[0] or None
    if spring.MODEL_TOOLS in holder.attributes:
        return offer_of_tools(_listing(spring.MODEL_TOOLS, holder)).pool_size
    return openllmetry.pool_size(holder)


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
        said = fields_of(message.get("message")) or message
        calls = calls_in(said)
        responses.append(calls)
        shows_content = shows_content or bool(calls or said.get("parts") or said.get("content"))
        if "finish_reason" in message and fact.ending in (None, "call"):
            fact.ending = outcomes.ending_of(message["finish_reason"]) or fact.ending
    if not shows_content:
        return None  # a message with nothing in it may be a call that the library left out
    # Some libraries write a message for each item of one response, so only the request shows alternatives.
    if len(responses) > 1 and holder.value("gen_ai.request.choice.count") in (None, 1):
        return [[each for calls in responses for each in calls]]
    return responses


def read_run(span: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    name = span.text(TOOL_NAME) or _tool_in_span_name(span)
    call_id = span.text("gen_ai.tool.call.id")
    has_choice = name == TRANSFER_TOOL or name in options.skill_tools
    run = call(name, call_id, _arguments(span) if has_choice else None)
    if _SKILL_NAME in span.attributes:
        run.skill = name_of(span.text(_SKILL_NAME))
        if "gen_ai.skill.resource.name" in span.attributes:
            return _read_skill_file(fact, options, name, call_id)
    if span.scope == adk.SCOPE:
        return adk.read_run(fact, options, run)
    facts = outcomes.record_run(fact, options, run)
    if fact.picks and strands.is_output_tool(span):
        outcomes.record_pseudo_tools(fact, fact.picks)
    elif span.scope.startswith(semantic_kernel.SCOPES) and semantic_kernel.may_be_the_apps_call(
        span, name, call_id
    ):
        fact.gap = "app_function"
    return facts


def _read_skill_file(fact: SpanFact, options: Options, name: str, call_id: str) -> list[SpanFact]:
    """A run that reads or executes a file of a skill which was picked before."""
    facts = outcomes.record_run(fact, options, call(name, call_id))
    outcomes.record_pseudo_tools(fact, fact.picks or ())
    return facts


def _arguments(span: View) -> Any:
    return next(filter(None, map(span.value, _ARGUMENTS)), None) or strands.arguments(span)


def _tool_in_span_name(span: View) -> str:
    operation, _, tool = span.name.partition(" ")
    return tool if operation == "execute_tool" else ""


def _listing(key: str, *holders: View) -> Any:
    """A list that may be JSON text or nested values, from the first that has it."""
    for holder in holders:
        if key in holder.attributes:
            return holder.text(key) or holder.value(key)
    return None


def _pydantic_messages(holder: View) -> tuple[list[Any], list[Any]]:
    """The input and the output. The first format of pydantic-ai has both in one list."""
    events = [fields_of(each) for each in items_of(parsed(holder.value(_PYDANTIC_EVENTS)))]
    output = [each for each in events if each.get("event.name") == "gen_ai.choice"]
    return [each for each in events if "role" in each], output


@remembering
def _pydantic_tools(parameters: Any) -> tuple[int, tuple[str, ...]]:
    """How many tools pydantic-ai offered, and those for output, which it tells apart only here."""
    fields = fields_of(parsed(parameters))
    count = sum(len(items_of(fields.get(f"{kind}_tools"))) for kind in ("function", "builtin", "output"))
    names = [name_of(fields_of(tool).get("name")) for tool in items_of(fields.get("output_tools"))]
    return count, tuple(filter(None, names))
