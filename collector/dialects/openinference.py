"""OpenInference: lists are flattened into numbered attributes, beside the raw request and response."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Final

from pickwatch.collector.dialects.common import outcomes
from pickwatch.collector.dialects.common.choices import record_choices
from pickwatch.collector.dialects.common.documents import (
    Document,
    document_name,
    record_ranking,
    retriever_role,
)
from pickwatch.collector.dialects.common.indexed import Indexed, indexes_in
from pickwatch.collector.dialects.common.messages import (
    TRANSFER_TOOL,
    Call,
    Turn,
    answers_a_tool,
    call,
    finish_reasons_in,
    request_answers_a_tool,
    responses_in,
)
from pickwatch.collector.dialects.common.options import Options
from pickwatch.collector.dialects.common.requests import NO_OFFER, Offer, offer_of_request
from pickwatch.collector.dialects.values import items_of, name_of, parsed
from pickwatch.collector.otlp.view import View
from pickwatch.monitor.traces.facts import AGENT, Named, SpanFact

KIND: Final = "openinference.span.kind"

TOOLS: Final = Indexed("llm.tools.{}.tool.json_schema")
_INPUT_ROLES: Final = Indexed("llm.input_messages.{}.message.role")
_INPUT_RESULT_IDS: Final = Indexed("llm.input_messages.{}.message.tool_call_id")
_OUTPUT_ROLES: Final = Indexed("llm.output_messages.{}.message.role")
_OUTPUT_CONTENTS: Final = (
    Indexed("llm.output_messages.{}.message.content"),
    Indexed("llm.output_messages.{}.message.contents.0.message_content.type"),
    Indexed("llm.output_messages.{}.message.contents.0.message_content.text"),
)
_CALL_NAME: Final = "llm.output_messages.{}.message.tool_calls.{}.tool_call.function.name"
_CALL_ID: Final = "llm.output_messages.{}.message.tool_calls.{}.tool_call.id"
_CALL_ARGUMENTS: Final = "llm.output_messages.{}.message.tool_calls.{}.tool_call.function.arguments"
_FIRST_CALL: Final = _CALL_NAME.format(0, 0)
_DOCUMENT_FIELDS: Final = ("id", "content", "score")
_RETRIEVED, _CANDIDATES, _RERANKED = (
    tuple(Indexed(f"{prefix}.{{}}.document.{field}") for field in _DOCUMENT_FIELDS)
    for prefix in ("retrieval.documents", "reranker.input_documents", "reranker.output_documents")
)
_PSEUDO_TOOLS: Final = {
    "openinference.instrumentation.smolagents": ("final_answer",),
    "openinference.instrumentation.dspy": ("submit", "finish"),
}
# The others leave the tool choice out of the parameters, so that only the raw request has it.
_WHOLE_PARAMETERS: Final = ("openai", "anthropic", "langchain")
_TOOL_SETTING: Final = re.compile('"tool(_c|C)(onfig|hoice)"')
_HANDOFF_SPAN: Final = "handoff"


def read(span: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    match span.text(KIND).upper():
        case "LLM" if not _is_further_event(span, "success"):
            facts = _read_model(span, fact, options)
            if fact.picks == ():
                outcomes.doubt_lone_answer(span, fact, "input.value")
        case "TOOL" if not _is_further_event(span, "start"):
            facts = outcomes.record_run(fact, options, _run(span, options))
        case "DECISION":
            fact.ending = "failed" if span.failed else None
            return record_choices(fact, span.value("output.value"))
        case "RETRIEVER":
            fact.role, fact.returned = retriever_role(span), _count(span, _RETRIEVED)
            return _read_ranking(span, fact, _RETRIEVED, options)
        case "RERANKER":
            fact.role, fact.pool_size = "rerank", _count(span, _CANDIDATES)
            return _read_ranking(span, fact, _RERANKED, options)
        case "AGENT":
            fact.role, fact.slices = "agent", _agent(span)
            if "smolagents.tools_names" in span.attributes:
                fact.pool_size = len(items_of(parsed(span.value("smolagents.tools_names"))))
            fact.pseudo_tools = _PSEUDO_TOOLS.get(span.scope, ())  # another instrumentor may write the calls
            return [fact]
        case _:
            return [fact]
    if span.scope in _PSEUDO_TOOLS:
        outcomes.record_pseudo_tools(facts[0], _PSEUDO_TOOLS[span.scope])
    return facts


def _agent(span: View) -> Named:
    name = name_of(span.text("agent.name") or span.text("graph.node.id") or span.name)
    return ((AGENT, name),) if name else ()


def _is_further_event(span: View, kept: str) -> bool:
    """BeeAI for JavaScript writes a span for each event of a call, and one of them stands for it."""
    return span.scope.endswith("beeai") and "target" in span.attributes and span.text("name") != kept


def _run(span: View, options: Options) -> Call:
    if name := span.text("tool.name"):
        arguments = span.text("input.value") if name == TRANSFER_TOOL or name in options.skill_tools else None
        return call(name, span.text("tool.id"), arguments)
    if span.scope.endswith("beeai") and (path := span.text("target")):
        return call(path.removeprefix("tool.").removesuffix(".start"))
    title, _, agent = span.name.partition(" to ")
    if title == _HANDOFF_SPAN:
        return outcomes.handoff_to(agent)
    return call(span.name.removesuffix(".__call__").removesuffix(".acall"))


def _read_model(span: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    fact.ending = "failed" if span.failed else outcomes.ending_of(span.text("llm.finish_reason"))
    parameters = span.text("llm.invocation_parameters")
    offer = offer_of_request(parameters) if parameters else NO_OFFER
    if not span.scope.endswith(_WHOLE_PARAMETERS) and _TOOL_SETTING.search(
        request := span.text("input.value")
    ):
        whole = offer_of_request(parsed(request))
        offer = whole if whole.forced or whole.must_call else offer
    if span.overflowed:
        return _read_overflowed_model(span, fact, options, offer)
    outcomes.record_offer(fact, offer, TOOLS.count(span.attributes))
    count = _OUTPUT_ROLES.count(span.attributes) or int(_FIRST_CALL in span.attributes)
    if not count:
        return _read_model_without_output(span, fact, options)
    responses = [_calls(span, 0, options)]
    for message in range(1, count):
        if offer.alternatives:
            responses.append([])
        responses[-1] += _calls(span, message, options)
    if not all(responses):
        fact.after_tool = _after_tool(span, _INPUT_ROLES.count(span.attributes))
        if not (fact.after_tool or any(responses) or _shows_content(span, count)):
            responses = []
    return outcomes.record_responses(fact, options, responses)


def _read_model_without_output(span: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    if span.name.endswith("._prepare_chat_with_tools"):
        return [fact]  # LlamaIndex marks this as a model call, though it sends nothing
    if not (fact.pool_size and "output.mime_type" in span.attributes):
        return outcomes.record_responses(fact, options, None)
    # Hiding the output messages alone leaves the raw response.
    fact.after_tool = _after_tool(span, _INPUT_ROLES.count(span.attributes))
    return outcomes.record_responses(fact, options, responses_in(_raw(span, "output")))


def _shows_content(span: View, messages: int) -> bool:
    """A message that is only a role may be a call that the instrumentor did not understand."""
    if messages == 1 and "llm.finish_reason" in span.attributes:
        return True
    return any(keys[at] in span.attributes for keys in _OUTPUT_CONTENTS for at in range(messages))


def _read_overflowed_model(span: View, fact: SpanFact, options: Options, offer: Offer) -> list[SpanFact]:
    """Any list may have lost its start or its end, so the raw request and response come first."""
    request, response = _raw(span, "input"), _raw(span, "output")
    # The Responses API repeats the request's tools in its answer.
    offers = (offer, offer_of_request(request), offer_of_request(response))
    whole = next((each for each in offers if each.pool_size), offer)
    outcomes.record_offer(fact, whole, whole.pool_size or TOOLS.size_after_overflow(span.attributes))
    fact.forced |= offer.forced
    fact.after_tool = request_answers_a_tool(request)
    if fact.after_tool is None:
        fact.after_tool = _after_tool(span, _INPUT_ROLES.size_after_overflow(span.attributes) or 0)
    fact.ending = fact.ending or outcomes.ending_of(finish_reasons_in(response))
    responses = responses_in(response)
    calls = _surviving_calls(span)
    if calls and not (responses and any(responses)):
        responses, fact.ending = [calls], "failed" if span.failed else "cut"
    elif responses is None and _OUTPUT_ROLES[0] in span.attributes and _output_is_whole(span):
        responses = [[]]
    return outcomes.record_responses(fact, options, responses, unseen="attribute_limit")


def _output_is_whole(span: View) -> bool:
    """Whether the limit spared the rest of an output message whose first key is there."""
    evicts_oldest = TOOLS.size_after_overflow(span.attributes) is not None
    # LangChain's instrumentor writes the parameters after the output.
    wrote_on = span.scope.endswith(".langchain") and "llm.invocation_parameters" in span.attributes
    return evicts_oldest or wrote_on


@lru_cache(64)
def _call_keys(message: int) -> tuple[Indexed, Indexed, Indexed, str]:
    prefix = f"llm.output_messages.{message}.message"
    name, call_id, arguments = (
        Indexed(f"{prefix}.tool_calls.{{}}.tool_call.{field}")
        for field in ("function.name", "id", "function.arguments")
    )
    return name, call_id, arguments, f"{prefix}.function_call_name"


def _calls(span: View, message: int, options: Options) -> list[Call]:
    names, ids, arguments, function_call = _call_keys(message)
    attributes = span.attributes
    calls: list[Call] = []
    at = 0
    while names[at] in attributes or ids[at] in attributes:
        name = span.text(names[at])
        has_choice = name == TRANSFER_TOOL or name in options.skill_tools
        calls.append(call(name, span.text(ids[at]), has_choice and span.text(arguments[at])))
        at += 1
    if not calls and function_call in attributes:
        return [
            call(span.text(function_call), None, span.text(function_call.replace("_name", "_arguments_json")))
        ]
    return calls


def _surviving_calls(span: View) -> list[Call]:
    return [
        call(*(span.text(key.format(*place)) for key in (_CALL_NAME, _CALL_ID, _CALL_ARGUMENTS)))
        for place in indexes_in(span.attributes, _CALL_NAME)
    ]


def _after_tool(span: View, messages: int) -> bool | None:
    if not messages:
        return request_answers_a_tool(_raw(span, "input"))
    return answers_a_tool(_turns_backwards(span, messages))


def _turns_backwards(span: View, messages: int) -> Iterator[Turn]:
    for at in range(messages - 1, -1, -1):
        yield span.text(_INPUT_ROLES[at]), _INPUT_RESULT_IDS[at] in span.attributes


def _raw(span: View, side: str) -> Any:
    """The provider's request or response. Plain text is a prompt or an answer, which may imitate one."""
    return None if span.text(f"{side}.mime_type") == "text/plain" else parsed(span.text(f"{side}.value"))


