"""Strands Agents: GenAI spans whose messages are span events in Bedrock's shape."""

from pickwatch.collector.dialects.messages import Call, calls_among, has_tool_result
from pickwatch.collector.dialects.values import is_list, parsed
from pickwatch.collector.spans import View

AGENT_TOOLS = "gen_ai.agent.tools"
_TURNS = ("gen_ai.user.message", "gen_ai.assistant.message", "gen_ai.tool.message")


def responses(events: list[View]) -> list[list[Call]] | None:
    for event in events:
        if event.name == "gen_ai.choice" and is_list(parts := parsed(event.value("message"))):
            return [calls_among(parts)]
    return None


def after_tool(events: list[View]) -> bool | None:
    last = next((event for event in reversed(events) if event.name in _TURNS), None)
    if last is None:
        return None
    return last.name == "gen_ai.tool.message" or has_tool_result(parsed(last.value("content")))


def is_output_tool(span: View) -> bool:
    return span.scope.startswith("strands") and "StructuredOutputTool" in span.text("gen_ai.tool.description")
