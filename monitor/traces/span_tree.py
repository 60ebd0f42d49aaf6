"""The facts of one trace in a fixed order, and the way up from any of its spans."""

from collections.abc import Collection
from operator import attrgetter
from typing import Final

from pickwatch.monitor.traces.facts import SpanFact

ROOT: Final = b""
# Far deeper than real traces go. It ends a cycle of parents, and keeps a long chain from costing its square.
MAX_DEPTH: Final = 200
# What is beneath one of these is that span's own doing, and no step of the agent above it.
SELF_CONTAINED: Final = ("tool", "retrieval", "rerank")

_ORDER: Final = attrgetter("start", "span_id", "carrier", "choice")


class SpanTree:
    def __init__(self, parents: dict[bytes, bytes], spans: Collection[SpanFact]) -> None:
        self.parents = parents
        self.facts = list(spans)
        if len(self.facts) > 1:
            self.facts.sort(key=_ORDER)
        self.own = {fact.span_id: fact for fact in self.facts if not (fact.carrier or fact.choice)}
        self._around_loops: set[bytes] | None = None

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

    def holder(self, span_id: bytes) -> SpanFact | None:
        """The nearest ancestor that is an agent or describes a decision."""
        for _ in range(MAX_DEPTH):
            span_id = self.parents.get(span_id, ROOT)
            fact = self.own.get(span_id)
            if not span_id or (fact is not None and fact.role != "other"):
                return fact
        return None

    def around_loops(self) -> set[bytes]:
        if self._around_loops is None:
            self._around_loops = {
                self.parents.get(fact.span_id, ROOT) for fact in self.facts if fact.is_call_loop
            }
        return self._around_loops

    def agent_pool(self, span_id: bytes) -> int | None:
        """The number of tools of the agent whose own step this span is."""
        for fact in self.above(span_id):
            if fact.role == "agent":
                return fact.pool_size
            if fact.role in SELF_CONTAINED:
                break
        return None