def _read_ranking(span: View, fact: SpanFact, keys: tuple[Indexed, ...], options: Options) -> list[SpanFact]:
    ids, contents, score_keys = keys
    # Eviction takes a document's keys one by one, and a lost id must not turn into a hash of the content.
    if span.overflowed and ids[0] not in span.attributes and _lost_its_start(span, keys):
        fact.gap = "attribute_limit"
    elif ids[0] in span.attributes or contents[0] in span.attributes or score_keys[0] in span.attributes:
        return record_ranking(fact, _documents(span, keys), options)
    else:
        fact.gap = "no_documents" if "retrieval.documents" in span.attributes else "documents_hidden"
    return [fact]


def _lost_its_start(span: View, keys: tuple[Indexed, ...]) -> bool:
    ids, contents, _ = keys
    return contents[0] not in span.attributes or bool(ids.surviving(span.attributes))


def _documents(span: View, keys: tuple[Indexed, ...]) -> Iterator[Document]:
    ids, contents, scores = keys
    at = 0
    while ids[at] in span.attributes or contents[at] in span.attributes or scores[at] in span.attributes:
        name = name_of(span.text(ids[at]) or span.value(ids[at]))
        yield name or document_name(None, span.text(contents[at])), span.value(scores[at])
        at += 1


def _count(span: View, documents: tuple[Indexed, ...]) -> int | None:
    if span.overflowed:
        return max(keys.size_after_overflow(span.attributes) or 0 for keys in documents) or None
    return max(keys.count(span.attributes) for keys in documents) or None
