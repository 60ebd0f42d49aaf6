"""From the facts of one trace to its decisions: a pure function of the set of facts."""

from collections.abc import Collection, Iterable
from math import inf
from typing import Any, Final

from msgspec.structs import astuple, replace

from pickwatch.events.identity import END_OF_RUN, span_event_id
from pickwatch.events.model import MAX_NAME_LENGTH, UNTAGGED, Decision, acceptable
from pickwatch.monitor.traces.duplicate_spans import Selection, selections
from pickwatch.monitor.traces.facts import AGENT, Found, Named, Origin, SpanFact, Statement
from pickwatch.monitor.traces.naming import handoff_tool, kind_of, selector_of
from pickwatch.monitor.traces.skills import with_skills
from pickwatch.monitor.traces.span_tree import ROOT, SELF_CONTAINED, SpanTree
from pickwatch.monitor.traces.tool_calls import attach_runs, is_app_function

_NOTHING_STATED: Final = Statement()


def assemble(trace_id: bytes, parents: dict[bytes, bytes], spans: Collection[SpanFact]) -> list[Found]:
    """The decisions that these facts show, by start time and then span id."""
    return _Assembly(trace_id.hex(), SpanTree(parents, spans)).decisions()


def pickless_run(trace_id: bytes, parents: dict[bytes, bytes], spans: Collection[SpanFact]) -> Found | None:
    """For facts that show no decision."""
    return _Assembly(trace_id.hex(), SpanTree(parents, spans)).pickless()


def origin_of(parents: dict[bytes, bytes], spans: Collection[SpanFact], span_id: bytes | None) -> Origin:
    """The series of a trace that shows no decision, or of the part of it at and beneath a span."""
    tree = SpanTree(parents, spans)
    facts = tree.facts
    if span_id is not None:
        beneath = [
            fact for fact in facts if span_id == fact.span_id or span_id in tree.ancestors(fact.span_id)
        ]
        facts = [*beneath, *tree.above(span_id)] or facts
    if not facts:
        return Origin()
    # The agent's own spans come first: the label may be on a span of the service that called it.
    origin = min(facts, key=lambda fact: fact.role == "other").origin
    stated = _merged(fact.statement for fact in facts if fact.statement)
    return Origin(origin.service, stated.selector or origin.selector, stated.tag or origin.tag)


