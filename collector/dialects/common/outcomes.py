"""The rules that every dialect shares for turning what it found on a span into a fact."""

from collections.abc import Sequence
from typing import Any, Final

from msgspec.structs import replace

from pickwatch.collector.dialects.common.messages import Call
from pickwatch.collector.dialects.common.options import Options
from pickwatch.collector.dialects.common.requests import Offer
from pickwatch.collector.dialects.values import (
    REDACTED,
    fields_of,
    is_cut_json,
    items_of,
    name_of,
    parsed,
    text_of,
)
from pickwatch.collector.otlp.view import View
from pickwatch.events.errors import BadInputError
from pickwatch.monitor.traces.facts import Ending, Gap, SpanFact
from pickwatch.monitor.traces.naming import handoff_tool

# No model makes more calls in one response, and a fact has to stay small.
MAX_PICKS: Final = 1024

_ENDINGS: Final[dict[str, Ending]] = {
    **dict.fromkeys(("tool_call", "tool_calls", "tool-calls", "tool_use", "function_call"), "call"),
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"), "cut"),
    **dict.fromkeys(("incomplete", "content_filter", "content-filter", "content_filtered", "safety"), "cut"),
    **dict.fromkeys(("guardrail_intervened", "recitation", "malformed_function_call", "pause_turn"), "cut"),
    **dict.fromkeys(("error", "failed", "cancelled"), "failed"),
}


def ending_of(reason: Any) -> Ending | None:
    """From a finish reason, or a list of them as an array or as JSON text."""
    if type(reason) is str and "[" not in reason:
        return _ENDINGS.get(reason.lower().removeprefix("finishreason."))
    if type(reason) is list and len(reason) == 1:
        return _ENDINGS.get(text_of(reason[0]).lower())
    endings = [_ENDINGS.get(text_of(each).lower()) for each in items_of(parsed(reason))]
    return "cut" if "cut" in endings else next(filter(None, endings), None)


def why_unseen(output: Any) -> Gap:
    return "output_truncated" if is_cut_json(output) else "output_hidden"


def record_offer(fact: SpanFact, offer: Offer, pool_size: int | None = None) -> None:
    fact.pool_size = pool_size or offer.pool_size
    fact.handoff_pool, fact.skill_pool = offer.handoff_pool, offer.skill_pool
    fact.forced = offer.forced or (offer.must_call and fact.pool_size == 1)


def record_responses(
    fact: SpanFact,
    options: Options,
    responses: Sequence[Sequence[Call]] | None,
    unseen: Gap = "output_hidden",
) -> list[SpanFact]:
    """A fact for each alternative response, after the offer, the ending and the history are recorded."""
    fact.role = "model"
    if not responses:
        fact.gap = "model_failed" if fact.ending == "failed" else unseen
        return [fact]
    if len(responses) == 1:
        _record_calls(fact, options, responses[0], unseen)
        return [fact]
    # A span has one finish reason at best, which says nothing of the alternative that made no call.
    ending = None if fact.ending == "call" and any(responses) else fact.ending
    facts = [replace(fact, choice=fact.choice + at, ending=ending) for at in range(len(responses))]
    for alternative, calls in zip(facts, responses, strict=True):
        _record_calls(alternative, options, calls, unseen)
    return facts


def doubt_lone_answer(span: View, fact: SpanFact, input_key: str) -> None:
    """An answer whose input was lost may be a closing one, and a root span has no earlier spans to tell."""
    if fact.gap is None and fact.after_tool is None and not any(span.record.parent_span_id):
        given = span.text(input_key)
        if span.overflowed or given == REDACTED or is_cut_json(given):
            fact.picks, fact.gap = None, "input_hidden"


def record_run(fact: SpanFact, options: Options, call: Call) -> list[SpanFact]:
    fact.role = "tool"
    fact.handoff = call.handoff
    if call.id:
        fact.call_ids = (call.id,)
    if call.name is None:
        fact.gap = "tool_name_hidden"
    else:
        fact.picks = (call.name,)
        _record_purposes(fact, options, (call,))
    return [fact]


def handoff_to(agent: str) -> Call:
    """A handoff whose span names the agent, and not the tool."""
    return Call(name_of(agent and handoff_tool(agent)), handoff=True)


def record_pseudo_tools(fact: SpanFact, names: tuple[str, ...]) -> None:
    fact.pseudo_tools += tuple(name for name in names if fact.picks is None or name in fact.picks)
    if fact.picks and all(pick in fact.pseudo_tools for pick in fact.picks):
        fact.gap = "pseudo_tool"


def _record_purposes(fact: SpanFact, options: Options, calls: Sequence[Call]) -> None:
    """Mark the calls that load a skill, and those that are no pick at all."""
    for call in calls:
        name = call.name or ""
        if name in options.helper_tools:
            record_pseudo_tools(fact, (name,))
        elif call.skill is not None or name in options.skill_tools:
            skill = call.skill or _skill_in(call.arguments, options.skill_tools[name])
            fact.skills += ((name, skill),)
            if skill is None:
                fact.gap = "skill_hidden"


def _skill_in(arguments: Any, keys: tuple[str, ...]) -> str | None:
    fields = fields_of(parsed(arguments))
    return next((skill for key in keys if (skill := name_of(fields.get(key)))), None)


def _record_calls(fact: SpanFact, options: Options, calls: Sequence[Call], unseen: Gap) -> None:
    if len(calls) > MAX_PICKS:
        raise BadInputError(f"a response has more than {MAX_PICKS} tool calls")
    picks: tuple[str, ...] = ()
    for call in calls:
        if call.name is None:
            fact.ending, fact.gap = fact.ending or "call", unseen
            return
        picks += (call.name,)
        if call.id:
            fact.call_ids += (call.id,)
        if call.handoff:
            fact.handoff = True
    # An output with no call is believed only if the finish reason agrees.
    if picks or fact.ending is None:
        fact.picks = picks
    fact.gap = _gap(fact, unseen)
    _record_purposes(fact, options, calls)


def _gap(fact: SpanFact, unseen: Gap) -> Gap | None:
    if fact.ending == "failed":
        return "model_failed"
    if fact.picks is None:
        return "output_truncated" if fact.ending == "cut" and unseen == "output_hidden" else unseen
    if not fact.picks and fact.after_tool:
        return "closing_answer"
    if fact.pool_size or fact.pool_on_agent:
        return None
    if unseen == "attribute_limit":
        return unseen
    return "pool_hidden" if fact.picks else "no_tools_offered"
