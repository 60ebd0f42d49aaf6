"""ε from a few gold labels and many of a judge's scores, for one look."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from pickwatch.estimators.fixed_sample.ppi import prediction_powered
from pickwatch.estimators.sequential.judge import gold_looks_random
from pickwatch.events.model import Decision
from pickwatch.workbench.analysis.sample import Sample
from pickwatch.workbench.inputs import as_bad_input, flags, shares

# A normal interval covers too seldom with fewer gold labels, or fewer of one kind, than these.
_FEW_GOLD = 20
_FEW_OF_A_KIND = 10


@dataclass(frozen=True)
class PpiResult:
    """`lam` is the judge's weight, and `effective_gold` the gold labels that alone would be as precise."""

    eps: float
    eps_lo: float
    eps_hi: float
    gold_eps: float
    gold_eps_lo: float
    gold_eps_hi: float
    lam: float
    n_gold: int
    n_judge_only: int
    effective_gold: float
    notes: list[str]


def ppi_rate(
    gold_pairs: Iterable[tuple[float, float]], judge_only: ArrayLike, *, alpha: float = 0.05
) -> PpiResult:
    """Each pair is (whether the pick was wrong, the judge's score), drawn at random from the judged picks."""
    pairs = list(gold_pairs)
    return _rate([wrong for wrong, _ in pairs], [score for _, score in pairs], judge_only, alpha)


def _rate(labels: ArrayLike, their_scores: ArrayLike, judge_only: ArrayLike, alpha: float) -> PpiResult:
    gold = flags("the gold label of gold_pairs", labels)
    scores = shares("the score of gold_pairs", their_scores)
    rest = shares("judge_only", judge_only)
    with as_bad_input():
        powered = prediction_powered(gold, scores, rest, alpha=alpha)
    n, wrong = len(gold), int(gold.sum())
    notes = []
    if n < _FEW_GOLD or (powered.rate != powered.gold_only and min(wrong, n - wrong) < _FEW_OF_A_KIND):
        notes.append(f"With only {n:,} gold labels, {wrong:,} of them wrong, the interval may be too narrow.")
    if not len(rest):
        notes.append("Every judged decision has a gold label, so the judge adds nothing.")
    rate, alone = powered.rate, powered.gold_only
    return PpiResult(
        eps=rate.estimate,
        eps_lo=rate.lo,
        eps_hi=rate.hi,
        gold_eps=alone.estimate,
        gold_eps_lo=alone.lo,
        gold_eps_hi=alone.hi,
        lam=powered.weight,
        n_gold=n,
        n_judge_only=len(rest),
        effective_gold=powered.effective_gold,
        notes=notes,
    )


def judge_eps(events: Iterable[Decision], *, alpha: float = 0.05) -> PpiResult:
    """`ppi_rate` on the decisions that carry `judge_wrong`."""
    sample = Sample(events, "the log")
    gold = sample.gold
    if sample.is_crowded:  # the units that are left would not stand for the rest
        alone = _rate(gold.wrong, np.zeros(len(gold)), [], alpha)
        return replace(alone, notes=[*sample.notes(), "This is therefore from the gold labels alone."])
    result = _rate(gold.wrong[gold.is_scored], gold.scores[gold.is_scored], sample.judge_only_scores, alpha)
    notes = [*result.notes, *sample.notes()]
    if unscored := len(gold) - result.n_gold:
        notes.append(f"{unscored:,} gold labels have no `judge_wrong`, and are left out.")
    if not gold_looks_random(sample.judged, alpha=alpha):
        notes.append(
            "The gold labels are not a random sample of what the judge scored, so both rates are biased."
        )
    return replace(result, notes=notes)
