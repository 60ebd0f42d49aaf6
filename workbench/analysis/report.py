"""ε and accuracy in a log: overall, by tag and by pool size."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from pickwatch.estimators.counts import Counts, Interval, check_alpha
from pickwatch.estimators.fixed_sample.intervals import wilson
from pickwatch.estimators.fixed_sample.trend import Trend, fit_trend
from pickwatch.events.model import Decision
from pickwatch.monitor.verdicts.status import Confusion
from pickwatch.workbench.analysis.outcomes import Outcome
from pickwatch.workbench.analysis.sample import Cell, Sample, gold_counts, probe_counts, routed_counts
from pickwatch.workbench.analysis.scores import ScoreTallies, ScoreTally
from pickwatch.workbench.inputs import as_bad_input

Key = TypeVar("Key")
_CONFUSIONS_SHOWN = 10
_CURVE_STEPS = 32


@dataclass(frozen=True, kw_only=True)
class Figures:
    """`labelled` and `wrong` include every gold label. The rates are from the `counted`, one to a unit."""

    selections: int
    labelled: int
    wrong: int
    counted: int
    eps: float | None
    eps_lo: float | None
    eps_hi: float | None
    a_routed: Interval | None
    a_forced: Interval | None
    a_right: Interval | None
    a_wrong: Interval | None
    score_eps: float | None
    score_margin: float | None


@dataclass(frozen=True)
class Growth:
    """The ε(K) trend. `curve` follows the fit across the pool sizes that were measured."""

    fit: Trend
    odds_per_doubling: Interval
    curve: list[tuple[float, Interval]]


@dataclass(frozen=True, kw_only=True)
class Report(Figures):
    selector: str | None
    alpha: float
    by_tag: dict[str, Figures]
    by_pool_size: dict[int, Figures]
    trend: Growth | None
    confusions: tuple[Confusion, ...]
    notes: list[str]


def report(decisions: Iterable[Decision], *, alpha: float = 0.05) -> Report:
    """The intervals are Wilson's, and hold for one look."""
    with as_bad_input():
        check_alpha(alpha)
    scores = ScoreTallies()
    sample = Sample(scores.watching(decisions), "the log", by_tag=True, counts_only=True)
    cells = sample.cells
    tags, pools = _grouped(cells, lambda each: each.tag), _grouped(cells, lambda each: each.pool_size)
    tag_scores, pool_scores = (
        defaultdict[str, ScoreTally](ScoreTally),
        defaultdict[int, ScoreTally](ScoreTally),
    )
    for (tag, pool_size), tally in scores.groups.items():
        tag_scores[tag] += tally
        if pool_size is not None:
            pool_scores[pool_size] += tally
    sized = {size: pools[size] for size in sorted(size for size in pools if size is not None)}
    return Report(
        **_figures(cells, sum(tag_scores.values(), ScoreTally()), alpha),
        selector=sample.selector,
        alpha=alpha,
        by_tag={
            tag: Figures(**_figures(its, tag_scores[tag], alpha))
            for tag, its in sorted(tags.items(), key=_by_name)
        },
        by_pool_size={
            size: Figures(**_figures(its, pool_scores[size], alpha)) for size, its in sized.items()
        },
        trend=_growth(fit_trend({size: gold_counts(its) for size, its in sized.items()}), alpha),
        confusions=sample.confusions(_CONFUSIONS_SHOWN),
        notes=[*sample.notes(), *_notes(cells, len(tags), scores)],
    )


def _grouped(cells: list[Cell], key: Callable[[Outcome], Key]) -> dict[Key, list[Cell]]:
    groups = defaultdict(list)
    for cell in cells:
        groups[key(cell.outcome)].append(cell)
    return groups


def _by_name(group: tuple[str, object]) -> str:
    """With numbers padded, so that v9 comes before v10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), group[0])


def _figures(cells: list[Cell], scores: ScoreTally, alpha: float) -> dict[str, Any]:
    def accuracy(runs: Counts) -> Interval | None:
        return wilson(Counts(runs.n, runs.n - runs.wrong), alpha=alpha)

    gold = gold_counts(cells)
    eps = wilson(gold, alpha=alpha)
    return {
        "selections": sum(
            cell.total for cell in cells if not (cell.outcome.forced or cell.outcome.unmatched)
        ),
        "labelled": sum(cell.total for cell in cells if cell.outcome.wrong is not None),
        "wrong": sum(cell.total for cell in cells if cell.outcome.wrong),
        "counted": gold.n,
        "eps": eps.estimate if eps else None,
        "eps_lo": eps.lo if eps else None,
        "eps_hi": eps.hi if eps else None,
        "a_routed": accuracy(routed_counts(cells)),
        "a_forced": accuracy(probe_counts(cells)),
        "a_right": accuracy(routed_counts([cell for cell in cells if cell.outcome.wrong is False])),
        "a_wrong": accuracy(routed_counts([cell for cell in cells if cell.outcome.wrong])),
        "score_eps": scores.eps,
        "score_margin": scores.margin,
    }


def _growth(fit: Trend | None, alpha: float) -> Growth | None:
    if fit is None:
        return None
    span = fit.largest / fit.smallest
    sizes = [fit.smallest * span ** (step / _CURVE_STEPS) for step in range(_CURVE_STEPS + 1)]
    curve = [(size, fit.eps_at(size, alpha=alpha)) for size in sizes]
    return Growth(fit, fit.odds_per_doubling(alpha=alpha), curve)


def _notes(cells: list[Cell], tags: int, scores: ScoreTallies) -> list[str]:
    unsized = sum(cell.total for cell in cells if cell.outcome.pool_size is None and not cell.outcome.forced)
    forced = sum(cell.total for cell in cells if cell.outcome.forced)
    unranked = not all(tally.is_highest_best for tally in scores.groups.values())
    notes = {
        "No decision has a gold `target` or `wrong`, so ε is not measured.": not gold_counts(cells).n,
        f"The overall figures and those by pool size pool {tags:,} tags. Where tags share queries,"
        " their intervals are too narrow.": tags > 1,
        f"{forced:,} picks were forced, and stay out of ε.": forced,
        f"{unsized:,} decisions have no `pool_size`, and are in no row by pool size.": unsized,
        f"{scores.unscored_targets:,} decisions have `scores` that lack the target, so score-level ε"
        " leaves them out and is too low.": scores.unscored_targets,
        "Score-level ε is left out where most picks lack the highest score, as with distances.": unranked,
    }
    return [note for note, applies in notes.items() if applies]
