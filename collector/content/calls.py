"""Finds the model calls in traces, and draws one from each conversation."""

import pickle
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from pickwatch.collector.content.chat import PARTIAL_HISTORY
from pickwatch.collector.content.lines import plain_attributes
from pickwatch.collector.content.requests import (
    DEFINITIONS,
    INSTRUCTIONS,
    MESSAGE_EVENTS,
    Content,
    Rebuilt,
    model_request,
    query_request,
)
from pickwatch.collector.conventions import Conventions
from pickwatch.collector.dialects import genai, logs
from pickwatch.collector.dialects.coding import gemini_cli
from pickwatch.collector.dialects.common.messages import ends_in_tool_result
from pickwatch.collector.dialects.table import BY_SCOPE
from pickwatch.collector.dialects.values import fields_of, is_list, parsed
from pickwatch.collector.otlp.gathering import Gathering
from pickwatch.collector.otlp.recogniser import Recogniser
from pickwatch.collector.otlp.spans import Batch
from pickwatch.collector.otlp.view import View
from pickwatch.events.calls import RecordedCall
from pickwatch.events.errors import BadInputError
from pickwatch.events.identity import hash_rank, span_event_id, unit_of
from pickwatch.events.model import UNTAGGED, Decision
from pickwatch.monitor.traces.buffer import decisions_in
from pickwatch.monitor.traces.duplicate_spans import Selection, selections
from pickwatch.monitor.traces.facts import Reading, SpanFact, TraceFacts
from pickwatch.monitor.traces.naming import key_of, kind_of, selector_of
from pickwatch.monitor.traces.skills import with_skills
from pickwatch.monitor.traces.span_tree import SpanTree
from pickwatch.monitor.verdicts.wording import names

_PICK_HIDDEN = "the reply was not recorded, or was cut short"
_UNREADABLE = "a span or a line of the source could not be read"


class _Call(Struct):
    trace_id: bytes
    tree: SpanTree
    selection: Selection
    decision: Decision

    @property
    def shown(self) -> SpanFact:
        return self.selection.shown

    @property
    def query_id(self) -> str:
        return span_event_id(self.trace_id.hex(), self.shown.span_id.hex())


class Drawn(Struct):
    """`left_out` counts, by reason, the model calls in which nothing was there to be chosen."""

    calls: list[RecordedCall]
    left_out: Counter[str]


