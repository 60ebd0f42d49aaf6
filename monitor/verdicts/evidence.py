"""The part of a series' tallies that may enter a verdict at a given time."""

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
from msgspec import Struct

from pickwatch.estimators.counts import JUDGE_LEVELS, Counts, Judged, Pairs
from pickwatch.estimators.fixed_sample.lateness import wrong_comes_late
from pickwatch.monitor.counts.buckets import Ints, Timeline
from pickwatch.monitor.counts.changes import Family
from pickwatch.monitor.counts.counters import Counters
from pickwatch.monitor.counts.deltas import delay_level, longest_delay
from pickwatch.monitor.pipeline.outcome import Outcome
from pickwatch.monitor.pipeline.records import UnitRecord
from pickwatch.monitor.times import tick_of
from pickwatch.monitor.verdicts.clock import Clock

GRADED: tuple[Family, ...] = ("counted", "targets", "probes", "delays")
_NO_JUDGE = Judged()


class TimeRange(Struct, frozen=True, gc=False):
    """Decisions after `since` count. Labels that came apart from theirs count only up to `ripe`."""

    since: float
    ripe: float

    def admits(self, outcome: Outcome, *, delayed: bool) -> bool:
        return self.since < tick_of(outcome.pick.when) <= (self.ripe if delayed else math.inf)


class Evidence(Struct, frozen=True, gc=False):
    gold: Counts
    thinning: float  # the share of labelled decisions that speak for their unit
    held: int  # gold labels that wait for the slower ones around them
    judged: Judged  # the scores that may stand in for gold labels
    scored: Judged  # all of them
    targets: Mapping[str, Counts]
    probes: Mapping[str, Counts]  # forced runs, with failures as `wrong`
    held_probes: int


class Replay(Struct, frozen=True, gc=False):
    """Two tags on the queries that both were given."""

    gold: Pairs
    targets: Mapping[str, Pairs]
    probes: Pairs


class Lateness(Struct, frozen=True, gc=False):
    """The longest delay of a wrong label, if such labels measurably come after the wait. Otherwise 0."""

    of_any: float
    of_corrections: float


def window_of(tally: Counters, clock: Clock, label_wait: float, since: float = 0.0) -> TimeRange:
    # Up to the first unlabelled decision, no label can be missing because it is slow.
    first_unlabelled = tally.timeline("unlabelled").first() or math.inf
    ripe = max(math.floor(clock.now - label_wait), first_unlabelled - 1)
    # Once everything is ripe the window stays the same, and so does whatever is cached under it.
    newest = tally.bucket(tally.timeline("selections").last() or 0, "targets")
    clock.wake_at(newest + label_wait)
    return TimeRange(since, math.inf if ripe >= newest else ripe)


class Ripening:
    """The label wait moves with the clock, but changes the evidence only when it passes a held label."""

    def __init__(self) -> None:
        self._version: object = None
        self._passed = self._next = math.inf

    def steadied(self, tally: Counters, window: TimeRange, clock: Clock, label_wait: float) -> TimeRange:
        """A window with the same counts in it, which stays the same for as long as they do."""
        if window.ripe == math.inf:
            return window
        version = tally.version(*GRADED)
        if version != self._version or not self._passed <= window.ripe < self._next:
            lines = [line for key, line in tally.family("counted") if key[1] or key[3]]
            lines += [line for key, line in tally.family("targets") + tally.family("probes") if key[2]]
            self._passed = max((line.last(window.ripe) or -math.inf for line in lines), default=-math.inf)
            self._next = min((line.next(window.ripe) or math.inf for line in lines), default=math.inf)
            self._version = version
        clock.wake_at(self._next + label_wait)
        return TimeRange(window.since, self._passed if self._next < math.inf else math.inf)


def evidence_of(tally: Counters, window: TimeRange) -> Evidence:
    cells = Counter[tuple[bool | None, int | None, bool]]()
    held = 0
    for (wrong, gold_delayed, level, judge_delayed, crowded), timeline in tally.family("counted"):
        unripe = timeline.between(max(window.since, window.ripe)) if gold_delayed or judge_delayed else 0
        cells[wrong, level, crowded] += timeline.between(window.since) - unripe
        # A decision whose gold is held still counts as one that only the judge has seen.
        cells[None if gold_delayed else wrong, None if judge_delayed else level, crowded] += unripe
        held += unripe if gold_delayed else 0
    right, wrong = (sum(n for cell, n in cells.items() if cell[0] is side) for side in (False, True))

    def histograms(*crowded: bool) -> Judged:
        if all(level is None for _, level, _ in cells):
            return _NO_JUDGE
        levels, sides = range(JUDGE_LEVELS), (False, True, None)
        return Judged(*(tuple(sum(cells[side, at, c] for c in crowded) for at in levels) for side in sides))

    judged, scored = histograms(False), histograms(False, True)
    held_probes = sum(
        line.between(window.ripe) for (_, _, delayed), line in tally.family("probes") if delayed
    )
    targets, probes = _by_name(tally, "targets", window), _by_name(tally, "probes", window)
    labelled = sum(timeline.between(window.since) for _, timeline in tally.family("delays"))
    thinning = min((right + wrong) / labelled, 1.0) if labelled else 0.0
    return Evidence(
        Counts(right + wrong, wrong), thinning, held, judged, scored, targets, probes, held_probes
    )


