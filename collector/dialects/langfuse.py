"""The Langfuse SDK: each observation has a type, and its input and output as the application gave them."""

from collections.abc import Mapping
from typing import Any, Final

from pickwatch.collector.dialects.common import outcomes
from pickwatch.collector.dialects.common.documents import record_retrieval
from pickwatch.collector.dialects.common.messages import (
    Call,
    call,
    finish_reasons_in,
    request_answers_a_tool,
    responses_in,
)
from pickwatch.collector.dialects.common.options import Options
from pickwatch.collector.dialects.common.requests import offer_of_request
from pickwatch.collector.dialects.values import fields_of, is_cut_json, items_of, parsed
from pickwatch.collector.otlp.view import View
from pickwatch.monitor.traces.facts import SpanFact

TYPE: Final = "langfuse.observation.type"
_OUTPUT: Final = "langfuse.observation.output"


def read(span: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    match span.text(TYPE).lower():
        case "generation":
            return _read_model(span, fact, options)
        case "tool":
            arguments = _arguments(span) if span.name in options.skill_tools else None
            return outcomes.record_run(
                fact, options, call(span.name, _metadata(span, "tool_call_id"), arguments)
            )
        case "retriever":
            return record_retrieval(span, fact, span.value(_OUTPUT), options)
        case "agent":
            fact.role = "agent"
    return [fact]


def _read_model(span: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    if span.failed or span.text("langfuse.observation.level") == "ERROR":
        fact.ending = "failed"
    given = parsed(span.value("langfuse.observation.input"))
    messages = [entry for entry in map(fields_of, items_of(given)) if not is_definition(entry)]
    parameters = fields_of(parsed(span.value("langfuse.observation.model.parameters")))
    offer = offer_of_request({**parameters, **fields_of(given)})
    outcomes.record_offer(fact, offer, len(items_of(given)) - len(messages))
    fact.after_tool = request_answers_a_tool(messages or given)
    output, reason = span.value(_OUTPUT), _metadata(span, "finish_reason")
    fact.ending = fact.ending or outcomes.ending_of([reason, *finish_reasons_in(parsed(output))])
    responses = _responses(output)
    if responses and offer.alternatives and isinstance(choices := parsed(output), list):
        responses = [calls for choice in choices for calls in responses_in(choice) or ()]
    # Only a stream has a reason in its metadata, and its bare text may imitate a call.
    if reason and fact.ending != "call" and not fact.forced and any(responses or ()):
        responses = None
    return outcomes.record_responses(fact, options, responses, outcomes.why_unseen(output))


def _arguments(span: View) -> Any:
    """`@observe` records a function's arguments under `args` and `kwargs`."""
    given = fields_of(parsed(span.value("langfuse.observation.input")))
    return given.get("kwargs") or given


def _metadata(span: View, name: str) -> str:
    return span.text(f"langfuse.observation.metadata.{name}").strip('"')


def is_definition(entry: Mapping[str, Any]) -> bool:
    """The LangChain callback appends each tool to the input, as a tool message that answers no call."""
    return (
        entry.get("role") == "tool" and "tool_call_id" not in entry and bool(fields_of(entry.get("content")))
    )


def _responses(output: Any) -> list[list[Call]] | None:
    structured = parsed(output)
    if structured is None or isinstance(structured, str):
        # A streamed answer with no call is recorded as its bare text.
        return [[]] if output and not is_cut_json(output) else None
    return responses_in(structured)
