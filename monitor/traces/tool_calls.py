"""Finds the model response that each tool run came from.

Many libraries write no call id, or different ones on the two spans. A run then belongs to the response
that is nearest in the tree and latest in time, provided that it asked for that tool or hides what it asked.
"""

from bisect import bisect_right
from typing import Final

from pickwatch.monitor.traces.duplicate_spans import Selection
from pickwatch.monitor.traces.facts import SpanFact
from pickwatch.monitor.traces.naming import is_prefixed
from pickwatch.monitor.traces.span_tree import SELF_CONTAINED, SpanTree

# Calls of one tool that may await their runs. Older ones never ran, and searching them would be quadratic.
_MAX_WAITING: Final = 64


def attach_runs(responses: list[Selection], runs: list[Selection], tree: SpanTree) -> list[Selection]:
    """Put each run under its response, and return the runs that have none. Both are in order of time."""
    if not responses:
        return runs
    causes = _Responses(responses, tree)
    alone: list[Selection] = []
    for run in runs:
        cause = causes.of(run)
        (alone if cause is None else cause.runs).append(run)
    return alone


def is_app_function(run: SpanFact, tree: SpanTree) -> bool:
    """Whether the application called it. A model's calls are within Semantic Kernel's loop."""
    if run.gap != "app_function" and run.span_id not in tree.around_loops():
        return False
    holder = tree.holder(run.span_id)
    return holder is None or not holder.is_call_loop


def hides_calls(response: Selection, tree: SpanTree) -> bool:
    """Whether it may have made calls that its spans do not list."""
    shown = response.shown
    if shown.picks:
        return shown.ending == "cut"
    if any(fact.ending == "call" for fact in response.facts):
        return True
    if shown.role == "stated" or response.failed():
        return False
    if any(fact.pool_size or fact.pool_on_agent for fact in response.facts):
        return shown.picks is None
    # An agent that has tools and offers the model none takes the choice from the model's text.
    return bool(tree.agent_pool(shown.span_id))


class _Responses:
    def __init__(self, responses: list[Selection], tree: SpanTree) -> None:
        self._responses = responses
        self._tree = tree
        self._started = 0
        self._by_id: dict[str, Selection] = {}
        self._waiting: dict[str, list[Selection]] = {}  # a response is listed once for each call not yet run
        self._all_listed = True
        self._beneath: dict[bytes, list[Selection]] | None = None

    def of(self, run: Selection) -> Selection | None:
        self._advance(run.facts[0].start)
        shown = run.shown
        name = shown.picks[0] if shown.picks else ""
        if name and name not in self._waiting:
            name = self._as_called(name)
        waiting = self._waiting.get(name, [])
        cause = self._named_by_id(run, name)
        if cause is None:
            is_plain = len(waiting) == 1 and self._all_listed
            cause = waiting[0] if is_plain else self._likeliest(run, name, waiting)
        for at in range(len(waiting) - 1, -1, -1):
            if waiting[at] is cause:
                del waiting[at]
                break
        return cause

    def _as_called(self, tool: str) -> str:
        """The name by which a response called an MCP tool. One that still awaits its run comes first."""
        names = [name for name in self._waiting if is_prefixed(name, tool)]
        return next((name for name in names if self._waiting[name]), names[0] if names else tool)

    def _advance(self, time: float) -> None:
        while self._started < len(self._responses):
            response = self._responses[self._started]
            if response.facts[0].start > time:
                break
            self._started += 1
            for fact in response.facts:
                for call_id in fact.call_ids:
                    self._by_id[call_id] = response
            for name in response.shown.picks or ():
                waiting = self._waiting.setdefault(name, [])
                waiting.append(response)
                del waiting[:-_MAX_WAITING]
            if not response.shown.picks or response.shown.ending == "cut":
                self._all_listed = False

    def _named_by_id(self, run: Selection, name: str) -> Selection | None:
        """An id answers once, since some models number the calls of every response from zero."""
        for fact in run.facts:
            for call_id in fact.call_ids:
                cause = self._by_id.pop(call_id, None) or self._not_yet_started(call_id, name)
                if cause is not None:
                    return cause
        return None

    def _not_yet_started(self, call_id: str, name: str) -> Selection | None:
        """The clocks of two hosts may disagree, and a log record is dated after the response."""
        for response in self._responses[self._started : self._started + 2]:
            if call_id in response.shown.call_ids and name in (response.shown.picks or ()):
                return response
        return None

    def _likeliest(self, run: Selection, name: str, waiting: list[Selection]) -> Selection | None:
        latest = self._nearest(run)
        if latest:
            nearest = latest[-1]
            if any(response is nearest for response in waiting):
                return nearest
            if hides_calls(nearest, self._tree):
                return None if self._is_ambiguous(latest) else nearest
        if waiting:
            return waiting[-1]
        if not latest:
            return None
        # The same tool again is a retry. A handoff's span is named after the agent, and not the tool.
        picks = latest[-1].shown.picks or ()
        return latest[-1] if name in picks or (picks and run.shown.handoff) else None

    def _is_ambiguous(self, latest: list[Selection]) -> bool:
        """Two hidden responses at the same time: the run could be from either."""
        overlap = len(latest) > 1 and latest[0].facts[0].end > latest[1].facts[0].start
        return overlap and not latest[0].runs and hides_calls(latest[0], self._tree)

    def _nearest(self, run: Selection) -> list[Selection]:
        """The last two responses before the run, beneath its nearest ancestor that has any."""
        if self._beneath is None:
            self._beneath = {}
            for response in self._responses:
                for ancestor in self._reach(response, SELF_CONTAINED):
                    self._beneath.setdefault(ancestor, []).append(response)
        for ancestor in self._reach(run, (*SELF_CONTAINED, "agent")):
            responses = self._beneath.get(ancestor, [])
            if count := bisect_right(responses, run.facts[0].start, key=lambda each: each.facts[0].start):
                # Backends round to milliseconds. A response that begins with the run did not ask for it.
                last = responses[count - 1].facts[0]
                count -= count > 1 and last.start == run.facts[0].start and last.end > run.facts[0].end
                return responses[max(count - 2, 0) : count]
        return []

    def _reach(self, selection: Selection, walls: tuple[str, ...]) -> list[bytes]:
        """The ancestors up to the first that has one of these roles."""
        ancestors = self._tree.ancestors(selection.facts[0].span_id)
        for count, ancestor in enumerate(ancestors, 1):
            fact = self._tree.own.get(ancestor)
            if fact is not None and fact.role in walls:
                return ancestors[:count]
        return ancestors
