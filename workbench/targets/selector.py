"""The utility selector. Rules come first, and only the rest of the budget goes by what was learned."""

import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from msgspec import Struct

from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Score
from pickwatch.events.parsing import parse_object
from pickwatch.workbench.records import typed, versioned
from pickwatch.workbench.targets.fixtures import Features, Group, refuse_repeats
from pickwatch.workbench.targets.invariants import is_forbidden, is_required

SCHEMA = "state-selector/v1"
# A kind, a feature and its value. The kind is "" for all kinds, and the value None for a number.
Term = tuple[str, str, str | None]
# A budget of more tokens is packed in coarser steps, with costs rounded up, to bound the time and memory.
_MOST_STEPS = 2**17


@dataclass(frozen=True)
class Selection:
    """Ids, in the order given. `over_budget` means that the required state alone does not fit."""

    kept: list[str]
    required: list[str]
    forbidden: list[str]
    tokens: int
    over_budget: bool


class Scale(Struct, frozen=True):
    """The range of a numeric feature in training. Beyond it nothing is known, so values are clamped."""

    low: Score
    high: Score

    def centred(self, value: float) -> float:
        span = self.high - self.low
        return (min(max(value, self.low), self.high) - self.low) / span - 0.5 if span else 0.0


class Model(Struct, frozen=True, kw_only=True):
    """What a group adds to a run, before its tokens are paid for, is `mean` plus the weights of its terms."""

    schema: str = SCHEMA
    token_price: Score
    mean: Score
    scales: dict[str, Scale]
    weights: list[tuple[Term, Score]]


class StateSelector:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._weights = dict(model.weights)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """The selector in a file that `pickwatch targets train` wrote."""
        try:
            return cls(versioned(parse_object(Path(path).read_bytes()), Model, SCHEMA))
        except BadInputError as error:
            raise BadInputError(f"{path}: {error}") from None

    def utility(self, group: Group) -> float:
        terms = terms_of(group.kind, group.features, self.model.scales)
        benefit = self.model.mean + sum(self._weights.get(term, 0.0) * amount for term, amount in terms)
        return benefit - self.model.token_price * group.tokens

    def select(self, groups: Iterable[Group | Mapping[str, Any]], budget: int | None) -> Selection:
        """What to show of these groups, which have the fields of a fixture's. None is no limit."""
        checked = [group if isinstance(group, Group) else typed(group, Group) for group in groups]
        refuse_repeats("group", (group.id for group in checked))
        if budget is not None and operator.index(budget) < 0:
            raise BadInputError(f"the budget must be 0 or more tokens, not {budget}")
        return best_selection(checked, list(map(self.utility, checked)), budget)


def terms_of(kind: str, features: Features, scales: Mapping[str, Scale]) -> Iterator[tuple[Term, float]]:
    """Each feature counts once for all kinds and once for this one, so a rare kind borrows from the rest."""
    yield (kind, "", None), 1.0
    for name, value in features.items():
        if isinstance(value, str | bool) and name in scales:
            raise BadInputError(f"the feature {name!r} is a number elsewhere, so it cannot be {value!r}")
        for scope in ("", kind):
            if isinstance(value, str | bool):
                yield (scope, name, str(value)), 1.0
            elif value is not None and name in scales:
                yield (scope, name, None), scales[name].centred(value)


def best_selection(groups: Sequence[Group], utilities: Sequence[float], budget: int | None) -> Selection:
    """All that is required, nothing forbidden, and the optional groups of most utility that still fit."""
    required = [group for group in groups if is_required(group.flags)]
    worthwhile = [
        (group, utility)
        for group, utility in zip(groups, utilities, strict=True)
        if utility > 0 and not group.flags
    ]
    room = None if budget is None else budget - sum(group.tokens for group in required)
    ids = {group.id for group in required + _knapsack(worthwhile, room)}
    kept = [group for group in groups if group.id in ids]
    return Selection(
        kept=[group.id for group in kept],
        required=[group.id for group in required],
        forbidden=[group.id for group in groups if is_forbidden(group.flags)],
        tokens=sum(group.tokens for group in kept),
        over_budget=room is not None and room < 0,
    )


def _knapsack(items: list[tuple[Group, float]], room: int | None) -> list[Group]:
    """By dynamic programming, since taking the best value per token first can miss by any amount."""
    if room is None or sum(group.tokens for group, _ in items) <= room:
        return [group for group, _ in items]
    if room < 0:
        return []
    step = room // _MOST_STEPS + 1
    left, trail = room // step, []
    best = np.zeros(left + 1)  # the most utility that each number of steps can buy
    for group, utility in items:
        if (cost := math.ceil(group.tokens / step)) <= left:
            with_it = best[: len(best) - cost] + utility
            trail.append((group, cost, with_it > best[cost:]))
            np.maximum(best[cost:], with_it, out=best[cost:])
    chosen = []
    for group, cost, improves in reversed(trail):
        if cost <= left and improves[left - cost]:
            chosen.append(group)
            left -= cost
    return chosen
