"""Says, span by span, why there is no decision or no pool size, and which switch would reveal it."""

from collections.abc import Iterable, Iterator

from pickwatch.collector.otlp.spans import Batch
from pickwatch.collector.otlp.view import View
from pickwatch.monitor.traces.assembly import assemble
from pickwatch.monitor.traces.facts import Found, Gap, Reading, SpanFact, TraceFacts
from pickwatch.monitor.traces.naming import key_of

_CAUSES: dict[Gap, str] = {
    "attribute_limit": "the span lost attributes to the SDK's limit",
    "closing_answer": "it is a closing answer after a tool result",
    "corpus_size_unknown": "no convention records how many documents were searched",
    "documents_hidden": "the documents are not on the span",
    "documents_unnamed": "the top document has neither an id nor content",
    "evaluation_unmapped": "evaluations have a name that is not mapped",
    "input_hidden": "its input is hidden or cut, so it may be a closing answer",
    "model_failed": "the model call failed",
    "no_documents": "nothing was retrieved",
    "no_tools_offered": "it made no call, and shows no tools on offer",
    "output_hidden": "the model's output is not on the span",
    "output_truncated": "the output was cut short",
    "pool_hidden": "the candidates are not on the span",
    "pseudo_tool": "the tool only ends the run or carries structured output",
    "record_without_span": "log records of a model call name no span",
    "span_overwritten": "LiteLLM wrote several calls over each other on the application's span",
    "tool_name_hidden": "the span does not name its pick",
}
_REMEDIES: dict[Gap, str] = {
    "attribute_limit": "Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT, which is 128 by default.",
    "corpus_size_unknown": "Set pickwatch.pool_size on the span, or pass --pool-sizes.retrieval N.",
    "documents_unnamed": "Give the documents ids.",
    "evaluation_unmapped": "Pass --evaluations.NAME with gold, feedback or judge.",
    "input_hidden": "Put a span of your own around each turn.",
    "output_truncated": "Raise the model's token limit, or OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT.",
    "span_overwritten": "Set USE_OTEL_LITELLM_REQUEST_SPAN=true.",
}
_HIDDEN_CONTENT: tuple[Gap, ...] = ("documents_hidden", "output_hidden", "pool_hidden", "tool_name_hidden")
_STATE_POOL = "set pickwatch.pool_size, or pass --pool-sizes.KIND N."
_STATE_PICK = "Set pickwatch.chosen on the span."
_GENAI_SWITCH = "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY."
# By the start of the instrumentation scope's name; the first match holds.
_CONTENT_SWITCHES = {
    "openinference.instrumentation.dspy": "This instrumentor records tool runs only.",
    "openinference.": "Unset OPENINFERENCE_HIDE_INPUTS and OPENINFERENCE_HIDE_OUTPUTS.",
    "opentelemetry.instrumentation.openai_v2": "Export its log records too; it never lists the tools.",
    "opentelemetry.instrumentation.genai.": _GENAI_SWITCH,
    "opentelemetry.instrumentation.qdrant": f"This instrumentor records no hits. {_STATE_PICK}",
    "opentelemetry.instrumentation.": "Set TRACELOOP_TRACE_CONTENT=true.",
    "com.anthropic.sdk": "Set ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content; it never lists tools.",
    "pydantic-ai": "Set include_content=True in InstrumentationSettings.",
    "gcp.vertex.agent": f"{_GENAI_SWITCH} On schema 1, set ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true.",
    "agent_framework": "Set ENABLE_SENSITIVE_DATA=true.",
    "strands": "Export the agent's span too, and leave gen_ai_unredacted_attributes unset.",
    "litellm": "Leave turn_off_message_logging off.",
    "langfuse": "Leave capture_input and capture_output on.",
    "fastmcp": _STATE_PICK,
    "mcp": _STATE_PICK,
    "gen_ai": "Leave recordInputs and recordOutputs on in the call's telemetry settings.",
}


