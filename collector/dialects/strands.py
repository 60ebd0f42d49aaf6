"""Strands Agents: GenAI spans whose messages are span events in Bedrock's shape."""

from collections.abc import Iterator, Sequence
from typing import Final

from pickwatch.collector.dialects.common.messages import (
    Call,
    Turn,
    answers_a_tool,
    calls_among,
    has_tool_result,
)
from pickwatch.collector.dialects.values import is_list, parsed
from pickwatch.collector.otlp.view import View

AGENT_TOOLS: Final = "gen_ai.agent.tools"
_ROLES: Final = {f"gen_ai.{role}.message": role for role in ("user", "assistant", "tool")}


def responses(events: Sequence[View]) -> list[list[Call]] | None:
    for event in events:
        if event.name == "gen_ai.choice" and is_list(parts := parsed(event.value("message"))):
            return [calls_among(parts)]
    return None


def after_tool(events: Sequence[View]) -> bool | None:
    return answers_a_tool(_turns_backwards(events))


def _turns_backwards(events: Sequence[View]) -> Iterator[Turn]:
    for event in reversed(events):
        if event.name in _ROLES:
            yield _ROLES[event.name], has_tool_result(parsed(event.value("content")))


def arguments(run: View) -> str:
    return next((event.text("content") for event in run.events() if event.name == "gen_ai.tool.message"), "")


def is_output_tool(span: View) -> bool:
    return span.scope.startswith("strands") and "StructuredOutputTool" in span.text("gen_ai.tool.description")
