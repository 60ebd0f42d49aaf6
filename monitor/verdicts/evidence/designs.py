"""Which of a tag's counted decisions are evidence, going by how it came by its labels."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

from pickwatch.estimators.counts import Counts
from pickwatch.estimators.fixed_sample.homogeneity import mixes_differ, rates_differ
from pickwatch.monitor.counts import keys
from pickwatch.monitor.counts.buckets import Timeline
from pickwatch.monitor.counts.counters import Counters
from pickwatch.monitor.verdicts.evidence import ALWAYS, Basis, Design, TimeRange

T = TypeVar("T")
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
    if whole_runs and any(map(_has_mostly_run_labels, tags)) and not any(map(_has_mostly_pick_labels, tags)):
        return "whole"
    return "first" if any(each.derived(has_only_first_picks) for each in tags) else "drawn"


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


def _has_mostly_pick_labels(counters: Counters) -> bool:
    """Then its gold cannot show a run that stopped too soon, as labels on runs do."""
    stated = sum(line.total for key, line in counters.family(keys.RunSign) if key.kind == "stated")
    gold = (
        line.total
        for key, line in counters.family(keys.Counted)
        if key.standing.whole and key.wrong is not None
    )
    return sum(gold) > 2 * stated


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


def is_of_pickless(trait: keys.Trait) -> bool:
    return trait.kind == "length" and not trait.value


def _extent(counters: Counters) -> tuple[float, float]:
    lines = [counters.selections, *(line for _, line in counters.family(keys.Counted))]
    return min(line.first() or 0 for line in lines), max(line.last() or 0 for line in lines)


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
        first, last = counters.derived(_extent)
        # Ranges that hold all its decisions are alike, however far they reach beyond.
        since, until = times.since * (times.since >= first), times.until if times.until < last else math.inf
        self._key = since, until, times.watermark, times.gold_waits, basis, complete_from
        self._ends: dict[tuple[type, bool], float] = {}
        self._families: dict[type, list[Any]] = {}
        self.design, self.bias, self.coverage, self.unlabelled = self.derived(Labels._design, complete_from)

    @property
    def window(self) -> tuple[float, float]:
        """The times between which to read what needs no label, and so does not wait."""
        return self.times.since, self.counters.bucket_end(self.times.until)

    def derived(self, work: Callable[..., T], *arguments: Hashable) -> T:
        """`work(self, *arguments)`, remembered. It may read only the counters of decisions."""
        return self.counters.remembered((work, self._key, *arguments), lambda: work(self, *arguments))

    def _design(self, complete_from: float) -> tuple[Design, str | None, float, int]:
        """The design, any bias, the share that is labelled, and how many are not."""
        times = self.times
        cells = Counter[tuple[bool, bool | None]]()
        for key, line in self.family(keys.Counted):
            cells[key.standing.asked, key.wrong] += line.between(times.since, self.end(key))
        own, asked = (
            Counts(cells[each, False] + cells[each, True], cells[each, True]) for each in (False, True)
        )
        coverage, unlabelled = (own.n + asked.n) / max(cells.total(), 1), cells.total() - own.n - asked.n
        n_asked = asked.n + cells[True, None]
        if not unlabelled or (own.n > n_asked and coverage >= complete_from):
            return "complete", None, coverage, unlabelled
        bias = self._bias() if own.n > n_asked else None
        if n_asked and (own.n <= n_asked or bias or rates_differ(own, asked)):
            return "asked", None, coverage, unlabelled
        return "sample", bias, coverage, unlabelled

    def family(self, kind: type[StandingKey]) -> list[tuple[StandingKey, Timeline]]:
        """The counters of the decisions that stand for their units."""
        if (found := self._families.get(kind)) is None:
            basis, entries = self.basis, self.counters.family(kind)
            found = self._families[kind] = [each for each in entries if getattr(each[0].standing, basis)]
        return found

    def sizes(self, kind: type[StandingKey]) -> list[tuple[StandingKey, int]]:
        """The counts of those that the design admits."""
        if not (entries := self.family(kind)):
            return []
        since, ends = self.times.since, (self._end(kind, False), self._end(kind, True))
        return [
            (key, line.between(since, ends[asked]))
            for key, line in entries
            if (asked := key.standing.asked) or self.design != "asked"
        ]

    def admits(self, standing: keys.Standing) -> bool:
        return standing.asked or self.design != "asked"

    def end(self, key: StandingKey) -> float:
        """The time up to which a counter is read. What was asked for counts at once, answered or not."""
        return self._end(type(key), key.standing.asked)

    def _end(self, kind: type[keys.Key], asked: bool) -> float:
        if (end := self._ends.get(case := (kind, asked))) is None:
            times = self.times
            limit = times.watermark if times.gold_waits and not asked else math.inf
            until = self.counters.bucket_end(times.until, kind)
            end = self._ends[case] = max(times.since, min(until, limit))
        return end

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
            if not is_of_pickless(trait):  # those are counted only once they have a label
                add(trait, line, trait.kind, trait.value, trait.labelled)
        differing = (
            t for t in _TRAITS if mixes_differ(mixes[t, True], mixes[t, False], is_ordered=t != "pick")
        )
        return next(map(_TRAITS.get, differing), None)
