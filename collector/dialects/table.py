"""Which dialect reads a span. A span may speak several, and the first mark that it bears decides."""

from collections.abc import Callable
from typing import Final

from pickwatch.collector.dialects import (
    adk,
    chat_log,
    genai,
    langfuse,
    langsmith,
    mastra,
    mcp,
    mlflow,
    openinference,
    openllmetry,
    semantic_kernel,
    spring,
    vercel,
)
from pickwatch.collector.dialects.coding import claude_code, gemini_cli
from pickwatch.collector.dialects.common.options import Options
from pickwatch.collector.otlp.view import View
from pickwatch.monitor.traces.facts import SpanFact

# Takes the span, a fact that has only the span's ids and times, and the settings.
Dialect = Callable[[View, SpanFact, Options], list[SpanFact]]

# These libraries use keys that others use too, or use differently, so their scope decides before any mark.
BY_SCOPE: Final[dict[str, Dialect]] = {
    claude_code.SPANS: claude_code.read,
    chat_log.SCOPE: chat_log.read,
    gemini_cli.SCOPE: gemini_cli.read,
    langsmith.SCOPE: langsmith.read,
}
DIALECTS: Final[dict[str, Dialect]] = {
    openinference.KIND: openinference.read,
    vercel.OPERATION: vercel.read,
    # Not by its type, which stays on a span whose input and output Langfuse has moved to its own fields.
    **dict.fromkeys((mlflow.INPUT, mlflow.OUTPUT), mlflow.read),
    mastra.STEP_OUTPUT: mastra.read_step,
    spring.TOOL: spring.read_run,
    genai.OPERATION: genai.read,
    langfuse.TYPE: langfuse.read,
    adk.REQUEST: adk.read,
    mcp.METHOD: mcp.read,
    **dict.fromkeys((openllmetry.REQUEST_TYPE, *openllmetry.COMPLETION_MARKS), genai.read_flattened),
    openllmetry.ENTITY_KIND: openllmetry.read_entity,
    **dict.fromkeys(openllmetry.VECTOR_QUERY_MARKS, openllmetry.read_vector_query),
    genai.TOOL_NAME: genai.read_run,
    genai.OUTPUT: genai.read_flattened,
    semantic_kernel.FUNCTIONS: semantic_kernel.read_loop,
}

# Any span may say which agent it belongs to. `agent_name` is pydantic-ai's, and read on agents' spans alone.
AGENT_KEY: Final = "gen_ai.agent.name"
AGENT_SPAN_KEYS: Final = (AGENT_KEY, "agent_name", "gen_ai.agent.id", "traceloop.entity.name")

# In order of preference. A browser's `session.id` is on all kinds of spans, so these alone recognise none.
CONVERSATION_KEYS: Final = (
    "gen_ai.conversation.id",
    "session.id",
    "traceloop.association.properties.session_id",
)
