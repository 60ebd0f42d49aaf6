"""Finds one model response that two instrumentors put in two traces, so that it counts once.

They run in one process, so both spans reach the same reader within moments.
"""

from typing import Final

from msgspec.structs import replace

from pickwatch.monitor.traces.facts import SpanFact, TraceFacts

_REMEMBERED: Final = 10_000


class _Sighting:
    def __init__(self, trace: TraceFacts, fact: SpanFact) -> None:
        self.trace_id, self.fact = trace.trace_id, fact
        self.has_parent = trace.parents.get(fact.span_id) != b""
        # The next span with the same response id. No later one is a twin, since some servers reuse ids.
        self.second: bytes | None = None

    def is_twin(self, other: "_Sighting") -> bool:
        first, fact = self.fact, other.fact
        if other.trace_id == self.trace_id and fact.span_id == first.span_id:
            return False
        self.second = self.second or other.trace_id + fact.span_id
        return (
            self.second == other.trace_id + fact.span_id
            and other.trace_id != self.trace_id
            and fact.library != first.library
            and fact.origin == first.origin
            and max(fact.start, first.start) <= min(fact.end, first.end)
        )

    def claim(self) -> tuple[bool, bool, bytes]:
        """The trace with the agent around the call keeps it, or else the one that shows its picks."""
        return self.has_parent, self.fact.picks is not None, self.trace_id


class TwinResponses:
    def __init__(self) -> None:
        self._recent: dict[str, _Sighting] = {}
        self._earlier: dict[str, _Sighting] = {}

    def join(self, traces: list[TraceFacts]) -> None:
        """Copy one span of each pair into the other's trace, and mark it as a twin in its own."""
        added: list[TraceFacts] = []
        for trace in traces:
            for fact in trace.spans:
                if (key := fact.response_id) is None or fact.choice or fact.carrier:
                    continue
                sighting, seen = _Sighting(trace, fact), self._recent.get(key) or self._earlier.get(key)
                if seen is None:
                    self._recent[key] = sighting
                elif seen.is_twin(sighting):
                    added += _moved(*sorted((seen, sighting), key=_Sighting.claim))
        traces += added
        if len(self._recent) > _REMEMBERED:
            self._earlier, self._recent = self._recent, {}


def _moved(source: _Sighting, destination: _Sighting) -> list[TraceFacts]:
    twin, copy = replace(source.fact, is_twin=True, label=None), replace(source.fact)
    return [TraceFacts(source.trace_id, {}, [twin]), TraceFacts(destination.trace_id, {}, [copy])]
