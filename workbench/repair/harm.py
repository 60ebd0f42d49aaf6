"""Guesses how many queries a candidate breaks, from the few answers so far. No verdict rests on it."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from pickwatch.events.model import Target, acceptable, misses
from pickwatch.events.names import respelt

Picks = frozenset[str]
_LEAST_GUESS = 0.25  # an open disagreement costs a label, even where the others were harmless
_PRIOR_ANSWERS = 2  # how many of its own answers it takes for a tool to weigh as much as all the others
_TOOL_SHARE, _TOOL_QUERIES = 0.15, 1.5  # what one tool may lose: well under what blocks it


class Picked(NamedTuple):
    picks: Picks
    margin: float | None = None


class Harm:
    """`before` has the baseline's picks by query, and `after` the blocked candidate's, to guess from."""

    def __init__(
        self,
        before: Mapping[str, Picks],
        after: Mapping[str, Picks],
        targets: Mapping[str, Target],
        renamed: Mapping[str, str],
        defer_cost: float,
    ) -> None:
        self.before, self._defer_cost = before, defer_cost
        self._targets = {
            query: tuple(renamed.get(name, name) for name in acceptable(target))
            for query, target in targets.items()
        }
        self._picked = Counter(before.values())
        answered = defaultdict[Picks, list[float]](list)
        for query, picks in after.items():
            if query in self._targets and picks != before[query]:
                answered[picks].append(self.of(query, picks))
        every = [harm for each in answered.values() for harm in each]
        self._guess = max((sum(every) + 1) / (len(every) + 1), _LEAST_GUESS)
        self._guesses = {
            picks: max((sum(own) + _PRIOR_ANSWERS * self._guess) / (len(own) + _PRIOR_ANSWERS), 0)
            for picks, own in answered.items()
        }

    def of(self, query: str, picks: Picks) -> float:
        """1 if the query is broken and -1 if it is fixed, or else the guess for an open disagreement."""
        if picks == self.before[query]:
            return 0
        if query not in self._targets:
            return self._guesses.get(picks, self._guess)
        return self._misses(query, picks) - self._misses(query, self.before[query])

    def is_answered(self, query: str) -> bool:
        return query in self._targets

    def each(self, picked: Mapping[str, Picked], min_margin: float = 0.0) -> dict[str, float]:
        harms = {}
        for query, (picks, margin) in picked.items():
            if margin is not None and margin < min_margin:
                was_wrong = query in self._targets and self._misses(query, self.before[query])
                harms[query] = self._defer_cost - was_wrong
            elif harm := self.of(query, picks):
                harms[query] = harm
        return harms

    def excess(self, harms: Mapping[str, float], allowed: float) -> float:
        """The harm beyond `allowed` in all, and beyond what each tool may lose."""
        lost = defaultdict[Picks, float](float)
        for query, harm in harms.items():
            lost[self.before[query]] += harm
        over = (n - max(_TOOL_QUERIES, _TOOL_SHARE * self._picked[picks]) for picks, n in lost.items())
        return sum(max(each, 0) for each in (sum(lost.values()) - allowed, *over))

    def _misses(self, query: str, picks: Picks) -> bool:
        return misses(tuple(picks), respelt(self._targets[query], tuple(picks)))
