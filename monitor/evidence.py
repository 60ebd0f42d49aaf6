"""The part of a series' tallies that may enter a verdict at a given time."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from pickwatch.estimators.counts import JUDGE_LEVELS, Counts, Judged, Pairs
from pickwatch.estimators.lateness import wrong_comes_late
from pickwatch.monitor.by_unit import UnitRecord
from pickwatch.monitor.ledger import Family, delay_level, longest_delay
from pickwatch.monitor.outcome import Outcome
from pickwatch.monitor.tally import Tally
from pickwatch.monitor.timeline import Ints, Timeline, tick_of

GRADED: tuple[Family, ...] = ("counted", "targets", "probes", "delays")


@dataclass(frozen=True)
class Window:
    """Decisions after `since` count. Labels that came apart from theirs count only up to `ripe`."""

    since: float
    ripe: float

    def admits(self, outcome: Outcome, *, apart: bool) -> bool:
        return self.since < tick_of(outcome.pick.when) <= (self.ripe if apart else math.inf)


@dataclass(frozen=True)
class Evidence:
    gold: Counts
    thinning: float  # the share of labelled decisions that speak for their unit
    held: int  # gold labels that wait for the slower ones around them
    judged: Judged  # the scores that may stand in for gold labels
    scored: Judged  # all of them
    targets: Mapping[str, Counts]
    probes: Mapping[str, Counts]  # forced runs, with failures as `wrong`
    held_probes: int


@dataclass(frozen=True)
class Replay:
    """Two tags on the queries that both were given."""

    gold: Pairs
    targets: Mapping[str, Pairs]
    probes: Pairs


@dataclass(frozen=True)
class Lateness:
    """The longest delay of a wrong label, if such labels measurably come after the wait. Otherwise 0."""

    of_any: float
    of_corrections: float


def window_of(tally: Tally, now: float, label_wait: float, since: float = 0.0) -> Window:
    # Up to the first unlabelled decision, no label can be missing because it is slow.
    first_unlabelled = tally.timeline("unlabelled").first() or math.inf
    ripe = max(math.floor(now - label_wait), first_unlabelled - 1)
    # Once everything is ripe the window stays the same, and so does whatever is cached under it.
    newest = tally.bucket(tally.timeline("selections").last() or 0, "targets")
    return Window(since, math.inf if ripe >= newest else ripe)


def evidence_of(tally: Tally, window: Window) -> Evidence:
    cells = Counter[tuple[bool | None, int | None, bool]]()
    held = 0
    for (wrong, gold_apart, level, judge_apart, crowded), timeline in tally.family("counted"):
        cells[wrong, level, crowded] += timeline.between(window.since, window.ripe)
        unripe = timeline.between(max(window.since, window.ripe))
        # A decision whose gold is held still counts as one that only the judge has seen.
        cells[None if gold_apart else wrong, None if judge_apart else level, crowded] += unripe
        held += unripe if gold_apart else 0
    right, wrong = (sum(n for cell, n in cells.items() if cell[0] is side) for side in (False, True))

    def histograms(*crowded: bool) -> Judged:
        levels, sides = range(JUDGE_LEVELS), (False, True, None)
        return Judged(*(tuple(sum(cells[side, at, c] for c in crowded) for at in levels) for side in sides))

    judged, scored = histograms(False), histograms(False, True)
    held_probes = sum(line.between(window.ripe) for (_, _, apart), line in tally.family("probes") if apart)
    targets, probes = _by_name(tally, "targets", window), _by_name(tally, "probes", window)
    labelled = sum(timeline.between(window.since) for _, timeline in tally.family("delays"))
    thinning = min((right + wrong) / labelled, 1.0) if labelled else 0.0
    return Evidence(
        Counts(right + wrong, wrong), thinning, held, judged, scored, targets, probes, held_probes
    )


def gold_buckets(tally: Tally, window: Window) -> tuple[Ints, Ints, Ints]:
    parts = [
        (timeline, window.ripe if apart else math.inf, wrong)
        for (wrong, apart, *_), timeline in tally.family("counted")
        if wrong is not None
    ]
    return buckets(tally, parts)


def buckets(tally: Tally, parts: Iterable[tuple[Timeline, float, bool]]) -> tuple[Ints, Ints, Ints]:
    """Starts, counts and flagged counts, from timelines, each read up to a time and flagged or not."""
    columns = [np.empty((3, 0), np.int64)]
    for timeline, through, flagged in parts:
        ticks, counts = timeline.arrays(through)
        columns.append(np.array([ticks, counts, counts * flagged]))
    ticks, counts, flags = np.hstack(columns)
    ends, places = np.unique(ticks, return_inverse=True)
    n, flagged_n = (np.bincount(places, weights, len(ends)).astype(np.int64) for weights in (counts, flags))
    return tally.starts(ends), n, flagged_n


def replay_of(
    before: Mapping[bytes, UnitRecord], after: Mapping[bytes, UnitRecord], windows: tuple[Window, Window]
) -> Replay:
    flips = Counter[tuple[str | None, bool, bool]]()
    probe_flips = Counter[tuple[bool, bool]]()
    for query in before.keys() & after.keys():
        records = before[query], after[query]
        golds = list(map(_ripe_gold, records, windows))
        if golds[0] and golds[1]:
            flips[golds[1][1] or golds[0][1], golds[0][0], golds[1][0]] += 1
        failed_before, failed_after = map(_ripe_probe_failed, records, windows)
        if failed_before is not None and failed_after is not None:
            probe_flips[failed_before, failed_after] += 1
    targets: dict[str | None, Pairs] = {}
    for (target, was_wrong, is_wrong), n in flips.items():
        targets[target] = targets.get(target, Pairs()) + _pairs(was_wrong, is_wrong, n)
    return Replay(
        gold=sum(targets.values(), Pairs()),
        targets={target: pairs for target, pairs in targets.items() if target is not None},
        probes=sum((_pairs(*flip, n) for flip, n in probe_flips.items()), Pairs()),
    )


def lateness_of(tally: Tally, since: float, label_wait: float) -> Lateness:
    cells = [
        (level, corrected, Counts(n, n * wrong))
        for (level, wrong, corrected), timeline in tally.family("delays")
        if (n := timeline.between(since))
    ]
    every = sum((counts for _, _, counts in cells), Counts())
    overdue = sorted((cell for cell in cells if cell[0] > delay_level(label_wait)), key=lambda cell: -cell[0])
    corrections = [cell for cell in overdue if cell[1]]
    return Lateness(_longest_wrong_delay(overdue, every), _longest_wrong_delay(corrections, every))


def _longest_wrong_delay(latest_first: list[tuple[int, bool, Counts]], every: Counts) -> float:
    # Every cut past the wait is tried: right labels may be late too, and wrong ones later still.
    for late in _running_totals(latest_first):
        if wrong_comes_late(Counts(every.n - late.n, every.wrong - late.wrong), late):
            return longest_delay(max(level for level, _, counts in latest_first if counts.wrong))
    return 0.0


def _running_totals(cells: list[tuple[int, bool, Counts]]) -> Iterator[Counts]:
    total = Counts()
    through_level: dict[int, Counts] = {}
    for level, _, counts in cells:
        through_level[level] = total = total + counts
    return iter(through_level.values())


def _by_name(tally: Tally, family: Family, window: Window) -> dict[str, Counts]:
    seen, wrong = Counter[str](), Counter[str]()
    for (name, is_wrong, apart), timeline in tally.family(family):
        n = timeline.between(window.since, max(window.since, window.ripe) if apart else math.inf)
        seen[name] += n
        wrong[name] += n * is_wrong
    return {name: Counts(n, wrong[name]) for name, n in sorted(seen.items()) if n}


def _ripe_gold(record: UnitRecord, window: Window) -> tuple[bool, str | None] | None:
    for outcome in record.gold[:1]:
        if outcome.grade and (gold := outcome.grade.gold) and window.admits(outcome, apart=gold.apart):
            return gold.wrong, gold.target
    return None


def _ripe_probe_failed(record: UnitRecord, window: Window) -> bool | None:
    for outcome in record.probed[:1]:
        if outcome.grade and window.admits(outcome, apart=outcome.grade.forced_apart):
            return not outcome.grade.forced_ok
    return None


def _pairs(was_wrong: bool, is_wrong: bool, n: int) -> Pairs:
    return Pairs(n, broken=n * (is_wrong > was_wrong), fixed=n * (is_wrong < was_wrong))
