"""Strands Agents: GenAI spans whose messages are span events in Bedrock's shape."""

from collections.abc import Sequence

from pickwatch.collector.dialects.messages import Call, answers_a_tool, calls_among, has_tool_result
from pickwatch.collector.dialects.values import is_list, parsed
from pickwatch.collector.spans import View

AGENT_TOOLS = "gen_ai.agent.tools"
_ROLES = {f"gen_ai.{role}.message": role for role in ("user", "assistant", "tool")}


def responses(events: Sequence[View]) -> list[list[Call]] | None:
    for event in events:
        if event.name == "gen_ai.choice" and is_list(parts := parsed(event.value("message"))):
            return [calls_among(parts)]
    return None


def after_tool(events: Sequence[View]) -> bool | None:
    return answers_a_tool(
        (_ROLES[event.name], has_tool_result(parsed(event.value("content"))))
        for event in reversed(events)
        if event.name in _ROLES
    )


def is_output_tool(span: View) -> bool:
    return span.scope.startswith("strands") and "StructuredOutputTool" in span.text("gen_ai.tool.description")
