"""How well confidences forecast what happens: calibration, ranking, and bootstrap intervals on both."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pickwatch.estimators.counts import Interval, check_alpha
from pickwatch.estimators.fixed_sample.ppi import prediction_powered
from pickwatch.estimators.sequential.betting import Floats

Key = TypeVar("Key", bound=Hashable)
Weights = Floats | None  # how many times each item counts
Metric = Callable[[Weights], float | None]

JUDGED_PER_GOLD = 20
# A large sample has narrow intervals, whose ends need fewer resamples to be as exact.
_FEWEST_RESAMPLES, _MOST_RESAMPLES, _DRAWS = 200, 1000, 5_000_000


@dataclass(frozen=True, slots=True)
class Bucket:
    """The forecasts from `low` up to `high`, and the share of them that came true."""

    bucket: int
    low: float
    high: float
    n: int
    mean_confidence: float
    accuracy: float


@dataclass(frozen=True, slots=True)
class Kept:
    """What is left after deferring on every confidence below `threshold`."""

    threshold: float
    coverage: float
    risk: float


class Forecasts:
    """Confidences, and whether each came true. A metric that is undefined is None."""

    def __init__(self, confidence: ArrayLike, came_true: ArrayLike, *, bins: int = 10) -> None:
        self.confidence, self.came_true = np.asarray(confidence, float), np.asarray(came_true, float)
        if self.confidence.ndim != 1 or self.confidence.shape != self.came_true.shape:
            raise ValueError("there must be one outcome for each confidence")
        if bins < 1:
            raise ValueError(f"there must be at least one bin, not {bins}")
        self._bins = bins
        self._misses = self.came_true - self.confidence
        # AUROC takes any score. ECE and Brier mean something only for probabilities.
        self._are_probabilities = len(self) > 0 and 0 <= self.confidence.min() <= self.confidence.max() <= 1

    def __len__(self) -> int:
        return len(self.confidence)

    def ece(self, weights: Weights = None) -> float | None:
        """The gap between confidence and accuracy in buckets of equal width, weighted by their sizes."""
        weights = self._or_ones(weights)
        if not self._are_probabilities or not weights.any():
            return None
        return float(np.abs(np.bincount(self._buckets, weights * self._misses)).sum() / weights.sum())

    def brier(self, weights: Weights = None) -> float | None:
        return float(np.average(self._misses**2, weights=weights)) if self._are_probabilities else None

    def auroc(self, weights: Weights = None) -> float | None:
        """The chance that one which came true had more confidence than one which did not. Ties count half."""
        weights = self._or_ones(weights)
        hits = np.bincount(self._ranks, weights * self.came_true)
        others = np.bincount(self._ranks, weights) - hits
        pairs = hits.sum() * others.sum()
        return float(hits @ (others.cumsum() - others / 2) / pairs) if pairs else None

    def buckets(self) -> list[Bucket]:
        """The rows of a reliability diagram, less the empty ones."""
        if not self._are_probabilities:
            return []
        sizes, confidence, hits = (
            np.bincount(self._buckets, weights).tolist()
            for weights in (None, self.confidence, self.came_true)
        )
        return [
            Bucket(at, at / self._bins, (at + 1) / self._bins, n, confidence[at] / n, hits[at] / n)
            for at, n in enumerate(sizes)
            if n
        ]

    def risk_coverage(self, coverages: ArrayLike) -> list[Kept]:
        """For each coverage, the highest threshold that keeps that share or more. Ties stay together."""
        if not len(self):
            return []
        thresholds = -np.quantile(-self.confidence, np.asarray(coverages, float), method="inverted_cdf")
        kept = {threshold: self.confidence >= threshold for threshold in thresholds.tolist()}
        return [
            Kept(threshold, float(rows.mean()), float(1 - self.came_true[rows].mean()))
            for threshold, rows in kept.items()
        ]

    def label_worth(self) -> float | None:
        """How many gold labels each one is worth to PPI, with these forecasts as the judge."""
        if len(np.unique(self.came_true)) < 2:
            return None
        judge_only = np.tile(self.confidence, JUDGED_PER_GOLD)
        powered = prediction_powered(self.came_true, self.confidence, judge_only, alpha=0.05)
        return powered.effective_gold / len(self)

    @cached_property
    def _buckets(self) -> NDArray[np.intp]:
        return np.array(np.minimum(self.confidence * self._bins, self._bins - 1), np.intp)

    @cached_property
    def _ranks(self) -> NDArray[np.intp]:
        return np.unique(self.confidence, return_inverse=True)[1]

    def _or_ones(self, weights: Weights) -> Floats:
        return np.ones(len(self)) if weights is None else weights


class Bootstrap(Generic[Key]):
    """Percentile intervals for metrics of `n` items. They share resamples, so differences are paired."""

    def __init__(self, metrics: Mapping[Key, Metric], n: int, *, alpha: float = 0.05, seed: int = 0) -> None:
        check_alpha(alpha)
        self._ends = [alpha / 2, 1 - alpha / 2]
        rng = np.random.default_rng(seed)
        values = {key: [metric(None)] for key, metric in metrics.items()}
        for _ in range(min(max(_DRAWS // n, _FEWEST_RESAMPLES), _MOST_RESAMPLES) if n else 0):
            weights = np.bincount(rng.integers(n, size=n), minlength=n).astype(float)
            for key, metric in metrics.items():
                values[key].append(metric(weights))
        self._values = {key: np.array(each, float) for key, each in values.items()}  # None becomes NaN

    def interval(self, key: Key) -> Interval | None:
        return self._interval(self._values[key])

    def difference(self, key: Key, other: Key) -> Interval | None:
        return self._interval(self._values[key] - self._values[other])

    def _interval(self, values: Floats) -> Interval | None:
        if np.isnan(values[0]):
            return None
        return Interval(float(values[0]), *np.nanquantile(values, self._ends).tolist())
