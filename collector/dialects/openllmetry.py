"""OpenLLMetry's flattened model attributes, which LiteLLM also writes, and its vector store spans."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Final

from pickwatch.collector.dialects.common import outcomes
from pickwatch.collector.dialects.common.documents import Document, document_name, record_ranking
from pickwatch.collector.dialects.common.indexed import Indexed
from pickwatch.collector.dialects.common.messages import (
    Call,
    Turn,
    answers_a_tool,
    call,
    ends_in_tool_result,
    has_tool_result,
)
from pickwatch.collector.dialects.common.options import Options
from pickwatch.collector.dialects.values import fields_of, parsed
from pickwatch.collector.otlp.view import View
from pickwatch.monitor.traces.facts import Ending, SpanFact

REQUEST_TYPE: Final = "llm.request.type"
ENTITY_KIND: Final = "traceloop.span.kind"
# A long tool list evicts the request type, and leaves these, which are written last.
COMPLETION_MARKS: Final[tuple[str, ...]] = (
    "gen_ai.completion.0.role",
    "gen_ai.completion.0.tool_calls.0.name",
    "gen_ai.completion.0.function_call.name",
)
VECTOR_QUERY_MARKS: Final[tuple[str, ...]] = (
    "db.chroma.query.embeddings_count",
    "db.chroma.query.texts_count",
    "db.vector.query.top_k",
)

_FUNCTIONS: Final = Indexed("llm.request.functions.{}.name")
_PROMPT_ROLES: Final = Indexed("gen_ai.prompt.{}.role")
_PROMPT_CONTENTS: Final = Indexed("gen_ai.prompt.{}.content")
_COMPLETION_ROLES: Final = Indexed("gen_ai.completion.{}.role")
_LITELLM_CALLS: Final = Indexed("gen_ai.completion.{}.function_call.name")
_LITELLM_ARGUMENTS: Final = Indexed("gen_ai.completion.{}.function_call.arguments")
_FINISH_REASON: Final = "gen_ai.completion.0.finish_reason"


def pool_size(span: View) -> int | None:
    declared = span.value("litellm.request.tools.declared")
    if type(declared) is int and 0 < declared < 2**31:
        return declared
    if span.overflowed:
        return _FUNCTIONS.size_after_overflow(span.attributes)
    return _FUNCTIONS.count(span.attributes) or None


def ending(span: View) -> Ending | None:
    return outcomes.ending_of(span.text(_FINISH_REASON)) if _FINISH_REASON in span.attributes else None


def responses(span: View) -> list[list[Call]] | None:
    # LiteLLM numbers the parallel calls of one response as if each were a completion.
    if count := _LITELLM_CALLS.count(span.attributes):
        return [
            [
                call(span.text(_LITELLM_CALLS[at]), None, span.text(_LITELLM_ARGUMENTS[at]))
                for at in range(count)
            ]
        ]
    count = _COMPLETION_ROLES.count(span.attributes) or int(_call_keys(0)[0][0] in span.attributes)
    calls = [each for completion in range(count) for each in _calls(span, completion)]
    return [calls] if calls or (count and not span.overflowed) else None


def after_tool(span: View) -> bool | None:
    attributes = span.attributes
    count = (
        _PROMPT_ROLES.size_after_overflow(attributes) if span.overflowed else _PROMPT_ROLES.count(attributes)
    )
    return answers_a_tool(_turns_backwards(span, count or 0))


def _turns_backwards(span: View, messages: int) -> Iterator[Turn]:
    for at in range(messages - 1, -1, -1):
        yield span.text(_PROMPT_ROLES[at]), has_tool_result(parsed(span.text(_PROMPT_CONTENTS[at])))


def is_overwritten(span: View, fact: SpanFact) -> bool:
    """Under an application's span, LiteLLM writes each call's attributes over those of the one before.

    The sign is a call that is left beside a later response that made none.
    """
    is_borrowed = span.scope != "litellm" and _LITELLM_CALLS[0] in span.attributes
    if not is_borrowed or fact.ending == "call":
        return False
    return bool(ends_in_tool_result(parsed(span.value("gen_ai.input.messages"))))


def read_entity(span: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    """A span of the `@tool`, `@agent`, `@task` or `@workflow` decorators."""
    kind = span.text(ENTITY_KIND)
    if kind == "tool":
        name = span.text("traceloop.entity.name")
        given = fields_of(parsed(span.text("traceloop.entity.input"))) if name in options.skill_tools else {}
        return outcomes.record_run(
            fact, options, call(name, None, given.get("inputs") or given.get("kwargs"))
        )
    fact.role = "agent" if kind == "agent" else "other"
    return [fact]


def read_vector_query(span: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    fact.role = "retrieval"
    hits = [event for event in span.events() if event.name == "db.query.result"]
    if not hits:
        fact.gap = "documents_hidden"
        return [fact]
    return record_ranking(fact, map(_hit, hits), options)


def _hit(event: View) -> Document:
    name = document_name(event.value("db.query.result.id"), event.value("db.query.result.document"))
    distance = event.value("db.query.result.distance")
    return name, -distance if type(distance) is float else event.value("db.query.result.score")


@lru_cache(64)
def _call_keys(completion: int) -> tuple[Indexed, Indexed, Indexed]:
    prefix = f"gen_ai.completion.{completion}.tool_calls"
    return Indexed(f"{prefix}.{{}}.name"), Indexed(f"{prefix}.{{}}.id"), Indexed(f"{prefix}.{{}}.arguments")


def _calls(span: View, completion: int) -> list[Call]:
    names, ids, arguments = _call_keys(completion)
    return [
        call(span.text(names[at]), span.text(ids[at]), span.text(arguments[at]))
        for at in range(names.count(span.attributes))
    ]
