"""Vercel AI SDK 6, and the reranks of version 7, whose other spans are GenAI."""

from collections.abc import Iterator, Sequence
from typing import Any, Final

from pickwatch.collector.dialects.common import outcomes
from pickwatch.collector.dialects.common.documents import Document, document_in, record_ranking
from pickwatch.collector.dialects.common.messages import Call, call, ends_in_tool_result, listed_call
from pickwatch.collector.dialects.common.options import Options
from pickwatch.collector.dialects.common.requests import offer_of_request
from pickwatch.collector.dialects.values import fields_of, id_of, is_list, items_of, parsed
from pickwatch.collector.otlp.view import View
from pickwatch.monitor.traces.facts import Gap, SpanFact

OPERATION: Final = "ai.operationId"
_CALLS: Final = "ai.response.toolCalls"


def read(span: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    match span.text(OPERATION):
        case "ai.generateText.doGenerate" | "ai.streamText.doStream":
            return _read_model(span, fact, options)
        case "ai.toolCall":
            run = call(
                span.text("ai.toolCall.name"), span.text("ai.toolCall.id"), span.text("ai.toolCall.args")
            )
            return outcomes.record_run(fact, options, run)
        case "ai.rerank" | "ai.rerank.doRerank":
            return read_rerank(span, fact, options)
        case "ai.generateText" | "ai.streamText":
            fact.role = "agent"
    return [fact]


def read_rerank(span: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    candidates = items_of(span.value("ai.documents"))
    fact.role, fact.pool_size = "rerank", len(candidates) or None
    ranking = items_of(span.value("ai.ranking"))
    if not (candidates and ranking):
        fact.gap = "documents_hidden"
        return [fact]
    return record_ranking(fact, _ranked(ranking, candidates), options)


def _ranked(ranking: Sequence[Any], candidates: Sequence[Any]) -> Iterator[Document]:
    for entry in ranking:
        fields = fields_of(parsed(entry))
        index = fields.get("index")
        if type(index) is int and 0 <= index < len(candidates):
            yield document_in(parsed(candidates[index]))[0], fields.get("relevanceScore")
        else:
            yield None, None


def _read_model(span: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    fact.ending = "failed" if span.failed else outcomes.ending_of(span.text("ai.response.finishReason"))
    fact.response_id = id_of(span.text("ai.response.id"))
    offer = offer_of_request({"tool_choice": parsed(span.text("ai.prompt.toolChoice"))})
    outcomes.record_offer(fact, offer, len(items_of(span.value("ai.prompt.tools"))))
    calls = _calls(span)
    if calls == []:
        fact.after_tool = ends_in_tool_result(parsed(span.text("ai.prompt.messages")))
    unseen: Gap = "output_truncated" if _CALLS in span.attributes else "output_hidden"
    return outcomes.record_responses(fact, options, None if calls is None else [calls], unseen)


def _calls(span: View) -> list[Call] | None:
    if _CALLS not in span.attributes:
        return [] if "ai.response.text" in span.attributes else None
    listed = parsed(span.value(_CALLS))
    return [listed_call(fields_of(entry)) for entry in listed] if is_list(listed) else None
