"""ε from a few gold labels and many of a judge's scores, for one look."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from numpy.typing import ArrayLike

from pickwatch.estimators.fixed_sample.ppi import prediction_powered
from pickwatch.estimators.sequential.judge import gold_looks_random
from pickwatch.monitor.pipeline.outcome import Outcome
from pickwatch.workbench.inputs import as_bad_input, flags, shares
from pickwatch.workbench.logs import Log, Records, as_log, count_units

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


def judge_eps(events: Log | Records, *, alpha: float = 0.05) -> PpiResult:
    """`ppi_rate` on the decisions that have a `judge_wrong`."""
    by_judge = defaultdict[str | None, list["array[float]"]](lambda: [array("d") for _ in range(3)])

    def observe(outcome: Outcome) -> None:
        if (labels := outcome.labels) and labels.judge is not None:
            gold, scores, judge_only = by_judge[labels.judge_name]
            (scores if labels.gold else judge_only).append(labels.judge)
            if labels.gold:
                gold.append(labels.gold.wrong)

    counted = count_units(as_log(events), observe)
    arm = counted.arm
    gold, scores, judge_only = by_judge[counted.counters.judge]
    result = _rate(gold, scores, judge_only, alpha)
    notes = [*result.notes, *counted.notes]
    if unscored := arm.gold.n - result.n_gold:
        notes.append(f"{unscored:,} gold labels have no `judge_wrong`, and are left out.")
    if not gold_looks_random(arm.judged, alpha=alpha):
        notes.append(
            "The gold labels are not a random sample of what the judge scored, so both rates are biased."
        )
    return replace(result, notes=notes)
