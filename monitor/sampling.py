"""Chooses the decisions that someone is asked to label."""

import math
from collections.abc import Callable
from itertools import accumulate, pairwise
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from pickwatch.estimators.counts import Counts, rise
from pickwatch.estimators.fixed_sample.homogeneity import rates_differ
from pickwatch.events.identity import END_OF_RUN, span_event_id
from pickwatch.events.model import Decision, Label
from pickwatch.monitor.config import Rules
from pickwatch.monitor.counts import keys
from pickwatch.monitor.counts.all_series import AllSeries
from pickwatch.monitor.counts.counters import Counters
from pickwatch.monitor.pipeline.labels import decision_of
from pickwatch.monitor.pipeline.outcome import Outcome, Pick, Series
from pickwatch.monitor.pipeline.runs import run_labels
from pickwatch.monitor.times import tick_of
from pickwatch.monitor.verdicts.evidence.designs import basis_of
from pickwatch.monitor.verdicts.evidence.stretches import times_compared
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

    def __init__(
        self, counts: AllSeries, rivals: dict[Series, str | None], rules: Rules, now: float, *, runs: bool
    ) -> None:
        self._counts, self._horizon = counts, now - rules.retention
        self._spans = {series: [(0.0, math.inf)] for series in rivals}
        self._by_run = dict.fromkeys(rivals, runs)
        # Most traces with no pick never needed one, and on a sheet they would hide the runs that did.
        self._with_idle = set[Series]()
        for series, rival in rivals.items():
            tags = counts[series], counts[series[0], rival or ""]
            if rules.matches_times(series[0]) and rival != series[1]:
                self._spans[series] = times_compared(*tags)
            if _picks_less(*tags, rules.tolerance_of("steps")):
                self._with_idle.add(series)
            self._by_run[series] |= basis_of(tags, whole_runs=not rules.pairs(series[0])) == "whole"

    def fresh(self, n: int, draw: Draw, rng: Random) -> tuple[list[Decision], list[Label]]:
        """Decisions that will count and have no gold label, and the labels that mark all that were drawn.

        Drawn ones that have gold already are marked too, or the marked ones would be no random sample.
        """
        unlabelled, unasked = self._size(asked=False)
        drawn, wanted = list[Outcome](), list[Outcome]()
        for outcome in self._drawn(n, unlabelled, draw, rng, asked=False):
            if len(wanted) == n:
                break
            wanted += [outcome] * self._lacks_gold(outcome)
            drawn.append(outcome)
        marked = wanted if unlabelled < (1 - _ALL_BUT_A_FEW) * unasked else drawn
        marks = [
            Label(row.event_id, selector=row.selector, tag=row.tag, asked=True)
            for row in map(self._row, marked)
        ]
        return list(map(self._row, wanted)), marks

    def unanswered(self, n: int, draw: Draw, rng: Random) -> list[Decision]:
        drawn = self._drawn(n, self._size(asked=True)[0], draw, rng, asked=True)
        return [self._row(each) for each in drawn if self._lacks_gold(each)][:n]

    def _drawn(self, n: int, unlabelled: int, draw: Draw, rng: Random, *, asked: bool) -> list[Outcome]:
        """In random order, and with at least `n` that lack gold if there are that many."""
        share = (n + 3 * math.sqrt(n)) / max(unlabelled, 1)
        while True:
            found = (each for each in draw(share, rng) if self._is_open(each))
            drawn = list({_unit(each.pick): each for each in found if self._is_asked(each) == asked}.values())
            if sum(map(self._lacks_gold, drawn)) >= n or share >= 1:
                return rng.sample(drawn, len(drawn))
            share *= 2

    def _size(self, *, asked: bool) -> tuple[int, int]:
        """How many decisions could be drawn that lack gold, and how many in all."""
        lacking = total = 0
        for series, since, until in ((each, *span) for each, spans in self._spans.items() for span in spans):
            counters, by_run = self._counts[series], self._by_run[series]
            times = max(since, self._horizon), counters.bucket_end(until)
            for key, line in counters.family(keys.Counted):
                if (key.standing.whole if by_run else key.standing.drawn) and key.standing.asked == asked:
                    total += (n := line.between(*times))
                    lacking += n * (key.wrong is None or (by_run and not asked))
            # Gold on every pick is no label on the run.
            for sign, line in counters.family(keys.RunSign) if by_run and not asked else ():
                lacking += line.between(*times) * ((sign.kind == "row") - (sign.kind == "stated"))
        return max(lacking, 0), total

    def _is_open(self, outcome: Outcome) -> bool:
        pick, tick = outcome.pick, tick_of(outcome.pick.when)
        is_compared = any(since < tick <= until for since, until in self._spans.get(pick.series, ()))
        is_current = outcome.epoch == self._counts[pick.series].marks.epoch and pick.received > self._horizon
        # A row names a trace, and one with several runs must be no likelier to be drawn.
        has_row = not (pick.summary and pick.summary.follows) if self._is_run(pick) else not pick.unmatched
        is_wanted = pick.series in self._with_idle or not outcome.is_idle
        return is_current and has_row and is_wanted and is_compared

    def _is_run(self, pick: Pick) -> bool:
        """Without a trace, a pick is all that is known of its run."""
        return self._by_run.get(pick.series, False) and pick.trace_id is not None

    def _lacks_gold(self, outcome: Outcome) -> bool:
        if self._is_run(outcome.pick):
            return not run_labels(outcome).is_stated
        return outcome.labels is None or outcome.labels.gold is None

    def _is_asked(self, outcome: Outcome) -> bool:
        if self._is_run(outcome.pick):
            return run_labels(outcome).asked
        return outcome.labels is not None and outcome.labels.asked

    def _row(self, outcome: Outcome) -> Decision:
        pick, decision = outcome.pick, decision_of(outcome.pick)
        if not self._is_run(pick) or pick.trace_id is None:
            return decision
        event_id = span_event_id(pick.trace_id, END_OF_RUN)
        return replace(decision, chosen=None, also_chosen=(), shortlist=(), event_id=event_id, span_id=None)


def _unit(pick: Pick) -> tuple[str, str]:
    """Only one of a conversation's runs with no pick can count."""
    return pick.selector, pick.unit if pick.unit and pick.is_pickless else pick.event_id


def _picks_less(one: Counters, other: Counters, tolerance: float) -> bool:
    """Whether either of two tags clearly has more runs with no pick."""
    shares = [
        Counts((idle := each[keys.Runs(False)].total) + each[keys.Runs(True)].total, idle)
        for each in (one, other)
    ]
    return abs(rise(*shares)) > tolerance and rates_differ(*shares)
