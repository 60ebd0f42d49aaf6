"""Which of a tag's counted decisions are evidence, going by how it came by its labels."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from pickwatch.estimators.counts import Counts
from pickwatch.estimators.fixed_sample.homogeneity import mixes_differ, rates_differ
from pickwatch.monitor.counts import keys
from pickwatch.monitor.counts.buckets import Timeline
from pickwatch.monitor.counts.counters import Counters
from pickwatch.monitor.verdicts.evidence import ALWAYS, Basis, Design, TimeRange

StandingKey = TypeVar(
    "StandingKey",
    keys.Counted,
    keys.Targeted,
    keys.CountedPick,
    keys.Trait,
    keys.Respelt,
    keys.Deferred,
    keys.Shortlisted,
)
# People who sample label far less than this. With more, the labels were meant to be complete.
NEARLY_ALL = 0.75
_TRAITS = {
    "judge": "the judge's score",
    "pick": "what was picked",
    "margin": "the margin between the top two scores",
    "length": "the length of the run",
    "turn": "how far into the conversation they are",
    "outcome": "whether the run succeeded",
}


def basis_of(tags: Sequence[Counters], *, whole_runs: bool = True) -> Basis:
    """Tags are compared on what the labels of each can show."""
    if whole_runs and any(map(_has_mostly_run_labels, tags)):
        return "whole"
    return "first" if any(map(has_only_first_picks, tags)) else "drawn"


def _has_mostly_run_labels(counters: Counters) -> bool:
    """Among the runs where it makes a difference. One of one pick is labelled either way."""
    if not (runs := counters.total("run_gold")):
        return False
    picks = sum(
        line.total
        for key, line in counters.family(keys.Counted)
        if key.wrong is not None and not key.standing.whole
    )
    return runs > picks


def has_only_first_picks(counters: Counters) -> bool:
    """Whether the later picks of its runs are labelled clearly less often than the first ones."""
    firsts, later = Counts(), Counts()  # with the labelled ones as `wrong`
    asked = 0
    for key, line in counters.family(keys.Counted):
        cell = Counts(line.total, line.total * (key.wrong is not None))
        if not (key.standing.drawn or key.standing.first):
            continue
        if key.standing.asked:
            asked += line.total
        elif not key.standing.drawn:
            firsts += cell
        elif not key.standing.first:
            later += cell
    expected = (firsts.rate or 0.0) * later.n
    is_rarer = not later.wrong or later.wrong + 3 * math.sqrt(expected) < expected
    return firsts.wrong > asked and is_rarer  # `sample` asks about any pick of a run


class Labels:
    """One tag's labels within a range of time, under the design that they follow."""

    def __init__(
        self,
        counters: Counters,
        times: TimeRange = ALWAYS,
        *,
        basis: Basis = "drawn",
        complete_from: float = NEARLY_ALL,
    ) -> None:
        self.counters, self.times, self.basis = counters, times, basis
        self.design: Design = "complete"
        self.bias: str | None = None
        cells = Counter[tuple[bool, bool | None]]()
        for key, line in self.family(keys.Counted):
            cells[key.standing.asked, key.wrong] += line.between(times.since, self.end(key))
        own, asked = (
            Counts(cells[each, False] + cells[each, True], cells[each, True]) for each in (False, True)
        )
        self.coverage = (own.n + asked.n) / max(cells.total(), 1)
        self.unlabelled = cells.total() - own.n - asked.n
        n_asked = asked.n + cells[True, None]
        if own.n + asked.n == cells.total() or (own.n > n_asked and self.coverage >= complete_from):
            return
        bias = self._bias() if own.n > n_asked else None
        if n_asked and (own.n <= n_asked or bias or rates_differ(own, asked)):
            self.design = "asked"
        else:
            self.design, self.bias = "sample", bias

    def family(self, kind: type[StandingKey]) -> Iterator[tuple[StandingKey, Timeline]]:
        """The counters of the decisions that stand for their units."""
        for key, line in self.counters.family(kind):
            if getattr(key.standing, self.basis):
                yield key, line

    def admits(self, standing: keys.Standing) -> bool:
        return standing.asked or self.design != "asked"

    def end(self, key: StandingKey) -> float:
        """The time up to which a counter is read. What was asked for counts at once, answered or not."""
        waits = self.times.gold_waits and not key.standing.asked
        until = self.counters.bucket_end(self.times.until, type(key))
        return max(self.times.since, min(until, self.times.watermark if waits else math.inf))

    def gold(self) -> Iterable[tuple[keys.Counted, Timeline]]:
        counted = self.family(keys.Counted)
        return [(key, line) for key, line in counted if key.wrong is not None and self.admits(key.standing)]

    def _bias(self) -> str | None:
        """The first trait in which the labelled decisions differ from the rest."""
        mixes = defaultdict[tuple[str, bool], Counter[Any]](Counter)

        def add(key: StandingKey, line: Timeline, trait: str, value: object, is_labelled: bool) -> None:
            if not key.standing.asked:
                mixes[trait, is_labelled][value] += line.between(self.times.since, self.end(key))

        for counted, line in self.family(keys.Counted):
            if counted.judge_level is not None and counted.judge == self.counters.judge:
                add(counted, line, "judge", counted.judge_level, counted.wrong is not None)
        for pick, line in self.family(keys.CountedPick):
            add(pick, line, "pick", pick.name, pick.labelled)
        for trait, line in self.family(keys.Trait):
            add(trait, line, trait.kind, trait.value, trait.labelled)
        differing = (
            t for t in _TRAITS if mixes_differ(mixes[t, True], mixes[t, False], is_ordered=t != "pick")
        )
        return next(map(_TRAITS.get, differing), None)
