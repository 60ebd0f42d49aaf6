"""The arguments of a decision's calls, for a replay to compare. They are never stored."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan

from pickwatch.collector.dialects.common.messages import responses_in
from pickwatch.collector.dialects.values import fields_of, parsed
from pickwatch.monitor.traces.assembly import assemble
from pickwatch.monitor.traces.facts import Reading

Attributes = Mapping[str, Any]
_REPLIES = (
    "gen_ai.output.messages",
    "output.value",
    "langfuse.observation.output",
    "mlflow.spanOutputs",
    "gen_ai.completion",
    "gcp.vertex.agent.llm_response",
)
_LISTED_NAME = re.compile(
    r"(llm\.output_messages|gen_ai\.completion)\.\d+\..*(tool_call|function_call).*\.name"
)
_GIVEN = (
    "gen_ai.tool.call.arguments",
    "gcp.vertex.agent.tool_call_args",
    "tool_arguments",
    "spring.ai.tool.call.arguments",
    "ai.toolCall.args",
    "input.value",
)


def arguments_by_decision(
    reading: Reading, spans: Sequence[ReadableSpan]
) -> dict[str | None, list[Attributes | None]]:
    """By event id. `reading` is of these spans."""
    attributes = {span.context.span_id.to_bytes(8): _attributes(span) for span in spans if span.context}
    arguments = {}
    for trace in reading.traces:
        tools = {fact.span_id: fact.picks[0] for fact in trace.spans if fact.role == "tool" and fact.picks}
        for found in assemble(trace.trace_id, trace.parents, trace.spans):
            replies = [attributes[each] for each in found.span_ids if each not in tools]
            runs = [(tools[each], attributes[each]) for each in found.span_ids if each in tools]
            arguments[found.decision.event_id] = _arguments(found.decision.picks, replies, runs)
    return arguments


def _arguments(
    picks: Sequence[str], replies: Sequence[Attributes], runs: Sequence[tuple[str, Attributes]]
) -> list[Attributes | None]:
    """For each pick, as the model wrote them, or else as its tool was given them. None if they are hidden."""
    sources = [list(read(reply)) for reply in replies for read in (_in_reply, _listed)]
    sources.append([(name, _given(run)) for name, run in runs])
    by_name: dict[str, list[Attributes]] = {}
    for name in set(picks):
        shown = (
            [given for own, text in calls if own == name and isinstance(given := parsed(text), Mapping)]
            for calls in sources
        )
        by_name[name] = max(shown, key=lambda found: min(len(found), picks.count(name)))
    return [by_name[name].pop(0) if by_name[name] else None for name in picks]


def _attributes(span: ReadableSpan) -> Attributes:
    """Strands gives a tool's arguments in an event."""
    events = (each.attributes or {} for each in span.events if each.name == "gen_ai.tool.message")
    return {_GIVEN[0]: next(events, {}).get("content"), **(span.attributes or {})}


def _given(run: Attributes) -> Any:
    """A decorator records those of the function that it wraps under `kwargs`."""
    given = parsed(next(filter(None, map(run.get, _GIVEN)), None))
    return fields_of(given).get("kwargs", given)


def _in_reply(reply: Attributes) -> Iterator[tuple[str | None, Any]]:
    for key in _REPLIES:
        if responses := responses_in(parsed(reply.get(key))):
            yield from ((call.name, call.arguments) for call in responses[0])
            return


def _listed(reply: Attributes) -> Iterator[tuple[str | None, Any]]:
    for key in filter(_LISTED_NAME.fullmatch, reply):
        yield reply[key], reply.get(f"{key.removesuffix('name')}arguments")