class Explanation:
    """Collects the names of spans and the readings of a closed set of requests, and then explains them."""

    def __init__(self) -> None:
        self._spans: dict[tuple[bytes, bytes], tuple[str, str]] = {}
        self._traces: dict[bytes, TraceFacts] = {}
        self._whole = Reading()

    def name_spans(self, batches: Iterable[Batch]) -> None:
        for batch in batches:
            for record in batch.records:
                self._spans[record.trace_id, record.span_id] = View({}, record).name, batch.scope

    def add(self, reading: Reading) -> None:
        self._whole.gaps += reading.gaps
        for part in reading.traces:
            trace = self._traces.setdefault(part.trace_id, TraceFacts(part.trace_id, {}, []))
            trace.parents |= part.parents
            trace.spans += part.spans

    def lines(self) -> Iterator[str]:
        thresholds: set[int | None] = set()
        for trace in self._traces.values():
            facts = list({key_of(fact): fact for fact in trace.spans}.values())
            found = assemble(trace.trace_id, trace.parents, facts)
            thresholds.update(each.sampling for each in found)
            yield from self._about_trace(trace.trace_id, facts, found)
        if unknown := sum(not trace.spans for trace in self._traces.values()):
            yield f"{unknown} of {len(self._traces)} traces have no span in a known convention."
        for gap in ("evaluation_unmapped", "record_without_span"):
            if count := self._whole.gaps[gap]:
                yield f"[{gap}] {count} {_CAUSES[gap]}. {_REMEDIES.get(gap, '')}".rstrip()
        if len(thresholds) > 1:
            yield "Sampling thresholds are mixed, which biases ε. Tap before the sampler."

    def _about_trace(self, trace_id: bytes, facts: list[SpanFact], found: list[Found]) -> Iterator[str]:
        by_span: dict[bytes, list[SpanFact]] = {}
        for fact in sorted(facts, key=lambda fact: (fact.start, key_of(fact))):
            if fact.gap or fact.role not in ("other", "agent"):
                by_span.setdefault(fact.span_id, []).append(fact)
        if facts and not by_span:
            yield f"{trace_id.hex()}: no span is a model call, a tool run or a retrieval. {_STATE_PICK}"
        described = {span_id for each in found for span_id in each.span_ids}
        without_pool = {each.decision.span_id for each in found if each.decision.pool_size is None}
        pseudo_tools = {name for fact in facts for name in fact.pseudo_tools}
        for span_id, about in by_span.items():
            # A log record shows what its span hides.
            fact = max(about, key=lambda each: each.picks is not None)
            if span_id not in described:
                yield self._line(trace_id, fact, "no decision", _why_no_decision(fact, pseudo_tools))
            elif span_id.hex() in without_pool:
                yield self._line(trace_id, fact, "no pool size", _why_no_pool(fact))

    def _line(self, trace_id: bytes, fact: SpanFact, lack: str, gap: Gap) -> str:
        name, scope = self._spans.get((trace_id, fact.span_id), ("log record", ""))
        remedy = _remedy(gap, fact, scope)
        place = f"{trace_id.hex()}:{fact.span_id.hex()}"
        return f"{place} {name!r}: {lack} [{gap}]: {_CAUSES[gap]}. {remedy}".rstrip()


def _why_no_decision(fact: SpanFact, pseudo_tools: set[str]) -> Gap:
    if fact.picks and pseudo_tools.issuperset(fact.picks):
        return "pseudo_tool"
    if fact.gap is None:
        return "no_tools_offered" if fact.after_tool is False and not fact.pool_size else "closing_answer"
    return fact.gap


def _why_no_pool(fact: SpanFact) -> Gap:
    return fact.gap if fact.gap in ("attribute_limit", "corpus_size_unknown") else "pool_hidden"


def _remedy(gap: Gap, fact: SpanFact, scope: str) -> str:
    if gap not in _HIDDEN_CONTENT:
        return _REMEDIES.get(gap, "")
    if gap == "pool_hidden" and fact.role in ("tool", "stated"):
        return f"No model or agent span lists them, so {_STATE_POOL}"
    scope = "gen_ai" if scope == "ai" else scope  # Vercel's two versions share a switch
    switch = next(
        (text for start, text in _CONTENT_SWITCHES.items() if scope.startswith(start)), _GENAI_SWITCH
    )
    return f"{switch} Failing that, {_STATE_POOL}" if gap == "pool_hidden" else switch
