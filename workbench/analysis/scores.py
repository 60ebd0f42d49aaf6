"""What the scores of labelled decisions say beyond the pick."""

from dataclasses import astuple, dataclass
from operator import add

from pickwatch.events.model import Decision, acceptable


@dataclass(slots=True)
class ScoreTally:
    """A rival is a scored candidate outside the target. `led` counts picks that had the highest score."""

    decisions: int = 0
    led: int = 0
    rivals: int = 0
    outscoring: int = 0
    total_margin: float = 0.0
    unscored_targets: int = 0

    def __add__(self, other: "ScoreTally") -> "ScoreTally":
        return ScoreTally(*map(add, astuple(self), astuple(other)))

    def add(self, decision: Decision) -> None:
        if not (decision.scores and decision.target):
            return
        others = decision.scores.copy()
        # The best of the acceptable names stands for them all.
        own = max([others.pop(name) for name in acceptable(decision.target) if name in others], default=None)
        if own is None:
            self.unscored_targets += 1
        elif others:
            best = max(others.values())
            self.decisions += 1
            self.led += others.get(decision.chosen or "", own) == max(best, own)
            self.rivals += len(others)
            self.outscoring += sum(score >= own for score in others.values()) if best >= own else 0
            self.total_margin += own - best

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
