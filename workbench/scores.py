"""What the scores of labelled decisions say beyond the pick."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter

from pickwatch.events.model import UNTAGGED, Decision
from pickwatch.workbench.inputs import in_batches


@dataclass(slots=True)
class ScoreTally:
    """A rival is a scored candidate outside the target. `led` counts picks that had the highest score."""

    decisions: int = 0
    led: int = 0
    rivals: int = 0
    outscoring: int = 0
    total_margin: float = 0.0

    def __add__(self, other: "ScoreTally") -> "ScoreTally":
        return ScoreTally(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))

    @property
    def is_highest_best(self) -> bool:
        """Scores may be distances, or may not be what the selector goes by."""
        return 2 * self.led > self.decisions

    @property
    def eps(self) -> float | None:
        return self.outscoring / self.rivals if self.is_highest_best else None

    @property
    def margin(self) -> float | None:
        return self.total_margin / self.decisions if self.is_highest_best else None


class ScoreTallies:
    """By tag and pool size. `unscored_targets` counts the decisions whose scores lack the target."""

    def __init__(self) -> None:
        self.groups: dict[tuple[str, int | None], ScoreTally] = defaultdict(ScoreTally)
        self.unscored_targets = 0

    def watching(self, decisions: Iterable[Decision]) -> Iterator[Decision]:
        """The same decisions, tallied as they pass."""
        return chain.from_iterable(map(self._add, in_batches(decisions)))

    def _add(self, decisions: list[Decision]) -> list[Decision]:
        for decision in filter(attrgetter("scores"), decisions):
            scores, target = decision.scores, decision.target
            if not (scores and target) or decision.forced or decision.label_source == "feedback":
                continue
            if isinstance(target, str):
                own = scores.get(target)
            else:  # the best of the acceptable names stands for them all
                own = max((scores[name] for name in target if name in scores), default=None)
                scores = {name: each for name, each in scores.items() if name not in target} | {"": own or 0}
            if own is None:
                self.unscored_targets += 1
            elif rivals := len(scores) - 1:
                ranked = sorted(scores.values())
                tally = self.groups[decision.tag or UNTAGGED, decision.pool_size]
                tally.decisions += 1
                tally.led += scores.get(decision.chosen or "", own) == ranked[-1]
                tally.rivals += rivals
                tally.outscoring += rivals - bisect_left(ranked, own)
                tally.total_margin += own - ranked[-2 if own == ranked[-1] else -1]
        return decisions
