"""The facts of one trace in a fixed order, and the way up from any of its spans."""

from collections.abc import Callable, Collection
from operator import attrgetter
from typing import Final

from pickwatch.monitor.traces.facts import Named, SpanFact

ROOT: Final = b""
# Far deeper than real traces go. It ends a cycle of parents, and keeps a long chain from costing its square.
MAX_DEPTH: Final = 200
# What is beneath one of these is that span's own doing, and no step of the agent above it.
SELF_CONTAINED: Final = ("tool", "retrieval", "rerank")

Fits = Callable[[SpanFact], bool]
_ORDER: Final = attrgetter("start", "span_id", "carrier", "choice")


class SpanTree:
    def __init__(self, parents: dict[bytes, bytes], spans: Collection[SpanFact]) -> None:
        self.parents = parents
        self.facts = list(spans)
        if len(self.facts) > 1:
            self.facts.sort(key=_ORDER)
        self.own = {fact.span_id: fact for fact in self.facts if not (fact.carrier or fact.choice)}
        self._around_loops: set[bytes] | None = None
        self._slices: dict[bytes, Named] = {}
        self._nearest: dict[Fits, dict[bytes, SpanFact | None]] = {}

    def ancestors(self, span_id: bytes) -> list[bytes]:
        """Nearest first. The last is ROOT, which also stands in for spans that have not arrived."""
        found: list[bytes] = []
        while span_id and len(found) < MAX_DEPTH:
            span_id = self.parents.get(span_id, ROOT)
            found.append(span_id)
        return found

    def above(self, span_id: bytes) -> list[SpanFact]:
        """The recognised ancestors, nearest first."""
        return [self.own[each] for each in self.ancestors(span_id) if each in self.own]

    def nearest(self, span_id: bytes, fits: Fits) -> SpanFact | None:
        """The nearest recognised ancestor that fits. Answers are kept, so that depth costs nothing twice."""
        parent = self.parents.get(span_id, ROOT)
        fact = self.own.get(parent)
        if not parent or (fact is not None and fits(fact)):
            return fact
        known, passed = self._nearest.setdefault(fits, {}), []
        found: SpanFact | None = None
        while parent:
            if parent in known:
                found = known[parent]
                break
            if (fact := self.own.get(parent)) is not None and fits(fact):
                found = fact
                break
            known[parent] = None  # which ends a cycle of parents
            passed.append(parent)
            parent = self.parents.get(parent, ROOT)
        for each in passed:
            known[each] = found
        return found

    def every(self, span_id: bytes, fits: Fits) -> list[SpanFact]:
        """The recognised ancestors that fit, nearest first."""
        found: list[SpanFact] = []
        while len(found) < MAX_DEPTH and (fact := self.nearest(span_id, fits)) is not None:
            found.append(fact)
            span_id = fact.span_id
        return found

    def holder(self, span_id: bytes) -> SpanFact | None:
        """The nearest ancestor that is an agent or describes a decision."""
        return self.nearest(span_id, _has_role)

    def outermost(self, span_id: bytes) -> SpanFact | None:
        above = self.every(span_id, _encloses)
        return above[-1] if above else None

    def stating_above(self, span_id: bytes) -> list[SpanFact]:
        return self.every(span_id, _states)

    def slices_above(self, span_id: bytes) -> Named:
        """The nearest value of each."""
        if (fact := self.nearest(span_id, _has_slices)) is None:
            return ()
        if fact.span_id not in self._slices:
            nested = [fact, *self.every(fact.span_id, _has_slices)]
            self._slices[fact.span_id] = tuple(
                {name: value for each in nested[::-1] for name, value in each.slices}.items()
            )
        return self._slices[fact.span_id]

    def around_loops(self) -> set[bytes]:
        if self._around_loops is None:
            self._around_loops = {
                self.parents.get(fact.span_id, ROOT) for fact in self.facts if fact.is_call_loop
            }
        return self._around_loops

    def agent_pool(self, span_id: bytes) -> int | None:
        """The number of tools of the agent whose own step this span is."""
        fact = self.nearest(span_id, _owns_steps)
        return fact.pool_size if fact is not None and fact.role == "agent" else None


def _has_role(fact: SpanFact) -> bool:
    return fact.role != "other"


def _encloses(fact: SpanFact) -> bool:
    return fact.role == "agent" or fact.role == "other"


def _owns_steps(fact: SpanFact) -> bool:
    return fact.role == "agent" or fact.role in SELF_CONTAINED


def _states(fact: SpanFact) -> bool:
    return fact.statement is not None or fact.conversation_id is not None


def _has_slices(fact: SpanFact) -> bool:
    return bool(fact.slices)
