"""Repairs a selector on one half of a log, and judges the result on the other."""

import math
from array import array
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from msgspec import Struct, structs

from pickwatch.estimators.counts import Counts, Interval, check_alpha, check_share
from pickwatch.estimators.fixed_sample.intervals import wilson
from pickwatch.estimators.sequential.betting import Floats
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Decision, acceptable
from pickwatch.workbench.inputs import as_bad_input
from pickwatch.workbench.logs import Log, Records, as_log, count_lines
from pickwatch.workbench.repair.deferring import Deferral, Goal, undeferred
from pickwatch.workbench.repair.selector import Selector, margin_of
from pickwatch.workbench.score_table import ScoreTable

_FEWEST_DECISIONS = 20
# A mean and spread from fewer scores would add more noise than they remove.
_FEWEST_SCORES = 10
_LARGEST_SCORE = 1e100  # whose square is still finite


@dataclass(frozen=True, kw_only=True)
class Tuning(Deferral):
    """Every rate is from the held-out half. `eps` is that of the picks that the tuned selector accepts."""

    selector: Selector
    n_calibration: int
    n_held_out: int
    eps_logged: Interval | None
    eps_standardised: Interval | None
    is_standardised: bool
    shortlist_recall: Interval | None
    notes: list[str]


class _Example(Struct, frozen=True, gc=False):
    """`row` is that of its scores. `leaning` is 1 if the pick has the highest, and -1 if the lowest.

    `row_without_target` is set where the target has the worst score, so may have been added to a top list.
    """

    row: int
    size: int
    target: tuple[str, ...]
    wrong: bool
    leaning: int
    lacks_target: bool
    is_partial: bool
    row_without_target: int | None


class _Trial(NamedTuple):
    """For each example: the top-two margin, and the target's rank from 0, infinite if it has no score."""

    margins: Floats
    ranks: Floats

    @property
    def wrong(self) -> Floats:
        return (self.ranks > 0).astype(float)


def tune(
    decisions: Log | Records,
    *,
    target_eps: float | None = None,
    defer_cost: float | None = None,
    error_cost: float | None = None,
    recall: float = 0.98,
    lower_is_better: bool = False,
    alpha: float = 0.05,
) -> Tuning:
    """Defer enough picks to keep ε within `target_eps`, or as many as pays if both costs are given."""
    goal = Goal(target_eps, defer_cost, error_cost)
    with as_bad_input():
        check_alpha(alpha)
        check_share("recall", recall)
    table = ScoreTable()
    examples, notes = _examples(decisions, table, lower_is_better)
    calibration, held_out = examples[::2], examples[1::2]

    raw = Selector(lower_is_better=lower_is_better)
    standardised = _standardised(raw, calibration, table)
    trials = ((each, _trial(each, calibration, table)) for each in (raw, standardised))
    selector, fitted = min(trials, key=lambda pair: pair[1].wrong.sum())
    is_standardised = selector is standardised
    margin = goal.threshold(fitted.margins, fitted.wrong, alpha)
    selector = replace(
        selector, min_margin=margin, shortlist_size=_shortlist_size(fitted, calibration, recall)
    )

    rescaled = _trial(standardised, held_out, table)
    judged = rescaled if is_standardised else _trial(raw, held_out, table)
    logged = Counts.of(np.array([each.wrong for each in held_out], dtype=float))
    listed = (judged.ranks < (selector.shortlist_size or 0))[[bool(each.target) for each in held_out]]
    return Tuning(
        **vars(goal.judge(margin, judged.margins, judged.wrong, logged, alpha)),
        selector=selector,
        n_calibration=len(calibration),
        n_held_out=len(held_out),
        eps_logged=wilson(logged, alpha=alpha),
        eps_standardised=wilson(Counts.of(rescaled.wrong), alpha=alpha),
        is_standardised=is_standardised,
        shortlist_recall=wilson(Counts.of(listed.astype(float)), alpha=alpha)
        if selector.shortlist_size
        else None,
        notes=notes,
    )


