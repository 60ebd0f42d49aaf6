"""Fits a confidence model on half of the labelled picks, and tries it on the other half."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pickwatch.estimators.calibration.confidence import MOST_AXES, Table, credible_interval
from pickwatch.estimators.calibration.confidence_fit import (
    cell_counts,
    fitted_table,
    latent_axes,
    levels_of,
    plain_axes,
    reassurance,
)
from pickwatch.estimators.calibration.metrics import JUDGED_PER_GOLD, Bootstrap, Bucket, Forecasts, Kept
from pickwatch.estimators.counts import Counts, Interval, check_alpha
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Label
from pickwatch.workbench.inputs import as_bad_input
from pickwatch.workbench.judges.confidence.examples import Examples, Row, examples_of, row_from
from pickwatch.workbench.judges.confidence.model import ConfidenceModel
from pickwatch.workbench.repair.deferring import Deferral, Goal

Places = NDArray[np.intp]
_METRICS = ("ece", "brier", "auroc")
_COVERAGES = (1, 0.95, 0.9, 0.8, 0.7, 0.5)
_FEWEST_OF_A_KIND = 4
_SHORTEST_FIT = 25
_WELL_FILLED = 10


@dataclass(frozen=True)
class Scores:
    """ECE and Brier are None for a signal that is not on the scale of a probability."""

    ece: Interval | None
    brier: Interval | None
    auroc: Interval | None


@dataclass(frozen=True)
class Rival:
    """Something else to rank picks by. `difference` is the model's score less the rival's, paired."""

    name: str
    scores: Scores
    difference: Scores


@dataclass(frozen=True)
class Lesson:
    """A point on the learning curve."""

    labels: int
    ece: float | None
    brier: float | None
    auroc: float | None
    effective_sample_size: float
    interval_width: float


@dataclass(frozen=True)
class Coverage:
    cells: int
    visited: int
    well_filled: int


@dataclass(frozen=True)
class Calibration:
    """Every score is from the held-out half. `variants` are the bare prior and the form not chosen."""

    verdict: str
    loses: bool
    selector: str
    signals: tuple[str, ...]
    n_fit: int
    n_held_out: int
    accuracy: float
    model: Scores
    raw_signals: list[Rival]
    variants: list[Rival]
    reliability: list[Bucket]
    risk_coverage: list[Kept]
    deferral: Deferral
    learning_curve: list[Lesson]
    coverage: Coverage
    variance_kept: float | None
    label_worth: float | None
    notes: list[str]


def calibrate(
    rows: Iterable[Row | Label | Mapping[str, Any]],
    *,
    selector: str | None = None,
    tag: str | None = None,
    signals: Sequence[str] = (),
    latent: bool = False,
    target_eps: float | None = None,
    defer_cost: float | None = None,
    error_cost: float | None = None,
    alpha: float = 0.05,
    seed: int = 0,
) -> tuple[ConfidenceModel, Calibration]:
    """The model and its report. A row is a decision's fields, with `scores`, `samples` or `signals`."""
    goal = Goal(target_eps, defer_cost, error_cost)
    with as_bad_input():
        check_alpha(alpha)
        rng = np.random.default_rng(seed)
    examples = examples_of(
        (row if isinstance(row, Row | Label) else row_from(row) for row in rows),
        tuple(signals),
        selector,
        tag,
    )
    fit, held = _halves(examples, rng)
    model, variance_kept = _fitted(examples, fit, latent)
    other, _ = _fitted(examples, fit, not latent)
    own = _forecasts(model, examples, held)
    raw = {
        name: _raw_forecasts(column, examples, fit, held)
        for name, column in zip(examples.names, examples.signals.T, strict=True)
    }
    variants = {
        "prior only": _forecasts(replace(model, table=Table.prior(len(model.axes))), examples, held),
        "plain form" if latent else "latent form": _forecasts(other, examples, held),
    }
    scores, rivals = _compared(own, [*raw.items(), *variants.items()], alpha, seed)
    verdict, loses = _verdict(scores, rivals[: len(raw)])
    filled = cell_counts(levels_of(model.axes, _columns(model, examples, fit)))
    worth, wrong = own.label_worth(), (~examples.right).astype(float)
    below = goal.threshold(_forecasts(model, examples, fit).confidence, wrong[fit], alpha)
    report = Calibration(
        verdict=verdict,
        loses=loses,
        selector=examples.selector,
        signals=model.signals,
        n_fit=len(fit),
        n_held_out=len(held),
        accuracy=float(own.came_true.mean()),
        model=scores,
        raw_signals=rivals[: len(raw)],
        variants=rivals[len(raw) :],
        reliability=own.buckets(),
        risk_coverage=own.risk_coverage(_COVERAGES),
        deferral=goal.judge(below, own.confidence, wrong[held], Counts.of(wrong[held]), alpha),
        learning_curve=[_lesson(examples, fit[:n], held, latent, alpha) for n in _curve_sizes(len(fit))],
        coverage=Coverage(filled.size, int((filled > 0).sum()), int((filled >= _WELL_FILLED).sum())),
        variance_kept=variance_kept,
        label_worth=worth,
        notes=[*_savings(worth), *examples.notes],
    )
    return replace(model, fitted_on=frozenset(examples.fingerprints[at] for at in fit)), report