def gold_buckets(tally: Counters, window: TimeRange) -> tuple[Ints, Ints, Ints]:
    parts = [
        (timeline, window.ripe if delayed else math.inf, wrong)
        for (wrong, delayed, *_), timeline in tally.family("counted")
        if wrong is not None
    ]
    return buckets(tally, parts)


def buckets(tally: Counters, parts: Iterable[tuple[Timeline, float, bool]]) -> tuple[Ints, Ints, Ints]:
    """Starts, counts and flagged counts, from timelines, each read up to a time and flagged or not."""
    ticks, counts, flags = array("q"), array("q"), array("q")
    for timeline, through, flagged in parts:
        its_ticks, its_counts = timeline.columns(through)
        ticks += its_ticks
        counts += its_counts
        flags += its_counts if flagged else array("q", [0]) * len(its_counts)
    table = np.frombuffer(ticks + counts + flags, np.int64).reshape(3, -1)
    table = table.take(table[0].argsort(kind="stable"), axis=1)  # which merges sorted runs
    is_first = np.ones(len(ticks), bool)
    is_first[1:] = table[0, 1:] != table[0, :-1]
    (firsts,) = is_first.nonzero()
    n, flagged_n = np.add.reduceat(table[1:], firsts, axis=1)
    return tally.starts(table[0, firsts]), n, flagged_n


def replay_of(
    before: Mapping[bytes, UnitRecord],
    after: Mapping[bytes, UnitRecord],
    windows: tuple[TimeRange, TimeRange],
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


def lateness_of(tally: Counters, since: float, label_wait: float) -> Lateness:
    counts = [(key, n) for key, timeline in tally.family("delays") if (n := timeline.between(since))]
    wait = delay_level(label_wait)
    overdue = [(level, n, n * wrong, corrected) for (level, wrong, corrected), n in counts if level > wait]
    if not overdue:
        return Lateness(0.0, 0.0)
    every = Counts(sum(n for _, n in counts), sum(n for (_, wrong, _), n in counts if wrong))
    overdue.sort(reverse=True)
    corrections = [cell for cell in overdue if cell[3]]
    return Lateness(_longest_wrong_delay(overdue, every), _longest_wrong_delay(corrections, every))


def _longest_wrong_delay(latest_first: list[tuple[int, int, int, bool]], every: Counts) -> float:
    """Each cell has a level of delay, its labels and the wrong ones among them."""
    late = late_wrong = 0
    through_level = {}
    for level, n, wrong, _ in latest_first:
        through_level[level] = late, late_wrong = late + n, late_wrong + wrong
    # Every cut past the wait is tried: right labels may be late too, and wrong ones later still.
    for n, wrong in through_level.values():
        if wrong and wrong_comes_late(Counts(every.n - n, every.wrong - wrong), Counts(n, wrong)):
            return longest_delay(max(level for level, _, wrong, _ in latest_first if wrong))
    return 0.0


def _by_name(tally: Counters, family: Family, window: TimeRange) -> dict[str, Counts]:
    seen: dict[str, int] = {}
    wrong: dict[str, int] = {}
    since, ripe = window.since, max(window.since, window.ripe)
    for (name, is_wrong, delayed), timeline in tally.family(family):
        n = timeline.between(since, ripe if delayed else math.inf)
        seen[name] = seen.get(name, 0) + n
        if is_wrong:
            wrong[name] = wrong.get(name, 0) + n
    return {name: Counts(n, wrong.get(name, 0)) for name, n in sorted(seen.items()) if n}


def _ripe_gold(record: UnitRecord, window: TimeRange) -> tuple[bool, str | None] | None:
    for outcome in record.gold[:1]:
        if outcome.labels and (gold := outcome.labels.gold) and window.admits(outcome, delayed=gold.delayed):
            return gold.wrong, gold.target
    return None


def _ripe_probe_failed(record: UnitRecord, window: TimeRange) -> bool | None:
    for outcome in record.probed[:1]:
        if outcome.labels and window.admits(outcome, delayed=outcome.labels.forced_delayed):
            return not outcome.labels.forced_ok
    return None


def _pairs(was_wrong: bool, is_wrong: bool, n: int) -> Pairs:
    return Pairs(n, broken=n * (is_wrong > was_wrong), fixed=n * (is_wrong < was_wrong))
