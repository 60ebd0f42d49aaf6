"""Which labels must wait for the slower ones around them, and whether the wait is long enough."""

import math
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from pickwatch.estimators.counts import Counts
from pickwatch.estimators.fixed_sample.lateness import wrong_comes_late
from pickwatch.monitor.counts import keys
from pickwatch.monitor.counts.counters import Counters
from pickwatch.monitor.times import delay_level, longest_delay
from pickwatch.monitor.verdicts.evidence import TimeRange

_STRAGGLERS = 0.002


class Lateness(NamedTuple):
    """The longest delay of a wrong label, if such labels measurably come after the wait. Otherwise 0."""

    of_any: float = 0.0
    of_corrections: float = 0.0

    def outstanding(self, counters: Counters, now: float) -> float:
        """That delay, if a label of this series could still be on its way."""
        # With every decision labelled, only a correction can be.
        delay = self.of_any if counters[keys.Unlabelled()].total else self.of_corrections
        return delay if now - counters.span[1] < delay else 0.0


def waiting_times(
    counters: Counters, since: float, now: float, label_wait: float, gold_waits: bool
) -> TimeRange:
    """With a watermark, up to which no label can be missing merely because it is slow."""
    unlabelled = counters[keys.Unlabelled()]
    if not (unlabelled.total and (gold_waits or counters.has_delayed_labels)):
        return TimeRange(since)
    waiting_from = math.floor(now - label_wait)
    for key, line in counters.family(keys.Lagging):
        # The wait runs from receipt, so a slow clock cannot skip it. A few stragglers could not move ε.
        if (received := line.first(after=now - label_wait)) and label_wait:
            start = received - key.seconds - 1
            if line.between(now - label_wait) > _STRAGGLERS * counters.selections.between(start):
                waiting_from = min(waiting_from, start)
    first_waiting = unlabelled.first(after=waiting_from) if label_wait else None
    return (
        TimeRange(since)
        if first_waiting is None
        else TimeRange(since, math.inf, first_waiting - 1, gold_waits)
    )


def lateness_of(tags: Iterable[Counters], since: float, label_wait: float) -> Lateness:
    """A new tag has had no time to show late labels, so every tag of its selector is asked."""
    wait = delay_level(label_wait)
    each = [counters.derived(_lateness, since, wait) for counters in tags]
    return Lateness(*map(max, zip(Lateness(), *each, strict=True)))


def _lateness(counters: Counters, since: float, wait: int) -> Lateness:
    delays = counters.family(keys.Delay)
    if not any(key.level > wait and key.wrong for key, _ in delays):
        return Lateness()
    counts = {key: n for key, timeline in delays if (n := timeline.between(since))}
    every = _summed(counts.items())
    overdue = {key: n for key, n in counts.items() if key.level > wait}
    corrections = {key: n for key, n in overdue.items() if key.corrected}
    return Lateness(_longest(overdue, every), _longest(corrections, every))


def _longest(overdue: dict[keys.Delay, int], every: Counts) -> float:
    # Every cut past the wait is tried: right labels may be late too, and wrong ones later still.
    late, latest_first = Counts(), sorted(overdue.items(), key=lambda entry: -entry[0].level)
    for _, entries in groupby(latest_first, lambda entry: entry[0].level):
        late += _summed(entries)
        if late.wrong and wrong_comes_late(Counts(every.n - late.n, every.wrong - late.wrong), late):
            return longest_delay(max(key.level for key in overdue if key.wrong))
    return 0.0


def _summed(delays: Iterable[tuple[keys.Delay, int]]) -> Counts:
    sizes = [0, 0]
    for key, n in delays:
        sizes[key.wrong] += n
    return Counts(sum(sizes), sizes[True])