def _halves(examples: Examples, rng: np.random.Generator) -> tuple[Places, Places]:
    # Not stratified: the sidecar leaves the first half unscored, which must not depend on the labels.
    fit, held = np.array_split(rng.permutation(len(examples.right)), 2)
    right = int(examples.right.sum())
    if min(np.bincount(examples.right[half], minlength=2).min() for half in (fit, held)) < _FEWEST_OF_A_KIND:
        raise BadInputError(
            f"{right:,} right and {len(examples.right) - right:,} wrong picks with signals are too few:"
            f" each half needs {_FEWEST_OF_A_KIND} of both"
        )
    return fit, held


def _fitted(examples: Examples, places: Places, latent: bool) -> tuple[ConfidenceModel, float | None]:
    names = examples.names if latent else examples.names[:MOST_AXES]
    signals, right = examples.signals[places, : len(names)], examples.right[places]
    axes, variance_kept = latent_axes(signals, right) if latent else (plain_axes(signals, right), None)
    model = ConfidenceModel(
        signals=names,
        axes=axes,
        table=fitted_table(levels_of(axes, signals), right),
        top_scores=examples.top_scores,
        selector=examples.selector,
        error_rate=float(1 - right.mean()),
    )
    return model, variance_kept


def _columns(model: ConfidenceModel, examples: Examples, places: Places) -> NDArray[np.float64]:
    return examples.signals[places, : len(model.signals)]


def _forecasts(model: ConfidenceModel, examples: Examples, held: Places) -> Forecasts:
    return Forecasts(model.confidence(_columns(model, examples, held)), examples.right[held])


def _raw_forecasts(column: NDArray[np.float64], examples: Examples, fit: Places, held: Places) -> Forecasts:
    is_reassuring = reassurance(column[fit], examples.right[fit]) > 0
    return Forecasts(column[held] if is_reassuring else 1 - column[held], examples.right[held])


def _compared(
    own: Forecasts, rivals: list[tuple[str, Forecasts]], alpha: float, seed: int
) -> tuple[Scores, list[Rival]]:
    everyone = [own, *(forecasts for _, forecasts in rivals)]
    metrics = {(each, metric): getattr(each, metric) for each in everyone for metric in _METRICS}
    bootstrap = Bootstrap(metrics, len(own), alpha=alpha, seed=seed)

    def scores(each: Forecasts) -> Scores:
        return Scores(*(bootstrap.interval((each, metric)) for metric in _METRICS))

    def difference(each: Forecasts) -> Scores:
        return Scores(*(bootstrap.difference((own, metric), (each, metric)) for metric in _METRICS))

    return scores(own), [Rival(name, scores(each), difference(each)) for name, each in rivals]


def _verdict(own: Scores, raw: list[Rival]) -> tuple[str, bool]:
    """The sentence, and whether it is bad news."""
    if own.auroc is None or own.auroc.lo <= 0.5:
        return "The model loses: it tells right picks from wrong ones no better than chance.", True
    gaps = {rival.name: rival.difference.auroc for rival in raw if rival.difference.auroc}
    name, gap = min(gaps.items(), key=lambda entry: entry[1].estimate)
    figures = f"{name!r}: AUROC {gap.estimate:+.3f} ({gap.lo:+.3f} to {gap.hi:+.3f})."
    if gap.hi < 0:
        return f"The model loses to the raw signal {figures} Rank picks by that signal instead.", True
    if gap.lo > 0:
        return f"The model beats the best raw signal, {figures}", False
    return f"The model ranks picks no better and no worse than the best raw signal, {figures}", False


def _curve_sizes(n: int) -> list[int]:
    return [*(n >> halvings for halvings in range(5, 0, -1) if n >> halvings >= _SHORTEST_FIT), n]


def _lesson(examples: Examples, places: Places, held: Places, latent: bool, alpha: float) -> Lesson:
    model, _ = _fitted(examples, places, latent)
    forecasts = _forecasts(model, examples, held)
    sizes = model.table.effective_sample_size(levels_of(model.axes, _columns(model, examples, held)))
    # A mean needs no more than a few thousand of these slow quantiles, and the rows are in random order.
    lo, hi = credible_interval(forecasts.confidence[:2000], sizes[:2000], alpha=alpha)
    scores = forecasts.ece(), forecasts.brier(), forecasts.auroc()
    return Lesson(len(places), *scores, float(sizes.mean()), float((hi - lo).mean()))


def _savings(worth: float | None) -> list[str]:
    if worth is None or worth < 1.01:
        return ["As a judge it saves no gold labels."]
    return [
        f"As a judge of {JUDGED_PER_GOLD} decisions for each gold label, it makes 1,000 labels worth"
        f" {1000 * worth:,.0f} to PPI, which saves {1 - 1 / worth:.0%} of them."
    ]
