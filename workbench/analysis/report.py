"""ε and accuracy in a log: overall, by tag and by pool size."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from pickwatch.estimators.counts import Counts, Interval, check_alpha
from pickwatch.estimators.fixed_sample.intervals import wilson
from pickwatch.estimators.fixed_sample.trend import Trend, fit_trend
from pickwatch.events.model import UNTAGGED, Decision
from pickwatch.monitor.counts.counters import Counters
from pickwatch.monitor.counts.keys import ByPoolSize
from pickwatch.monitor.verdicts.describing import confusions
from pickwatch.monitor.verdicts.evidence import Deferrals
from pickwatch.monitor.verdicts.evidence.arms import deferrals_of, gold_of
from pickwatch.monitor.verdicts.evidence.designs import Labels, basis_of, has_only_first_picks
from pickwatch.monitor.verdicts.status import Confusion
from pickwatch.workbench.analysis.scores import ScoreTally
from pickwatch.workbench.inputs import as_bad_input
from pickwatch.workbench.logs import Log, Records, as_log, count_lines

Cells = list[tuple[ByPoolSize, int]]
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
    deferred: int | None = None  # this and the rest are not known by pool size
    coverage: float | None = None
    shortlist_size: float | None = None
    shortlist_recall: float | None = None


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


def report(decisions: Log | Records, *, alpha: float = 0.05) -> Report:
    """The intervals are Wilson's, and hold for one look."""
    with as_bad_input():
        check_alpha(alpha)
    scores = defaultdict[tuple[str, int | None], ScoreTally](ScoreTally)

    def take(_: int, decision: Decision) -> None:
        scores[decision.tag or UNTAGGED, decision.pool_size].add(decision)

    log = count_lines(as_log(decisions), take, by_tag=True, only_scored=True)
    tags = {tag: _cells(log.tags[tag]) for tag in sorted(log.tags, key=_padded)}
    cells, pools = [cell for its in tags.values() for cell in its], defaultdict[int, Cells](list)
    for cell in sorted((cell for cell in cells if cell[0].name), key=lambda cell: int(cell[0].name)):
        pools[int(cell[0].name)].append(cell)
    scores_by = defaultdict[str | int | None, ScoreTally](ScoreTally)  # by tag, and by pool size
    for group, tally in scores.items():
        for each in group:
            scores_by[each] += tally
    # As a verdict counts them, which may be by whole runs, or only those that `sample` asked for.
    gold = {tag: gold_of(Labels(each, basis=basis_of([each]))) for tag, each in log.tags.items()}
    all_gold = sum(gold.values(), Counts())
    return Report(
        **_figures(cells, all_gold, sum(scores.values(), ScoreTally()), alpha),
        **_deferrals([*log.tags.values()]),
        selector=log.selector,
        alpha=alpha,
        by_tag={
            tag: Figures(**_figures(its, gold[tag], scores_by[tag], alpha), **_deferrals([log.tags[tag]]))
            for tag, its in tags.items()
        },
        by_pool_size={
            size: Figures(**_figures(its, _counts(its, "counted"), scores_by[size], alpha))
            for size, its in pools.items()
        },
        trend=_growth(fit_trend({size: _counts(its, "counted") for size, its in pools.items()}), alpha),
        confusions=confusions([*log.tags.values()], _CONFUSIONS_SHOWN),
        notes=[*log.notes, *_notes(cells, all_gold, [*log.tags.values()], [*scores.values()])],
    )


def _cells(counters: Counters) -> Cells:
    by_first, family = has_only_first_picks(counters), counters.family(ByPoolSize)
    return [
        (key, line.total) for key, line in family if (key.standing.first if by_first else key.standing.drawn)
    ]


def _padded(tag: str) -> str:
    """So that v9 comes before v10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), tag)


def _counts(cells: Cells, among: str) -> Counts:
    known = (Counts(n, n * key.wrong) for key, n in cells if key.among == among and key.wrong is not None)
    return sum(known, Counts())


def _figures(cells: Cells, gold: Counts, scores: ScoreTally, alpha: float) -> dict[str, Any]:
    def routed(*picks: bool | None) -> Interval | None:
        """A run with a gold label counts if that label does, and one with none counts as it stands."""
        runs = (
            Counts(n, n * key.routed_ok)
            for key, n in cells
            if key.wrong in picks
            and key.routed_ok is not None
            and (key.among == "all") == (key.wrong is None)
        )
        return wilson(sum(runs, Counts()), alpha=alpha)

    labelled, probes = (_counts(cells, among) for among in ("all", "probes"))
    eps = wilson(gold, alpha=alpha)
    return {
        "selections": sum(n for key, n in cells if key.among == "all"),
        "labelled": labelled.n,
        "wrong": labelled.wrong,
        "counted": gold.n,
        "eps": eps.estimate if eps else None,
        "eps_lo": eps.lo if eps else None,
        "eps_hi": eps.hi if eps else None,
        "a_routed": routed(False, True, None),
        "a_forced": wilson(Counts(probes.n, probes.n - probes.wrong), alpha=alpha),
        "a_right": routed(False),
        "a_wrong": routed(True),
        "score_eps": scores.eps,
        "score_margin": scores.margin,
    }


def _deferrals(tags: list[Counters]) -> dict[str, Any]:
    labels = (Labels(each, basis=basis_of([each], whole_runs=False)) for each in tags)
    found = sum(map(deferrals_of, labels), Deferrals())
    return {
        "deferred": sum(each.total("deferred") for each in tags),
        "coverage": found.coverage,
        "shortlist_size": found.shortlist_size,
        "shortlist_recall": found.recall,
    }


def _growth(fit: Trend | None, alpha: float) -> Growth | None:
    if fit is None:
        return None
    span = fit.largest / fit.smallest
    sizes = [fit.smallest * span ** (step / _CURVE_STEPS) for step in range(_CURVE_STEPS + 1)]
    curve = [(size, fit.eps_at(size, alpha=alpha)) for size in sizes]
    return Growth(fit, fit.odds_per_doubling(alpha=alpha), curve)


def _notes(cells: Cells, gold: Counts, counters: list[Counters], scores: list[ScoreTally]) -> list[str]:
    unsized = sum(n for key, n in cells if key.among == "all" and not key.name)
    tags, forced = len(counters), sum(each.total("forced") for each in counters)
    unscored = sum(tally.unscored_targets for tally in scores)
    unranked = any(tally.decisions and not tally.is_highest_best for tally in scores)
    notes = {
        "No decision has a gold `target` or `wrong`, so ε is not measured.": not gold.n,
        "Where the labels are on whole runs, ε is the share of runs that went wrong.": any(
            basis_of([each]) == "whole" for each in counters
        ),
        f"The overall figures and those by pool size combine {tags:,} tags. Where tags share queries,"
        " their intervals are too narrow.": tags > 1,
        f"{forced:,} picks were forced, and stay out of ε.": forced,
        f"{unsized:,} decisions have no `pool_size`, and are in no row by pool size.": unsized,
        f"{unscored:,} decisions have `scores` that lack the target, so score-level ε"
        " leaves them out and is too low.": unscored,
        "Score-level ε is left out where most picks lack the highest score, as with distances.": unranked,
    }
    return [note for note, applies in notes.items() if applies]
