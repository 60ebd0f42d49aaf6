"""What the scores of labelled decisions say beyond the pick."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, count
from operator import add

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from pickwatch.estimators.sequential.betting import Floats
from pickwatch.events.model import UNTAGGED, Decision
from pickwatch.workbench.inputs import in_batches


class ScoreTally(Struct, frozen=True, gc=False):
    """A rival is a scored candidate outside the target. `led` counts picks that had the highest score."""

    decisions: int = 0
    led: int = 0
    rivals: int = 0
    outscoring: int = 0
    total_margin: float = 0.0

    def __add__(self, other: "ScoreTally") -> "ScoreTally":
        return ScoreTally(*map(add, astuple(self), astuple(other)))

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
        self.unscored_targets = 0
        self._groups: dict[tuple[str, int | None], int] = defaultdict(count().__next__)
        self._sums = np.zeros((len(ScoreTally.__struct_fields__), 0))  # a column for each group

    @property
    def groups(self) -> dict[tuple[str, int | None], ScoreTally]:
        *counts, margins = self._sums[:, : len(self._groups)]
        tallies = map(ScoreTally, *(each.astype(int).tolist() for each in counts), margins.tolist())
        return dict(zip(self._groups, tallies, strict=True))

    def watching(self, decisions: Iterable[Decision]) -> Iterator[Decision]:
        """The same decisions, tallied as they pass."""
        return chain.from_iterable(map(self._add, in_batches(decisions)))

    def _add(self, decisions: list[Decision]) -> list[Decision]:
        rows: list[float] = []
        every_score: list[float] = []
        groups = self._groups
        for decision in decisions:
            scores, target = decision.scores, decision.target
            if not (scores and target) or decision.forced or decision.label_source == "feedback":
                continue
            if isinstance(target, str):
                own = scores.get(target)
            else:
                own, scores = _with_one_target(scores, target)
            if own is None:
                self.unscored_targets += 1
            elif (size := len(scores)) > 1:
                group = groups[decision.tag or UNTAGGED, decision.pool_size]
                rows += group, size, own, scores.get(decision.chosen or "", own)
                every_score += scores.values()
        if rows:
            self._tally(_floats(rows).reshape(-1, 4), _floats(every_score))
        return decisions

    def _tally(self, rows: Floats, scores: Floats) -> None:
        (groups, sizes), (own, picked) = rows.T[:2].astype(int), rows.T[2:]
        starts, is_below = sizes.cumsum() - sizes, scores < own.repeat(sizes)
        best = np.maximum.reduceat(scores, starts)
        outscoring = sizes - 1 - np.add.reduceat(is_below, starts)
        best_rival = np.where(
            outscoring, best, np.maximum.reduceat(np.where(is_below, scores, -np.inf), starts)
        )
        if len(self._groups) > self._sums.shape[1]:
            self._sums = np.pad(self._sums, ((0, 0), (0, len(self._groups))))  # with room for as many again
        with np.errstate(over="ignore", invalid="ignore"):  # a masked candidate may have the least float
            columns = 1, picked == best, sizes - 1, outscoring, own - best_rival
            for sums, column in zip(self._sums, columns, strict=True):
                np.add.at(sums, groups, np.asarray(column, float))


def _with_one_target(
    scores: dict[str, float], target: tuple[str, ...]
) -> tuple[float | None, dict[str, float]]:
    """The best of the acceptable names stands for them all."""
    own = max((scores[name] for name in target if name in scores), default=None)
    return own, {name: each for name, each in scores.items() if name not in target} | {"": own or 0}


def _floats(numbers: list[float]) -> Floats:
    return np.frombuffer(struct.pack(f"{len(numbers)}d", *numbers))  # a third of the time of `np.array`
