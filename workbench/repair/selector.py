"""A tuned selector, as `pickwatch tune --out` writes it. It is light enough to import into an agent."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, Protocol

from pickwatch.events.errors import BadInputError
from pickwatch.workbench.replay.hooks import note_selection


class Recorder(Protocol):
    def record(self, chosen: str | int | None, pool_size: int | None = None, **fields: Any) -> object: ...


@dataclass(frozen=True, kw_only=True)
class Selector:
    """Picks the best standardised score, unless it leads by less than `min_margin`. None defers every pick.

    `scales` holds each candidate's mean and spread, and `default_scale` serves those that are not in it.
    """

    scales: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    default_scale: tuple[float, float] = (0.0, 1.0)
    min_margin: float | None = 0.0
    shortlist_size: int | None = None
    lower_is_better: bool = False

    def select(
        self, scores: Mapping[str, float], log: Recorder | None = None, **fields: Any
    ) -> tuple[str | None, float]:
        """The choice, or None if it is deferred, and its margin over the runner-up.

        What it did goes to `log`, a `DecisionLog` or a `Monitor`, with any further fields of selection/v1.
        """
        ranked = self.ranked(scores)
        margin = margin_of(ranked)
        is_accepted = ranked and self.min_margin is not None and margin >= self.min_margin

        def decision() -> dict[str, Any]:
            listed = ranked[: self.shortlist_size] if self.shortlist_size else []
            return {
                "chosen": ranked[0][0] if ranked else None,
                "pool_size": len(scores),
                "scores": dict(scores),
                "deferred": bool(ranked) and not is_accepted,
                "shortlist": [name for name, _ in listed],
                **fields,
            }

        if log is not None:
            log.record(**decision())
        elif fields:
            raise BadInputError(f"`{min(fields)}` is a field to log, so `select` needs a `log`")
        note_selection(decision)
        return ranked[0][0] if is_accepted else None, margin

    def shortlist(self, scores: Mapping[str, float]) -> list[str]:
        """The candidates that are worth a verifier's time, best first."""
        return [name for name, _ in self.ranked(scores)[: self.shortlist_size]]

    def ranked(self, scores: Mapping[str, float]) -> list[tuple[str, float]]:
        """Each candidate with its standardised score, best first."""
        standardised = []
        for name, score in scores.items():
            if math.isnan(score):
                raise BadInputError(f"the score of {name!r} is not a number")
            mean, spread = self.scales.get(str(name), self.default_scale)
            standardised.append((name, (score - mean) / spread))
        return sorted(standardised, key=itemgetter(1), reverse=not self.lower_is_better)


def margin_of(ranked: list[tuple[str, float]]) -> float:
    """A lone candidate has nothing to show that it leads."""
    return abs(ranked[0][1] - ranked[1][1]) if len(ranked) > 1 else 0.0
