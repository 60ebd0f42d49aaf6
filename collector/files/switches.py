"""What makes each library record the picks and the pool. A library that is not listed gets no advice."""

from pickwatch.collector.dialects import chat_log

STATE_PICK = "Set pickwatch.chosen on the span."
_GENAI = "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY."
_TRACELOOP = "Set TRACELOOP_TRACE_CONTENT=true."
_CONTRIB = "opentelemetry.instrumentation."
_OPENLLMETRY = (
    *("openai", "anthropic", "langchain", "llamaindex", "chromadb", "bedrock", "cohere", "groq", "mistralai"),
    *("ollama", "together", "google_generativeai", "crewai"),
)
# By the start of the instrumentation scope's name; the first match holds.
_SWITCHES = {
    "openinference.instrumentation.dspy": "This instrumentor records tool runs only.",
    "openinference.": "Leave OPENINFERENCE_HIDE_INPUTS and OPENINFERENCE_HIDE_OUTPUTS unset.",
    f"{_CONTRIB}openai_v2": "Export its log records too; it never lists the tools.",
    f"{_CONTRIB}qdrant": f"This instrumentor records no hits. {STATE_PICK}",
    f"{_CONTRIB}openai_agents": "",  # two libraries have this scope
    **dict.fromkeys((f"{_CONTRIB}genai.", f"{_CONTRIB}google_genai", "opentelemetry.util.genai"), _GENAI),
    **{_CONTRIB + name: _TRACELOOP for name in _OPENLLMETRY},
    "traceloop.": _TRACELOOP,
    "com.anthropic.sdk": "Set ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content; it never lists tools.",
    "pydantic-ai": "Set include_content=True in InstrumentationSettings.",
    "gcp.vertex.agent": f"{_GENAI} On schema 1, set ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true.",
    "agent_framework": "Set ENABLE_SENSITIVE_DATA=true.",
    "strands": "Export the agent's span too, and leave gen_ai_unredacted_attributes unset.",
    "litellm": "Leave turn_off_message_logging off.",
    "langfuse": "Leave capture_input and capture_output on.",
    "langsmith": "Leave LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS unset.",
    "gen_ai": "Leave recordInputs and recordOutputs on in the call's telemetry settings.",
    "gemini-cli": "Set GEMINI_TELEMETRY_TRACES_ENABLED=true.",
    chat_log.SCOPE: "Log the request's `tools` beside its messages.",
}
_CLAUDE_CODE = "com.anthropic.claude_code"


def switch_of(scope: str, *, names_a_pick: bool) -> str:
    """`names_a_pick` is for a tool run that hides its tool or its skill."""
    if scope.startswith(_CLAUDE_CODE):
        return "Set OTEL_LOG_TOOL_DETAILS=1." if names_a_pick else ""
    scope = "gen_ai" if scope == "ai" else scope  # Vercel's two versions share a switch
    return next((text for start, text in _SWITCHES.items() if scope.startswith(start)), "")
