"""Anytime-valid intervals and verdicts that let a judge's scores stand in for some gold labels.

Each plain bet is split between two styles. One ignores the judge. The other bets on gold − β·score, which
varies less than gold if the judge is good, and covers the unknown mean score with an opposite bet on the
decisions that only the judge saw. Until a gold label has a score, both styles are the plain test.

Whether a label has a score may depend on its outcome, as when a judge skips abstentions. So in the second
style a label without one pays no more than it would with the least favourable score. Nor does it pay
more than in the plain test, so a judge that starts late continues one supermartingale.

With g the squared score and μ its unknown mean, the second style pays:

- (1 + uy − vg)·exp(−uε + vμ) on a gold label y with a score. With z = uε − vμ, its mean is
  (1 + z)·exp(−z) ≤ 1.
- (1 + κg)/(1 + κμ) on a decision that only the judge saw, for several κ from 0 to v. Its mean is 1.
- (1 + min(u, s)·y)(1 − max(v, 0))·exp(−max(u, s)·ε + vμ) on a label with no score, for the plain slope s.

The product is a supermartingale at the true (ε, μ), whatever the judge's quality. AM–GM gives a floor under
it that holds for every μ and is convex in ε, which is then bounded as a plain wealth is.

This assumes that the scored gold labels are a random sample of the judged decisions, which
`gold_looks_random` tests. Two orders of arrival are outside the proof, and benchmarks/statistics measures
them: a judge-only decision that later gains gold, and a score added to a label that already counts. Scoring
a backlog of labels once, with no judge before, can raise 2.5% to at most 3.3%.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pickwatch.estimators.counts import JUDGE_LEVELS, Counts, Interval, Judged, check_alpha
from pickwatch.estimators.sequential.betting import (
    RESERVED_SHARE,
    TILTS,
    Bets,
    Books,
    Floats,
    Indices,
    mix,
    tilted,
)
from pickwatch.estimators.sequential.gate import book_changes, check_gate, unpaired_verdict
from pickwatch.estimators.sequential.rate import book_intervals, ceiling_verdict
from pickwatch.estimators.sequential.two_samples import log_evidence
from pickwatch.estimators.verdict import Comparison

# Squared, since an unsure judge is mostly looking at a right pick when errors are rare.
_SCORES = np.linspace(0, 1, JUDGE_LEVELS) ** 2
# The weights of ignoring the judge and of using it. The first bounds what any judge, however bad, can cost.
_STYLE_WEIGHTS = (0.68, 0.32)
# Against one rate the judge's bets crowd toward the usual tilt, and leave the extremes to the plain ones.
# Between two windows they must keep their proportions.
_CROWDED_TILTS = 0.33 * (TILTS / 0.4) ** 0.55
# By direction: the share of the stake on gold that is set against the score, and how much bolder that lets
# the bet be. Upward bets gain less, since they win most on the errors that the judge also finds.
_BETA = {+1: 0.55, -1: 0.72}
_BOLDNESS = {+1: 1.4, -1: 1.8}
# A right pick with the worst score must not lose everything.
_MOST_ON_SCORE = 0.85
# The stake on judge-only scores over that on gold ones. The best is the ratio of the two samples' sizes.
_COVERS = np.array([0, 0.03, 0.1, 0.3, 1])
_COVER_WEIGHTS = np.log([0.25, 0.33, 0.3, 0.09, 0.03])
_LOST = -1e15
# Each window with a judge takes 22 KB while it is worked on.
_WINDOWS_AT_ONCE = 256

# All of a window's gold labels, and its decisions that have a score. One with no judge has `Judged()`.
Sample = tuple[Counts, Judged]


def judged_interval(counts: Counts, judged: Judged, *, alpha: float) -> Interval | None:
    """`rate_interval`, where `counts` is all gold labels and `judged` the decisions that have a score."""
    return judged_intervals([(counts, judged)], alpha=alpha)[0]


def judged_intervals(samples: Sequence[Sample], *, alpha: float) -> list[Interval | None]:
    """`judged_interval` for each, which is far cheaper than one at a time."""
    check_alpha(alpha)
    found: dict[int, Interval] = {}
    for places, (books,) in _in_groups([(sample,) for sample in samples], _CROWDED_TILTS):
        found.update(zip(places, book_intervals(books, alpha=alpha), strict=True))
    return [found.get(at) for at in range(len(samples))]


def judged_against_ceiling(counts: Counts, judged: Judged, ceiling: float, *, alpha: float) -> Comparison:
    return ceiling_verdict(judged_interval(counts, judged, alpha=alpha), counts, ceiling, alpha=alpha)


def compare_judged(
    before: Counts, before_judged: Judged, after: Counts, after_judged: Judged, *, delta: float, alpha: float
) -> Comparison:
    """`compare_unpaired` with a judge. A window that has none passes `Judged()`."""
    return compare_each_judged([((before, before_judged), (after, after_judged))], delta=delta, alpha=alpha)[
        0
    ]


def compare_each_judged(
    samples: Sequence[tuple[Sample, Sample]], *, delta: float, alpha: float
) -> list[Comparison]:
    """`compare_judged` for each before and after, which is far cheaper than one at a time."""
    check_gate(delta=delta, alpha=alpha)
    changes: dict[int, Interval] = {}
    for places, books in _in_groups(samples, TILTS):
        changes.update(zip(places, book_changes(*books, delta=delta, alpha=alpha), strict=True))
    return [
        unpaired_verdict(changes.get(at), before, after, delta=delta, alpha=alpha)
        for at, ((before, _), (after, _)) in enumerate(samples)
    ]


def gold_looks_random(judged: Judged, *, alpha: float = 0.05) -> bool:
    """False once the gold sample's scores are shown to differ from the rest.

    A random sample ever fails with a chance that every test at this `alpha` has already paid for.
    """
    check_alpha(alpha)
    if not (any(judged.judge_only) and judged.gold.n):
        return True
    gold, rest = (
        np.cumsum(histogram, dtype=float)
        for histogram in (np.add(judged.gold_right, judged.gold_wrong), judged.judge_only)
    )
    at_each_level = log_evidence(gold[-1:], gold[:-1], rest[-1:], rest[:-1])
    return mix(at_each_level)[0].item() < math.log(len(at_each_level) / (alpha * RESERVED_SHARE))


class _JudgedBooks(Books):
    style_weights = _STYLE_WEIGHTS

    def __init__(self, samples: Sequence[Sample], judged_tilts: Floats) -> None:
        super().__init__([counts for counts, _ in samples])
        self.estimates = [_estimate(*sample) for sample in samples]
        # For each direction and field of `Bets`: a row for each window and tilt, and a column for each style.
        self._fields = {
            direction: np.hstack([_both_styles(*sample, judged_tilts, direction) for sample in samples])
            for direction in (+1, -1)
        }

    def bets(self, windows: Indices, tilts: Indices, direction: int) -> Bets:
        rows = windows[:, None] * len(TILTS) + tilts
        return Bets(*(field.take(rows, axis=0).reshape(len(rows), -1) for field in self._fields[direction]))


def _in_groups(
    questions: Sequence[Sequence[Sample]], judged_tilts: Floats
) -> Iterator[tuple[list[int], Iterable[Books]]]:
    """The places of some questions that are alike, and the books of their first windows, and of any second.

    A question with an empty window has no answer, and is left out.
    """
    plain: list[int] = []
    assisted: list[int] = []
    for at, samples in enumerate(questions):
        scored = sum(_scored(*sample) for sample in samples)
        if all(counts.n for counts, _ in samples):
            (assisted if scored else plain).append(at)
    for alike in (plain, assisted):
        for start in range(0, len(alike), _WINDOWS_AT_ONCE):
            places = alike[start : start + _WINDOWS_AT_ONCE]
            sides = zip(*(questions[at] for at in places), strict=True)
            if alike is assisted:
                yield places, [_JudgedBooks(side, judged_tilts) for side in sides]
            else:
                yield places, [Books([counts for counts, _ in side]) for side in sides]


def _scored(counts: Counts, judged: Judged) -> int:
    scored = judged.gold
    if scored.wrong > counts.wrong or scored.n - scored.wrong > counts.n - counts.wrong:
        raise ValueError(f"the gold labels that have a score, {scored}, must be among all of them, {counts}")
    return scored.n


def _both_styles(counts: Counts, judged: Judged, judged_tilts: Floats, direction: int) -> Floats:
    plain = tilted(np.array(counts.n), np.array(counts.wrong), direction * TILTS[:, None])
    assisted = _assisted(counts, judged, judged_tilts, direction) if judged.gold.n else plain
    fields = np.empty((4, len(TILTS), 2))
    for style, bets in enumerate((plain, assisted)):
        for field, values in zip(fields, (bets.banked, bets.n, bets.slope, bets.linear), strict=True):
            field[:, style : style + 1] = values
    return fields


def _assisted(counts: Counts, judged: Judged, judged_tilts: Floats, direction: int) -> Bets:
    tilt = np.minimum(_BOLDNESS[direction] * judged_tilts, TILTS[-1])[:, None]
    on_gold = np.expm1(direction * tilt)
    on_score = np.minimum(_BETA[direction] * on_gold, _MOST_ON_SCORE)
    # A scored label pays h·exp(1 − E h), with h = 1 + on_gold·wrong − on_score·score: never more than fair.
    banked = (
        np.log1p(-on_score * _SCORES) @ judged.gold_right
        + np.log1p(on_gold - on_score * _SCORES) @ judged.gold_wrong
    )[:, None] + _least_over_mean_score(on_score, counts.n, judged)
    unscored = Counts(counts.n - judged.gold.n, counts.wrong - judged.gold.wrong)
    lesser, greater = np.sort([on_gold, np.expm1(direction * TILTS[:, None])], axis=0)
    banked += unscored.wrong * np.log1p(lesser) + unscored.n * np.log1p(-np.maximum(on_score, 0))
    return Bets(banked, np.zeros_like(banked), on_gold, judged.gold.n * on_gold + unscored.n * greater)


def _least_over_mean_score(on_score: Floats, n: int, judged: Judged) -> Floats:
    """For each stake on `n` labels, a floor under the log wealth that depends on the mean score."""
    n_only = sum(judged.judge_only)
    cover = on_score * _COVERS
    banked = _COVER_WEIGHTS + np.log1p(cover[..., None] * _SCORES) @ judged.judge_only
    bets = Bets(banked, np.full_like(cover, n_only), cover, np.broadcast_to(-n * on_score, cover.shape))
    mean, variance = _moments(judged.judge_only)
    wealth, derivative = bets.at(np.clip(mean - on_score * variance * n / max(n_only, 1), 0, 1))
    # Bets that cover too little move one way with the mean, and those that cover too much the other. In the
    # right proportions the two groups' tangents are flat, and by AM–GM the sum of the groups is above that.
    is_short = derivative * on_score >= 0
    short, short_pull = _tangent(wealth, derivative, is_short)
    long, long_pull = _tangent(wealth, derivative, ~is_short)
    share = np.where(short_pull == 0, 1, long_pull / np.maximum(short_pull + long_pull, 1e-300))
    entropy = -sum(part * np.log(np.maximum(part, 1e-300)) for part in (share, 1 - share))
    floor = share * short + (1 - share) * long + entropy
    return np.where((long_pull > 0) | (short_pull == 0), floor, _LOST)


def _tangent(wealth: Floats, derivative: Floats, members: NDArray[np.bool]) -> tuple[Floats, Floats]:
    total, shares = mix(np.where(members, wealth, _LOST))
    return total, np.abs((shares * derivative * members).sum(axis=-1, keepdims=True))


def _estimate(counts: Counts, judged: Judged) -> float:
    """The gold rate, less what the gold sample's excess of high scores explains."""
    scored, n_only = judged.gold, sum(judged.judge_only)
    rate = counts.wrong / counts.n
    if not scored.n or not n_only:
        return rate
    gold_mean, _ = _moments(np.add(judged.gold_right, judged.gold_wrong))
    mean, variance = _moments(np.sum([judged.gold_right, judged.gold_wrong, judged.judge_only], axis=0))
    covariance = float((_SCORES - gold_mean) @ judged.gold_wrong) / scored.n
    beta = min(max(covariance / variance, 0), 1) if variance else 0
    return float(rate - beta * (gold_mean - mean) * scored.n / counts.n)


def _moments(histogram: ArrayLike) -> tuple[float, float]:
    shares = np.divide(histogram, max(np.sum(histogram), 1))
    mean = float(shares @ _SCORES)
    return mean, float(shares @ (_SCORES - mean) ** 2)