class Traffic:
    """Takes spans and log records in any order, and any number of times."""

    def __init__(self, conventions: Conventions) -> None:
        self.refusals: list[str] = []
        self._recogniser = Recogniser(conventions, scores=False)
        self._gathering = Gathering(self._recogniser)
        # By trace and span. Most of it is never drawn, so it waits compressed.
        self._content: dict[tuple[bytes, bytes], dict[bytes, None]] = defaultdict(dict)

    def add(self, batch: Batch, *, is_logs: bool = False) -> None:
        batch = replace(batch, records=list(batch.records))
        (self._gathering.add_logs if is_logs else self._gathering.add_spans)(batch)
        for record in batch.records:
            view = batch.resource.like(record.attributes, record, batch.scope)
            if is_logs or batch.scope in BY_SCOPE or self._recogniser.marks_on(record.attributes):
                content = _in_event(logs.event_name(view), view, view.body()) if is_logs else _in_span(view)
                packed = zlib.compress(pickle.dumps((record.time_unix_nano if is_logs else 0, content)), 1)
                trace_id = (
                    gemini_cli.trace_id_of(view) if batch.scope == gemini_cli.SCOPE else record.trace_id
                )
                self._content[trace_id, record.span_id][packed] = None

    def draw(self, *, tag: str | None = None, selector: str | None = None) -> Drawn:
        """One call of each conversation, in hash order. Ids choose it, whether or not it can be rebuilt."""
        reading = self._reading
        left_out = Counter[str]()
        calls = _with_a_choice(_without_copies([c for t in reading.traces for c in _calls_in(t)]), left_out)
        calls = _one_series(calls, tag, selector)
        by_unit: dict[str | None, list[_Call]] = defaultdict(list)
        for call in calls:
            by_unit[unit_of(call.decision)].append(call)
        drawn = [self._rebuilt(min(group, key=_draw_rank)) for group in by_unit.values()]
        blank = Decision(None, tag=calls[0].decision.tag, selector=calls[0].decision.selector, unmatched=True)
        for number in range(len(self.refusals) + len(reading.refusals)):
            name = f"unreadable:{number}"
            drawn.append(RecordedCall(name, replace(blank, query_id=name, event_id=name), None, _UNREADABLE))
        return Drawn(sorted(drawn, key=lambda call: hash_rank(call.query_id)), left_out)

    def decisions(self) -> list[Decision]:
        """Those that a sidecar would find."""
        return decisions_in([self._reading])

    def calls_of(self, trace_id: str) -> list[RecordedCall]:
        """Every call of one trace, in order of time."""
        calls = [call for trace in self._traces.get(trace_id, ()) for call in _calls_in(trace)]
        return [self._rebuilt(call) for call in sorted(calls, key=lambda call: call.shown.start)]

    @cached_property
    def _reading(self) -> Reading:
        return self._gathering.finish()

    @cached_property
    def _traces(self) -> dict[str, list[TraceFacts]]:
        traces = defaultdict(list)
        for trace in self._reading.traces:
            traces[trace.trace_id.hex()].append(trace)
        return traces

    def _rebuilt(self, call: _Call) -> RecordedCall:
        decision = replace(call.decision, query_id=call.query_id, event_id=call.query_id)
        if decision.unmatched:
            return RecordedCall(call.query_id, decision, None, _PICK_HIDDEN)
        # The innermost span is the nearest to what the provider was sent.
        attempts = [self._request(call, fact) for fact in reversed(call.selection.facts)]
        best = min(attempts, key=lambda each: (each.request is None, each.problem is not None))
        return RecordedCall(call.query_id, decision, best.request, best.problem)

    def _request(self, call: _Call, fact: SpanFact) -> Rebuilt:
        content = self._content_of(call.trace_id, fact.span_id)
        if fact.role != "model":
            return query_request(content)
        agent = next((each for each in call.tree.above(fact.span_id) if each.role == "agent"), None)
        if fact.pool_on_agent and agent:
            above = self._content_of(call.trace_id, agent.span_id).attributes
            content.attributes = {
                key: above.get(key) for key in (DEFINITIONS, INSTRUCTIONS)
            } | content.attributes
        rebuilt = model_request(content)
        # A span around several steps has the input of the first.
        is_earlier = fact is not call.shown and call.shown.after_tool
        if is_earlier and rebuilt.request and not ends_in_tool_result(rebuilt.request["messages"]):
            return Rebuilt(problem=PARTIAL_HISTORY)
        return rebuilt

    def _content_of(self, trace_id: bytes, span_id: bytes) -> Content:
        pieces = [pickle.loads(zlib.decompress(each)) for each in self._content[trace_id, span_id]]
        return _merged(content for _, content in sorted(pieces, key=lambda piece: piece[0]))


def _in_span(span: View) -> Content:
    own = Content(plain_attributes(span), [], span.scope, span.overflowed)
    return _merged([own, *(_in_event(each.name, each, plain_attributes(each)) for each in span.events())])


def _in_event(name: str, event: View, body: Any) -> Content:
    if name not in MESSAGE_EVENTS:
        return Content(plain_attributes(event) if name == genai.DETAILS_EVENT else {})
    message = {"role": MESSAGE_EVENTS[name], **fields_of(parsed(body))}
    if event.scope.startswith("strands") and is_list(parts := parsed(message.get("content"))):
        message["content"] = parts
    return Content(messages=[message])


def _merged(pieces: Iterable[Content]) -> Content:
    whole = Content()
    for piece in pieces:
        whole.attributes |= piece.attributes
        whole.messages += piece.messages
        whole.scope, whole.overflowed = whole.scope or piece.scope, whole.overflowed or piece.overflowed
    return whole


def _calls_in(trace: TraceFacts) -> Iterator[_Call]:
    tree = SpanTree(trace.parents, {key_of(fact): fact for fact in trace.spans}.values())
    # Agents and tools log messages too, and of several alternative replies the first stands for the call.
    facts = [f for f in tree.facts if not f.choice and tree.own.get(f.span_id, f).role == f.role]
    conversation = next(filter(None, (fact.conversation_id for fact in tree.facts)), None)
    around_tools = {
        span for fact in tree.facts if fact.role == "tool" for span in tree.ancestors(fact.span_id)
    }
    for role in ("model", "stated", "retrieval"):
        if of_role := [fact for fact in facts if fact.role == role]:
            for selection in selections(of_role, tree):
                known = _picks(selection, around_tools)
                decision = _decision(trace.trace_id, tree, selection, known, conversation)
                yield _Call(trace.trace_id, tree, selection, decision)


