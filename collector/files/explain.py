"""Says, span by span, why there is no decision or no pool size, and which switch would reveal it."""

from collections.abc import Iterable, Iterator

from pickwatch.collector.dialects import chat_log
from pickwatch.collector.dialects.coding import claude_code
from pickwatch.collector.dialects.values import REDACTED
from pickwatch.collector.files.switches import STATE_PICK, switch_of
from pickwatch.collector.otlp.gathering import library_of
from pickwatch.collector.otlp.spans import Batch
from pickwatch.collector.otlp.view import View
from pickwatch.monitor.traces.assembly import assemble
from pickwatch.monitor.traces.facts import Found, Gap, Reading, SpanFact, TraceFacts
from pickwatch.monitor.traces.naming import key_of

_CAUSES: dict[Gap, str] = {
    "app_function": "the application called this function, and no model chose it",
    "attribute_limit": "the span lost attributes to the SDK's limit",
    "closing_answer": "it is a closing answer after a tool result",
    "corpus_size_unknown": "no convention records how many documents were searched",
    "documents_hidden": "the documents are not on the span",
    "documents_unnamed": "the top document has neither an id nor content",
    "evaluation_unmapped": "evaluations have a name that is not mapped",
    "input_hidden": "its input is hidden or cut, so it may be a closing answer",
    "model_failed": "the model call failed",
    "no_choice": "the decision model answered no question of choice",
    "no_documents": "nothing was retrieved",
    "no_tools_offered": "it made no call, and shows no tools on offer",
    "output_hidden": "the model's output is not on the span",
    "output_truncated": "the output was cut short",
    "output_unread": "the output is on the span, in a form that shows neither a pick nor that none was made",
    "pool_hidden": "the candidates are not on the span",
    "pseudo_tool": "the tool only ends the run, carries output, looks for tools or works on a loaded skill",
    "record_without_span": "log records of a model call name no span",
    "skill_hidden": "it loads a skill, and does not say which",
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
    "output_unread": STATE_PICK,
    "span_overwritten": "Set USE_OTEL_LITELLM_REQUEST_SPAN=true.",
}
_HIDDEN_CONTENT: tuple[Gap, ...] = (
    "documents_hidden",
    "output_hidden",
    "pool_hidden",
    "skill_hidden",
    "tool_name_hidden",
)
_OUTPUT_KEYS = (
    *("gen_ai.output.messages", "gen_ai.completion", "gen_ai.completion.0.content", "gen_ai.response.text"),
    *("gen_ai.response.tool_calls", "output.value", "langfuse.observation.output", "mlflow.spanOutputs"),
    *("response.model_output", "ai.response.text", "traceloop.entity.output", "events", chat_log.RESPONSE),
)
_CLAUDE_CODE_RECORDS = set(map(library_of, claude_code.RUN_EVENTS))
_NO_OUTPUT = (REDACTED, "{}", "[]", "null", '""')
_STATE_POOL = "set pickwatch.pool_size, or pass --pool-sizes.KIND N."


class Explanation:
    """Collects the names of spans and the readings of a closed set of requests, and then explains them."""

    def __init__(self) -> None:
        self._spans: dict[bytes, tuple[str, str, bool]] = {}  # the name, the scope, and whether it has output
        self._traces: dict[bytes, TraceFacts] = {}
        self._whole = Reading()

    def name_spans(self, batches: Iterable[Batch]) -> None:
        for batch in batches:
            for record in batch.records:
                span = batch.resource.like(record.attributes, record, batch.scope)
                self._spans[record.span_id] = span.name, batch.scope, _has_output(span)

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
            yield f"{trace_id.hex()}: no span is a model call, a tool run or a retrieval. {STATE_PICK}"
        described = {span_id for each in found for span_id in each.span_ids}
        without_pool = {each.decision.span_id for each in found if each.decision.pool_size is None}
        skills = {fact.span_id: fact for fact in facts if fact.skills}
        loading = {each.span_ids[0]: skills[at] for each in found for at in each.span_ids if at in skills}
        pseudo_tools = {name for fact in facts for name in fact.pseudo_tools}
        for span_id, about in by_span.items():
            # A log record shows what its span hides.
            fact = max(about, key=lambda each: each.picks is not None)
            if span_id not in described:
                yield self._line(trace_id, fact, "no decision", _why_no_decision(fact, pseudo_tools))
            elif span_id.hex() in without_pool:
                fact = loading.get(span_id, fact)
                yield self._line(trace_id, fact, "no pool size", _why_no_pool(fact))

    def _line(self, trace_id: bytes, fact: SpanFact, lack: str, gap: Gap) -> str:
        logger = claude_code.LOGS if fact.logged and fact.library in _CLAUDE_CODE_RECORDS else ""
        name, scope, has_output = self._spans.get(fact.span_id, ("log record", logger, False))
        if has_output and gap in ("output_hidden", "documents_hidden"):
            gap = "output_unread"
        remedy = _remedy(gap, fact, scope)
        place = f"{trace_id.hex()}:{fact.span_id.hex()}"
        return f"{place} {name!r}: {lack} [{gap}]: {_CAUSES[gap]}. {remedy}".rstrip()


def _why_no_decision(fact: SpanFact, pseudo_tools: set[str]) -> Gap:
    if fact.picks and pseudo_tools.issuperset(fact.picks):
        return "pseudo_tool"
    if fact.skills and fact.gap in (None, "pool_hidden"):
        return "skill_hidden"  # of a call beside it
    if fact.gap is None and fact.role == "tool":
        return "app_function"
    if fact.gap is None:
        return "no_tools_offered" if fact.after_tool is False and not fact.pool_size else "closing_answer"
    return fact.gap


def _why_no_pool(fact: SpanFact) -> Gap:
    return fact.gap if fact.gap in ("attribute_limit", "corpus_size_unknown") else "pool_hidden"


def _remedy(gap: Gap, fact: SpanFact, scope: str) -> str:
    if gap not in _HIDDEN_CONTENT:
        return _REMEDIES.get(gap, "")
    if gap == "pool_hidden" and fact.skills:
        return "No span lists the skills, so set pickwatch.pool_size, or pass --pool-sizes.skill N."
    if gap == "pool_hidden" and fact.role in ("tool", "stated"):
        return f"No model or agent span lists them, so {_STATE_POOL}"
    switch = switch_of(scope, names_a_pick=gap in ("skill_hidden", "tool_name_hidden"))
    if gap == "pool_hidden":
        return f"{switch} Failing that, {_STATE_POOL}" if switch else _STATE_POOL.replace("set", "Set", 1)
    if gap == "skill_hidden":
        return f"{switch} If another argument names it, pass --skill-tools.TOOL ARGUMENT.".lstrip()
    return switch or STATE_PICK


def _has_output(span: View) -> bool:
    values = map(span.value, _OUTPUT_KEYS)
    return any(value and value not in _NO_OUTPUT for value in values)
