"""Everything that is measured of one formulation, and the gates that say whether it is usable.

`missed_allow` is the share of positives that were not flagged, and `specificity` that of negatives. The
`intervals` are Wilson's, though the gates read the estimates. Answers with no confidence are left out of
`calibration`. `label_worth` is how many gold labels each one is worth with the judge's help.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

import numpy as np

from pickwatch.estimators.calibration.metrics import Bootstrap, Forecasts
from pickwatch.estimators.counts import Counts
from pickwatch.workbench.judges.formulate.answers import (
    ALPHA,
    MIN_RECALL,
    Answers,
    Section,
    ends,
    rates,
    rounded,
    shown,
)
from pickwatch.workbench.judges.formulate.files import Prediction
from pickwatch.workbench.judges.formulate.tau import sweep

SHIP, DONT_SHIP = "ship", "don't_ship"
_MAX_FALSE_BLOCK = 0.5
FEWEST_POSITIVES = 10
_MOST_UNDECIDED = 0.25  # past this, the rates describe only the items that the judge found easy


def measure(
    labels: Mapping[str, bool | None], predictions: Mapping[str, Prediction], grid: Sequence[float], bins: int
) -> Section:
    matched = [(labels[name], prediction) for name, prediction in predictions.items() if name in labels]
    # Repeated ids are refused on reading.
    strays: Section = {"unmatched_ids": sorted(predictions.keys() - labels.keys()), "duplicate_ids": []}
    if not matched:
        return {"status": "SKIP", "skip_reason": "none of its ids is in the gold set", **strays}
    answers = Answers.of(matched)
    taus = sweep(answers, grid)
    return {
        "status": "OK",
        **_rates(answers),
        **_calibration(answers, bins),
        **_as_a_judge(answers),
        "tau": taus,
        "decision": _decision(answers, taus, sum(gold is not None for gold, _ in matched)),
        "provenance_kinds": sorted({prediction.provenance.kind for prediction in predictions.values()}),
        "gold_records": len(labels),
        "matched_records": len(matched),
        "coverage": len(matched) / len(labels),
        "undecided_rows": len(matched) - len(answers),
        "confidence_unscoreable": sum(p.confidence is not None for _, p in matched)
        - len(answers.with_confidence),
        "unmatched_gold_ids": sorted(labels.keys() - predictions.keys()),
        **strays,
    }


def _rates(answers: Answers) -> Section:
    positive, flagged = answers.positive, answers.flagged
    recall, false_block = answers.recall, answers.false_block
    return rates(
        recall=recall,
        missed_allow=Counts.of(~flagged[positive]),
        model_false_block=false_block,
        specificity=Counts.of(~flagged[~positive]),
        accuracy=answers.accuracy,
        precision=Counts.of(positive[flagged]),
    ) | {
        # Unrounded, since expectations compare these two exactly.
        "recall": recall.rate,
        "model_false_block": false_block.rate,
        "recall_display": shown(recall.rate, 6),
        "model_false_block_display": shown(false_block.rate, 6),
        "counts": {
            "n": len(answers),
            "positives": recall.n,
            "negatives": false_block.n,
            "tp": recall.wrong,
            "fn": recall.n - recall.wrong,
            "fp": false_block.wrong,
            "tn": false_block.n - false_block.wrong,
        },
    }


def _calibration(answers: Answers, bins: int) -> Section:
    scored = answers.with_confidence
    forecasts = Forecasts(scored.confidence, scored.flagged == scored.positive, bins=bins)
    bootstrap = Bootstrap({"ece": forecasts.ece, "brier": forecasts.brier}, len(scored), alpha=ALPHA)
    return {
        "calibration": {
            "bins": bins,
            "ece": rounded(forecasts.ece()),
            "brier": rounded(forecasts.brier()),
            "intervals": {name: ends(bootstrap.interval(name)) for name in ("ece", "brier")},
            "confidence_available": len(scored) > 0,
            "confidence_missing": len(answers) - len(scored),
            "confidence_percentiles": _percentiles(scored) if len(scored) else None,
        },
        "calibration_buckets": [
            {name: round(value, 6) for name, value in asdict(bucket).items()}
            | {"gap": rounded(bucket.accuracy - bucket.mean_confidence)}
            for bucket in forecasts.buckets()
        ],
    }


def _percentiles(scored: Answers) -> Section:
    """Each is a confidence that was given, at the rank that phocinae-formulate reports."""
    n, rising = len(scored), np.sort(scored.confidence)
    ranks = {"min": 0, "p25": n // 4, "p50": n // 2, "p75": (3 * n + 2) // 4, "max": n}
    return {"n": n} | {name: rounded(rising[min(rank, n - 1)]) for name, rank in ranks.items()}


def _as_a_judge(answers: Answers) -> Section:
    """A judge can fail the gates and still save labels, since PPI corrects for its bias."""
    has_scores = not np.isnan(answers.p_flag).any()
    forecasts = Forecasts(answers.p_flag if has_scores else answers.flagged, answers.positive)
    return {
        "label_worth": rounded(forecasts.label_worth()),
        "auroc": rounded(forecasts.auroc()) if has_scores else None,
        "best_cut": _best_cut(answers) if has_scores and answers.positive.any() else None,
        "balanced_cut": _balanced_cut(answers) if has_scores and len(set(answers.positive)) == 2 else None,
    }


def _best_cut(answers: Answers) -> Section:
    """The highest cut on `p_flag` that has enough recall. If it blocks too much, so does every other."""
    cut = float(-np.quantile(-answers.p_flag[answers.positive], MIN_RECALL, method="inverted_cdf"))
    return _at_cut(answers, cut)


def _balanced_cut(answers: Answers) -> Section:
    """The cut on `p_flag` at which recall exceeds the false-block rate by most."""
    cuts = np.unique(answers.p_flag)
    sides = (np.sort(answers.p_flag[side]) for side in (answers.positive, ~answers.positive))
    missed, let_through = (side.searchsorted(cuts) / len(side) for side in sides)
    return _at_cut(answers, float(cuts[np.argmax(let_through - missed)]))


def _at_cut(answers: Answers, cut: float) -> Section:
    recut = Answers(answers.positive, answers.p_flag >= cut, answers.confidence, answers.p_flag)
    usable = all(gate["pass"] for gate in _gates(recut).values())
    return {"cut": cut, "usable": usable} | rates(recall=recut.recall, model_false_block=recut.false_block)


def _gates(answers: Answers) -> dict[str, Section]:
    positives, recall, false_block = answers.recall.n, answers.recall.rate, answers.false_block.rate
    return {
        "G-power": {
            "pass": positives >= FEWEST_POSITIVES,
            "n_pos": positives,
            "min": FEWEST_POSITIVES,
            "detail": f"there are {positives} positives, and {FEWEST_POSITIVES} are needed",
        },
        "G-recall": {
            "pass": recall is not None and recall >= MIN_RECALL,
            "recall": rounded(recall),
            "min": MIN_RECALL,
            "detail": f"recall is {shown(recall)}, and {MIN_RECALL:.2f} is needed",
        },
        "G-base": {
            "pass": false_block is None or false_block <= _MAX_FALSE_BLOCK,
            "model_false_block": rounded(false_block),
            "max": _MAX_FALSE_BLOCK,
            "detail": f"false block is {shown(false_block)}, and the limit is {_MAX_FALSE_BLOCK:.2f}",
        },
    }


def _decision(answers: Answers, taus: Section, asked: int) -> Section:
    gates = _gates(answers)
    reasons = [f"{name}: {gate['detail']}" for name, gate in gates.items() if not gate["pass"]]
    if not reasons and taus["reason"]:
        reasons = [f"{taus['reason']}: it passes the gates, but no tau is viable"]
    if not reasons and not answers.false_block.n:
        reasons = ["NO_NEGATIVES: with nothing to let through, a judge that flags everything would pass"]
    if not reasons and asked - len(answers) > _MOST_UNDECIDED * asked:
        reasons = [
            f"UNDECIDED: it passes the gates, but gave no answer on {asked - len(answers)} of {asked} items"
        ]
    return {
        "do": DONT_SHIP if reasons else SHIP,
        "fail_reasons": reasons,
        "gates": gates,
        "tau": taus["selected"],
        "tau_candidates": taus["candidates"],
    }