def _decision(
    trace_id: bytes,
    tree: SpanTree,
    selection: Selection,
    known: tuple[str, ...] | None,
    conversation: str | None,
) -> Decision:
    """Unlike the monitor, this takes a closing answer as a decision: the candidate may call a tool there."""
    shown = selection.shown
    around = [*selection.facts, *tree.above(shown.span_id)]

    def stated(field: str) -> Any:
        return next(filter(None, (getattr(fact.statement, field, None) for fact in around)), None)

    picks, kind = known or (), kind_of(shown) or "tool"
    conversation = next(filter(None, (fact.conversation_id for fact in around[::-1])), conversation)
    pool_size = next(filter(None, (fact.pool_size for fact in selection.facts)), None)
    return Decision(
        picks[0] if picks else None,
        pool_size or (tree.agent_pool(shown.span_id) if shown.pool_on_agent else None),
        tag=stated("tag") or shown.origin.tag or UNTAGGED,
        query_id=stated("query_id"),
        selector=stated("selector") or selector_of(shown.origin, kind),
        kind=kind,
        trace_id=trace_id.hex(),
        conversation_id=stated("conversation_id") or conversation,
        also_chosen=picks[1:],
        forced=bool(stated("forced")) or any(fact.forced and not fact.skills for fact in selection.facts),
        unmatched=known is None,
    )


def _picks(selection: Selection, around_tools: set[bytes]) -> tuple[str, ...] | None:
    """None if they are not known, as where one span is around all the steps and has only the last answer."""
    shown = selection.shown
    if shown.picks == () and shown.span_id in around_tools:
        return None
    return shown.picks and with_skills(shown.picks, selection)


def _without_copies(calls: list[_Call]) -> list[_Call]:
    """A provider's instrumentor may repeat a framework's span in a trace of its own, which is no new call."""
    if len({call.shown.library for call in calls}) == 1:
        return calls
    kept: list[_Call] = []
    running: list[SpanFact] = []
    for call in sorted(calls, key=lambda call: (call.shown.start, -call.shown.end)):
        inner = call.shown
        running = [outer for outer in running if outer.end > inner.start]
        if len(call.tree.parents) > 1 or not any(_repeats(inner, outer) for outer in running):
            kept.append(call)
            running.append(inner)
    return kept


def _repeats(inner: SpanFact, outer: SpanFact) -> bool:
    is_alike = inner.origin == outer.origin and inner.picks in (None, outer.picks)
    return is_alike and inner.library != outer.library and inner.end <= outer.end


def _with_a_choice(calls: list[_Call], left_out: Counter[str]) -> list[_Call]:
    # Where a library hides the tools, leaving out the calls that show none would leave out every answer.
    hiding = {
        (call.decision.selector, call.shown.library)
        for call in calls
        if call.decision.picks and not call.decision.pool_size
    }
    kept = []
    for call in calls:
        decision, shown = call.decision, call.shown
        may_have_tools = (decision.selector, shown.library) in hiding or shown.gap == "attribute_limit"
        if decision.forced:
            left_out["the request forced the pick"] += 1
        elif call.selection.failed():
            left_out["the recorded call failed"] += 1
        elif shown.role == "model" and not (decision.pool_size or may_have_tools):
            left_out["the spans show no tools on offer"] += 1
        else:
            kept.append(call)
    return kept


def _one_series(calls: list[_Call], tag: str | None, selector: str | None) -> list[_Call]:
    if not calls:
        raise BadInputError(
            "the sources hold no model call that was free to choose among tools:"
            " `pickwatch convert --explain` says what the spans lack"
        )
    if selector is None:
        calls = [call for call in calls if call.shown.role == "model"] or calls
    for field, option, wanted in (("selector", "--selector", selector), ("tag", "--baseline", tag)):
        found = sorted({getattr(call.decision, field) for call in calls})
        if wanted not in found and (wanted is not None or len(found) > 1):
            listed = names(list(map(repr, found)))
            raise BadInputError(f"the recorded calls have the {field}s {listed}: choose one with {option}")
        calls = [call for call in calls if wanted in (None, getattr(call.decision, field))]
    return calls


def _draw_rank(call: _Call) -> tuple[bytes, bytes]:
    """Unlike the hash that orders the calls, or long conversations would come first there."""
    return hash_rank(f"run:{call.trace_id.hex()}"), hash_rank(f"step:{call.query_id}")