class _Assembly:
    def __init__(self, trace_id: str, tree: SpanTree) -> None:
        self._trace_id = trace_id
        self._tree = tree
        self._by_role: dict[str, list[SpanFact]] = {}
        self._pseudo_tools: tuple[str, ...] = ()
        self._has_context = self._has_skills = self._has_twins = self._has_errors = self._has_details = False
        self._first_call: float | None = None
        self._above_runs: set[bytes] | None = None
        for fact in tree.facts:
            if fact.carrier and (own := tree.own.get(fact.span_id)) and own.role != "model":
                continue  # agents and tools log messages too
            if fact.role == "tool" and not fact.call_ids and is_app_function(fact, tree):
                continue
            role = fact.role
            self._by_role.setdefault("model" if role == "stated" else role, []).append(fact)
            if fact.pseudo_tools:
                self._pseudo_tools = tuple({*self._pseudo_tools, *fact.pseudo_tools})
            if fact.statement or fact.conversation_id:
                self._has_context = True
            if fact.skills:
                self._has_skills = True
            if fact.is_twin:
                self._has_twins = True
            if fact.has_error or fact.ending == "failed":
                self._has_errors = self._has_details = True
            elif fact.slices or fact.tool_digests or fact.origin.slices:
                self._has_details = True

    def decisions(self) -> list[Found]:
        selections = self._selections()
        if self._has_twins:
            selections = [each for each in selections if not any(fact.is_twin for fact in each.facts)]
        if len(selections) > 1:
            selections.sort(key=self._place)
        return [self._found(each, picks) for each in selections if (picks := self._picks(each)) is not None]

    def pickless(self) -> Found | None:
        """An agent's run that ended before any pick. Unseen, a version that gives up would look its best."""
        tree, models, agents = self._tree, self._by_role.get("model", []), self._by_role.get("agent", [])
        has_ended = bool(agents) or (bool(models) and ROOT in tree.parents.values())
        if not has_ended or "tool" in self._by_role or self._has_twins:
            return None
        if any(fact.picks or fact.after_tool or fact.ending == "call" for fact in models):
            return None
        anchor = (models or agents)[0]
        stated = self._stated(anchor, []) if self._has_context else _NOTHING_STATED
        decision = Decision(
            None,
            tag=stated.tag or anchor.origin.tag or UNTAGGED,
            event_id=span_event_id(self._trace_id, END_OF_RUN),
            query_id=stated.query_id,
            selector=stated.selector or selector_of(anchor.origin, "tool"),
            ts=anchor.start or None,
            trace_id=self._trace_id,
            span_id=END_OF_RUN,
            conversation_id=stated.conversation_id,
            unmatched=True,
            run_failed=self._has_errors and self._run_failed(anchor),
            pickless=True,
        )
        return Found(decision, (anchor.span_id,))

    def _place(self, selection: Selection) -> tuple[float, bytes]:
        anchor = self._anchor(selection)
        return anchor.start, anchor.span_id

    def _selections(self) -> list[Selection]:
        by_role, tree = self._by_role, self._tree
        found = selections(by_role["model"], tree) if "model" in by_role else []
        if "tool" in by_role:
            found += attach_runs(found, selections(by_role["tool"], tree), tree)
        for role in ("retrieval", "rerank"):
            if role in by_role:
                found += selections(by_role[role], tree)
        return found

    def _picks(self, selection: Selection) -> tuple[str, ...] | None:
        """What was picked, which is empty for an abstention, or None if this is no decision."""
        shown = selection.shown
        if shown.statement is not None and shown.statement.has_pick:
            return shown.picks
        role = shown.role
        if role == "retrieval" or role == "rerank":
            return shown.picks
        picks = shown.picks or ()
        if selection.runs:
            if not picks or shown.ending == "cut":
                picks = self._completed(picks, selection.runs)
        elif role == "tool":
            name = self._name_of(shown)
            picks = () if name is None else (name,)
        elif not picks:
            return () if self._abstained(selection) else None
        elif selection.failed():
            return None
        if self._pseudo_tools:
            picks = tuple(pick for pick in picks if pick not in self._pseudo_tools)
        return (with_skills(picks, selection) if self._has_skills else picks) or None

    def _completed(self, listed: tuple[str, ...], runs: list[Selection]) -> tuple[str, ...]:
        """The listed calls, and then the tools that ran though no span lists their calls."""
        unmatched, picks = list(listed), list(listed)
        seen: set[tuple[str | None, tuple[str, ...]]] = set()
        # A record with no call id cannot be matched to its span, and would pass for a second run.
        traced = [run for run in runs if any(fact.call_ids or not fact.logged for fact in run.facts)]
        for run in traced or runs:
            shown = run.shown
            name = self._name_of(shown)
            is_retry = shown.call_ids and (name, shown.call_ids) in seen
            if name in unmatched:
                unmatched.remove(name)
            elif name is not None and not is_retry:
                picks.append(name)
            seen.add((name, shown.call_ids))
        return tuple(picks)

    def _name_of(self, run: SpanFact) -> str | None:
        """The tool that ran, or where a handoff that hides its argument led."""
        if picks := run.picks:
            return picks[0]
        agents = self._by_role.get("agent", ()) if run.handoff else ()
        name = next((agent.agent for agent in agents if agent.start >= run.start), None)
        return handoff_tool(name) if name and run.agent else name

    def _abstained(self, response: Selection) -> bool:
        shown = response.shown
        if shown.picks is None or shown.after_tool:
            return False
        if any(fact.after_tool or fact.ending in ("call", "cut") for fact in response.facts):
            return False
        if response.failed() or not self._offered(response) or self._encloses_a_run(response):
            return False
        if any(fact.after_tool is False for fact in response.facts):
            return True
        # With the input hidden, only the trace can show that this is no closing answer.
        return response.facts[0].start < self._first_call_time()

    def _encloses_a_run(self, response: Selection) -> bool:
        """Some libraries write one model span around all the steps, with only the last answer on it."""
        if self._above_runs is None:
            runs = self._by_role.get("tool", ())
            self._above_runs = {each for run in runs for each in self._tree.ancestors(run.span_id)}
        return response.facts[0].span_id in self._above_runs

    def _offered(self, response: Selection) -> bool:
        return any(
            fact.pool_size or (fact.pool_on_agent and self._tree.agent_pool(fact.span_id))
            for fact in response.facts
        )

    def _first_call_time(self) -> float:
        if self._first_call is None:
            calls = [fact for fact in self._by_role["model"] if fact.picks or fact.ending == "call"]
            calls += self._by_role.get("tool", ())
            self._first_call = min((fact.start for fact in calls), default=inf)
        return self._first_call

    def _anchor(self, selection: Selection) -> SpanFact:
        """The span that gives the decision its id, its time and its series."""
        shown = selection.shown
        if selection.runs and shown.picks == ():
            return selection.runs[0].shown  # the choice was made in text, so only the run shows it
        return self._tree.own.get(shown.span_id, shown) if shown.carrier and not shown.choice else shown

    def _found(self, selection: Selection, picks: tuple[str, ...]) -> Found:
        anchor, shown, facts = self._anchor(selection), selection.shown, selection.describing()
        stated = self._stated(anchor, facts) if self._has_context else _NOTHING_STATED
        forced = handoff = False
        is_skill = self._has_skills and any(fact.skills for fact in facts)
        for fact in facts:
            # A request that names the loading tool leaves the skill open.
            forced |= fact.forced and not (is_skill and picks and fact.role == "model")
            handoff |= fact.handoff
        kind = stated.kind or ("handoff" if handoff else kind_of(anchor)) or "tool"
        pool_size = stated.pool_size
        if pool_size is None:
            pool_size = self._skill_pool(facts) if is_skill else self._pool_size(shown, facts, handoff)
        span_id = anchor.span_id.hex()
        event_id = span_event_id(self._trace_id, span_id, shown.choice)
        if stated.event_id:
            event_id = f"{stated.event_id}:{shown.choice}" if shown.choice else stated.event_id
        decision = Decision(
            chosen=picks[0] if picks else None,
            pool_size=pool_size,
            scores=stated.scores or shown.scores,
            tag=stated.tag or anchor.origin.tag or UNTAGGED,
            event_id=event_id[-MAX_NAME_LENGTH:],
            query_id=stated.query_id,
            selector=stated.selector or selector_of(anchor.origin, kind),
            kind=kind,
            ts=stated.ts or anchor.start or None,
            trace_id=self._trace_id,
            span_id=span_id,
            conversation_id=stated.conversation_id,
            also_chosen=picks[1:],
            forced=forced if stated.forced is None else stated.forced,
        )
        if stated is not _NOTHING_STATED:
            decision = replace(
                decision,
                required=stated.required,
                forbidden=stated.forbidden,
                signals=stated.signals,
                deferred=bool(stated.deferred),
                shortlist=stated.shortlist or (),
            )
        if self._has_details:
            decision = self._with_details(decision, anchor, facts)
        span_ids = tuple({fact.span_id: None for fact in facts}) if len(facts) > 1 else (shown.span_id,)
        return Found(decision, span_ids, anchor.sampling, stated.event_id is not None)

    def _with_details(self, decision: Decision, anchor: SpanFact, facts: list[SpanFact]) -> Decision:
        """Its errors, its tools, and the nearest value of each slice."""
        named = anchor.origin.slices + self._tree.slices_above(anchor.span_id)
        digests: Named = ()
        for fact in reversed(facts):
            named += fact.slices
            digests = fact.tool_digests or digests
        slices = dict(named)
        if self._has_errors:
            tool_error = any(fact.has_error and fact.role == "tool" for fact in facts)
            decision = replace(decision, tool_error=tool_error, run_failed=self._run_failed(anchor))
        agent = slices.pop(AGENT, None)
        return replace(
            decision, agent=agent, slices=slices or None, tool_digests=dict(digests) if digests else None
        )

    def _run_failed(self, anchor: SpanFact) -> bool:
        """An error that was caught and retried is no failure, so only the outermost and last spans tell."""
        outermost = self._tree.outermost(anchor.span_id)
        if outermost is not None and outermost.role in ("agent", "other") and outermost.has_error:
            return True
        models = self._by_role.get("model")
        return bool(models and models[-1].ending == "failed")

    def _stated(self, anchor: SpanFact, facts: list[SpanFact]) -> Statement:
        """What the describing spans state, with the blanks filled from the spans above them."""
        describing = [anchor, *facts]
        above = self._tree.stating_above(anchor.span_id)
        own = [fact.statement for fact in describing if fact.statement]
        stated = _merged(own + [_inheritable(fact.statement) for fact in above if fact.statement])
        # The outermost, since a framework may make up a new conversation for each run of a sub-agent.
        for fact in above[::-1] + describing:
            if fact.conversation_id and not stated.conversation_id:
                return replace(stated, conversation_id=fact.conversation_id)
        return stated

    def _pool_size(self, shown: SpanFact, facts: list[SpanFact], handoff: bool) -> int | None:
        for fact in facts:
            if handoff and fact.handoff_pool is not None:
                return fact.handoff_pool or None
        if shown.pool_size:
            return shown.pool_size
        for fact in facts:
            if fact.pool_size:
                return fact.pool_size
        span_id, inherited = facts[0].span_id, None
        if shown.role in ("model", "tool"):
            inherited = self._stated_pool_above(span_id)
            inherited = self._tree.agent_pool(span_id) if inherited is None else inherited
        elif shown.role == "rerank":
            inherited = self._returned_beneath(facts[0])
        return inherited or next((fact.assumed_pool for fact in facts if fact.assumed_pool), None)

    def _skill_pool(self, facts: list[SpanFact]) -> int | None:
        """The tools on offer say nothing of how many skills there were."""
        sizes = [fact.skill_pool for fact in facts]
        sizes += [
            self._stated_pool_above(facts[0].span_id),
            *[fact.assumed_pool for fact in facts if fact.skills],
        ]
        return next(filter(None, sizes), None)

    def _returned_beneath(self, rerank: SpanFact) -> int | None:
        rankings = [*self._by_role.get("retrieval", ()), *self._by_role["rerank"]]
        counts = [fact.returned for fact in rankings if self._tree.holder(fact.span_id) is rerank]
        return counts[0] if len(counts) == 1 else None

    def _stated_pool_above(self, span_id: bytes) -> int | None:
        fact = self._tree.nearest(span_id, _states_or_bounds_pool) if self._has_context else None
        if fact is None or fact.statement is None or fact.role in SELF_CONTAINED or fact.role == "stated":
            return None
        return fact.statement.pool_size


def _states_or_bounds_pool(fact: SpanFact) -> bool:
    is_stated = fact.statement is not None and fact.statement.pool_size is not None
    return is_stated or fact.role in SELF_CONTAINED or fact.role == "stated"


def _inheritable(statement: Statement) -> Statement:
    """What passes to the decisions beneath a span. One that states a pick speaks of that pick's selector."""
    passed = Statement(
        query_id=statement.query_id, tag=statement.tag, conversation_id=statement.conversation_id
    )
    if statement.has_pick:
        return passed
    return replace(
        passed,
        selector=statement.selector,
        forced=statement.forced,
        forbidden=statement.forbidden,
        signals=statement.signals,
    )


def _merged(statements: Iterable[Statement]) -> Statement:
    """Each field from the first statement that has it, except that no span lifts another's ban."""
    distinct = list({id(each): each for each in statements}.values())
    if len(distinct) <= 1:
        return distinct[0] if distinct else _NOTHING_STATED
    fields = zip(*map(astuple, distinct), strict=True)
    firsts: list[Any] = [next((value for value in values if value is not None), None) for values in fields]
    banned = {name: None for each in distinct for name in acceptable(each.forbidden or ())}
    return replace(Statement(*firsts), forbidden=tuple(banned) or None)
