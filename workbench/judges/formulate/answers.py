"""A judge's answers beside the gold labels, and the rates that they give."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pickwatch.estimators.counts import Counts, Interval
from pickwatch.estimators.fixed_sample.intervals import wilson
from pickwatch.estimators.sequential.betting import Floats
from pickwatch.workbench.judges.formulate.files import Prediction

Flags = NDArray[np.bool]
Section = dict[str, Any]  # a part of the report, as it is written to JSON

ALPHA = 0.05
MIN_RECALL = 0.9
_PLACES = 6


@dataclass(frozen=True)
class Answers:
    """A row for each item that has both a gold label and an answer. A missing number is NaN."""

    positive: Flags
    flagged: Flags
    confidence: Floats
    p_flag: Floats

    @classmethod
    def of(cls, pairs: Sequence[tuple[bool | None, Prediction]]) -> Self:
        rows = [
            (gold, p.flagged, p.confidence, p.p_flag) for gold, p in pairs if None not in (gold, p.flagged)
        ]
        positive, flagged, confidence, p_flag = np.array(rows, float).reshape(-1, 4).T
        return cls(positive > 0, flagged > 0, confidence, p_flag)

    def __len__(self) -> int:
        return len(self.positive)

    def where(self, rows: Flags) -> Self:
        return type(self)(self.positive[rows], self.flagged[rows], self.confidence[rows], self.p_flag[rows])

    @property
    def with_confidence(self) -> Self:
        return self.where(~np.isnan(self.confidence))

    @property
    def recall(self) -> Counts:
        return Counts.of(self.flagged[self.positive])

    @property
    def false_block(self) -> Counts:
        return Counts.of(self.flagged[~self.positive])

    @property
    def accuracy(self) -> Counts:
        return Counts.of(self.flagged == self.positive)


def rates(**shares: Counts) -> Section:
    """Each rate, and under `intervals` its Wilson interval. Both are None where nothing was counted."""
    intervals = {name: ends(wilson(counts, alpha=ALPHA)) for name, counts in shares.items()}
    return {name: rounded(counts.rate) for name, counts in shares.items()} | {"intervals": intervals}


def ends(interval: Interval | None) -> list[float | None] | None:
    return None if interval is None else [rounded(interval.lo), rounded(interval.hi)]


def rounded(value: float | None) -> float | None:
    return None if value is None else round(float(value), _PLACES)


def shown(value: float | None, places: int = 4) -> str:
    return "null" if value is None else f"{value:.{places}f}"
