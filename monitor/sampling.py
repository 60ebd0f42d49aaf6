"""Chooses the decisions that someone is asked to label."""

import math
from collections.abc import Callable
from itertools import accumulate, pairwise
from random import Random
from typing import NamedTuple

from pickwatch.events.model import Label
from pickwatch.monitor.counts import keys
from pickwatch.monitor.counts.all_series import AllSeries
from pickwatch.monitor.pipeline.outcome import Outcome, Series
from pickwatch.monitor.times import tick_of
from pickwatch.monitor.verdicts.evidence.stretches import overlap
from pickwatch.monitor.verdicts.verdict import VerdictResult

MAX_SAMPLE = 10_000
# Open rows hold a verdict back, and a bad version needs few labels, so they are asked for a sheet at a time.
USUAL_SAMPLE = 200
# With more of them labelled already, the few others are simply the ones that are missing.
_ALL_BUT_A_FEW = 0.95
Draw = Callable[[float, Random], list[Outcome]]


class Lot(NamedTuple):
    """How many decisions to draw from some series of one tag."""

    tag: str
    n: int
    rivals: dict[Series, str | None]


def next_sheet(results: list[VerdictResult], *, unanswered: bool) -> list[Lot]:
    """Splits a sheet as the verdicts ask, less the rows that are open. With `unanswered`, it is of those."""
    lots = []
    for result in results:
        given, needs = result.given, (result.labels_needed, result.baseline_labels_needed)
        rivals = (given.baseline.tag if given.baseline else None, given.candidate.tag)
        for arm, needed, rival in zip(given.arms, needs, rivals, strict=False):
            wanted = USUAL_SAMPLE if arm.bias and "sample" in result.withheld else needed or 0
            n = arm.unanswered if unanswered else wanted - arm.unanswered
            lots += [Lot(arm.tag, n, {(given.selector, arm.tag): rival})] * (n > 0)
    total = sum(lot.n for lot in lots)
    size = min(total, USUAL_SAMPLE)
    ends = [round(size * each / total) for each in accumulate(lot.n for lot in lots)]
    spans = zip(lots, pairwise([0, *ends]), strict=True)
    return [lot._replace(n=end - start) for lot, (start, end) in spans if end > start]


class Sampler:
    """For some series of one tag. `rivals` has the tag that each is being compared with, if any."""

    def __init__(self, counts: AllSeries, rivals: dict[Series, str | None], horizon: float) -> None:
        self._counts, self._horizon = counts, horizon
        self._spans = dict.fromkeys(rivals, (0.0, math.inf))
        for series, rival in rivals.items():
            # Where two tags overlap, only that time is compared.
            older, newer = sorted(
                (counts[series], counts[series[0], rival or ""]), key=lambda each: each.span
            )
            self._spans[series] = overlap(older, newer) or self._spans[series]

    def fresh(self, n: int, draw: Draw, rng: Random) -> tuple[list[Outcome], list[Label]]:
        """Decisions that will count and have no gold label, and the labels that mark all that were drawn.

        Drawn ones that have gold already are marked too, or the marked ones would be no random sample.
        """
        unlabelled, unasked = self._size(asked=False)
        drawn, wanted = list[Outcome](), list[Outcome]()
        for outcome in self._drawn(n, unlabelled, draw, rng, asked=False):
            if len(wanted) == n:
                break
            wanted += [outcome] * _lacks_gold(outcome)
            drawn.append(outcome)
        marked = wanted if unlabelled < (1 - _ALL_BUT_A_FEW) * unasked else drawn
        picks = [outcome.pick for outcome in marked]
        return wanted, [Label(event_id=p.event_id, selector=p.selector, tag=p.tag, asked=True) for p in picks]

    def unanswered(self, n: int, draw: Draw, rng: Random) -> list[Outcome]:
        return list(filter(_lacks_gold, self._drawn(n, self._size(asked=True)[0], draw, rng, asked=True)))[:n]

    def _drawn(self, n: int, unlabelled: int, draw: Draw, rng: Random, *, asked: bool) -> list[Outcome]:
        """In random order, and with at least `n` that lack gold if there are that many."""
        share = (n + 3 * math.sqrt(n)) / max(unlabelled, 1)
        while True:
            drawn = [each for each in draw(share, rng) if self._is_open(each) and _is_asked(each) == asked]
            if sum(map(_lacks_gold, drawn)) >= n or share >= 1:
                return rng.sample(drawn, len(drawn))
            share *= 2

    def _size(self, *, asked: bool) -> tuple[int, int]:
        """How many decisions could be drawn that lack gold, and how many in all."""
        sizes = [
            (
                key.wrong is None,
                line.between(max(since, self._horizon), self._counts[series].bucket_end(until)),
            )
            for series, (since, until) in self._spans.items()
            for key, line in self._counts[series].family(keys.Counted)
            if key.standing.drawn and key.standing.asked == asked
        ]
        return sum(n for lacks_gold, n in sizes if lacks_gold), sum(n for _, n in sizes)

    def _is_open(self, outcome: Outcome) -> bool:
        pick = outcome.pick
        since, until = self._spans.get(pick.series, (0.0, 0.0))
        is_current = outcome.epoch == self._counts[pick.series].marks.epoch and pick.received > self._horizon
        return is_current and since < tick_of(pick.when) <= until


def _lacks_gold(outcome: Outcome) -> bool:
    return outcome.labels is None or outcome.labels.gold is None


def _is_asked(outcome: Outcome) -> bool:
    return outcome.labels is not None and outcome.labels.asked