def _example(decision: Decision, table: ScoreTable, lower_is_better: bool) -> _Example | None:
    scores = decision.scores
    if not scores or decision.target is None or (wrong := decision.gold_wrong) is None:
        return None
    target, own = acceptable(decision.target), scores.get(decision.chosen or "")
    ranked = sorted(scores.values())
    worst = ranked[-1 if lower_is_better else 0]
    is_last = (
        wrong and len(scores) != decision.pool_size and any(scores.get(name) == worst for name in target)
    )
    rivals = {name: score for name, score in scores.items() if name not in target} if is_last else {}
    return _Example(
        table.add(scores),
        len(scores),
        target,
        wrong,
        leaning=(own == ranked[-1]) - (own == ranked[0]),
        lacks_target=bool(target) and scores.keys().isdisjoint(target),
        is_partial=len(scores) < (decision.pool_size or 0),
        row_without_target=table.add(rivals) if rivals else None,
    )


def _as_the_selector_saw_them(examples: list[_Example]) -> list[_Example]:
    """A log of the top scores may add the target's below them. No selector would have that one to pick."""
    longest = max((each.size for each in examples if not each.wrong), default=math.inf)
    return [
        structs.replace(each, row=each.row_without_target, size=each.size - 1, lacks_target=True)
        if each.row_without_target is not None and each.size > longest
        else each
        for each in examples
    ]


def _examples(
    decisions: Log | Records, table: ScoreTable, lower_is_better: bool
) -> tuple[list[_Example], list[str]]:
    """One decision from each unit, in log order, so that no query is in both halves."""
    counted: dict[int, _Example | None] = {}
    given = as_log(decisions)
    log = count_lines(
        replace(given, records=undeferred(given.records, lower_is_better=lower_is_better)),
        lambda at, decision: counted.setdefault(at, _example(decision, table, lower_is_better)),
    )
    examples = [each for at in sorted(counted) if (each := counted[at])]
    if len(examples) < _FEWEST_DECISIONS:
        raise BadInputError(
            f"tuning needs {_FEWEST_DECISIONS} decisions with `scores` and `target`, not {len(examples)}"
        )
    examples = _as_the_selector_saw_them(examples)
    leaning = sum(each.leaning for each in examples)
    if leaning > 0 if lower_is_better else leaning < 0:
        advice = "drop" if lower_is_better else "for distances, pass"
        raise BadInputError(f"the picks tend to have the worst of their `scores`: {advice} --lower-is-better")
    remarks = {
        "labelled decisions lack `scores` or a `target`, and are left out.": len(counted) - len(examples),
        "decisions have `scores` that lack the target, and count as wrong.": sum(
            each.lacks_target for each in examples
        ),
        "decisions score only part of the pool. Give `select` the same part.": sum(
            each.is_partial for each in examples
        ),
    }
    return examples, [*log.notes, *(f"{n:,} {what}" for what, n in remarks.items() if n)]


def _standardised(selector: Selector, examples: list[_Example], table: ScoreTable) -> Selector:
    by_candidate = defaultdict[str, "array[float]"](lambda: array("d"))
    for example in examples:
        for name, score in table[example.row].items():
            by_candidate[name].append(score)
    pooled = np.concatenate(list(by_candidate.values()))
    if np.abs(pooled).max() > _LARGEST_SCORE:
        raise BadInputError("a score is too large to standardise: leave masked candidates out of `scores`")
    default = float(pooled.mean()), float(pooled.std()) or 1.0
    scales = {
        name: (float(np.mean(scores)), float(np.std(scores)) if len(set(scores)) > 1 else default[1])
        for name, scores in by_candidate.items()
        if len(scores) >= _FEWEST_SCORES
    }
    return replace(selector, scales=scales, default_scale=default)


def _trial(selector: Selector, examples: list[_Example], table: ScoreTable) -> _Trial:
    margins, ranks = np.empty(len(examples)), np.full(len(examples), math.inf)
    for at, example in enumerate(examples):
        ranked = selector.ranked(table[example.row])
        margins[at] = margin_of(ranked)
        for rank, (name, _) in enumerate(ranked):
            if name in example.target:
                ranks[at] = rank
                break
    return _Trial(margins, ranks)


def _shortlist_size(trial: _Trial, examples: list[_Example], recall: float) -> int | None:
    ranks = np.sort(trial.ranks[[bool(each.target) for each in examples]])
    size = ranks[max(math.ceil(recall * len(ranks)) - 1, 0)] + 1 if len(ranks) else math.inf
    # A target that was added to a list of the top scores ranks last in it, however low it really was.
    trusted = min((each.size for each in examples if each.is_partial), default=math.inf)
    return int(size) if size <= trusted and size < math.inf else None
