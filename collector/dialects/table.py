"""Which dialect reads a span. A span may speak several, and the first mark that it bears decides."""

from collections.abc import Callable
from typing import Final

from pickwatch.collector.dialects import adk, genai, langfuse, mcp, openinference, openllmetry, vercel
from pickwatch.collector.otlp.view import View
from pickwatch.monitor.traces.facts import SpanFact

# Takes the span, a fact that has only the span's ids and times, and whether to keep all document scores.
Dialect = Callable[[View, SpanFact, bool], list[SpanFact]]

DIALECTS: Final[dict[str, Dialect]] = {
    openinference.KIND: openinference.read,
    vercel.OPERATION: vercel.read,
    genai.OPERATION: genai.read,
    langfuse.TYPE: langfuse.read,
    adk.REQUEST: adk.read,
    mcp.METHOD: mcp.read,
    **dict.fromkeys((openllmetry.REQUEST_TYPE, *openllmetry.COMPLETION_MARKS), genai.read_flattened),
    openllmetry.ENTITY_KIND: openllmetry.read_entity,
    **dict.fromkeys(openllmetry.VECTOR_QUERY_MARKS, openllmetry.read_vector_query),
}

# In order of preference. A browser's `session.id` is on all kinds of spans, so these alone recognise none.
CONVERSATION_KEYS: Final = (
    "gen_ai.conversation.id",
    "session.id",
    "traceloop.association.properties.session_id",
)
