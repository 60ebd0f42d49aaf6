"""A series beside its baseline: which counters are read, and the evidence that they give."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from pickwatch.estimators.counts import Counts, rise
from pickwatch.estimators.verdict import Mode
from pickwatch.monitor.config import Rules
from pickwatch.monitor.counts import keys
from pickwatch.monitor.counts.counters import Counters
from pickwatch.monitor.verdicts.evidence import (
    ALWAYS,
    Anchor,
    Arm,
    Basis,
    Pairing,
    Runs,
    Subset,
    TimeRange,
    VerdictInput,
)
from pickwatch.monitor.verdicts.evidence.arms import arm_of, drift_in, fewer_close_calls, gold_of
from pickwatch.monitor.verdicts.evidence.conversations import split_conversations
from pickwatch.monitor.verdicts.evidence.designs import NEARLY_ALL, Labels, basis_of
from pickwatch.monitor.verdicts.evidence.disagreements import pairing_of
from pickwatch.monitor.verdicts.evidence.pairing import Matcher
from pickwatch.monitor.verdicts.evidence.runs import has_runs, runs_of, with_like_outcomes
from pickwatch.monitor.verdicts.evidence.stretches import (
    Match,
    Weights,
    match_hours,
    match_overlap,
    narrowed,
    overlap,
    room_for_labels,
)
from pickwatch.monitor.verdicts.evidence.targets import (
    lost_picks,
    on_shared_targets,
    per_run,
    picked_by,
    with_names_checked,
)
from pickwatch.monitor.verdicts.evidence.tools import tool_changes

_MISTAKES_IN_DELTA = 10
_MOST = 0.55
_NO_RUNS = Runs(), Runs()


class Source(Struct, frozen=True, gc=False):
    """One tag's counters. `unmatched` counts the targets that found no decision, and may have been its."""

    tag: str
    counters: Counters
    times: TimeRange = ALWAYS
    unmatched: int = 0

    @property
    def pickless(self) -> int:
        return self.unmatched + self.counters[keys.Pickless()].between(self.times.since)


Matching = Callable[[Source], Matcher]  # matches the candidate's queries with an earlier tag's


class _Matched(NamedTuple):
    before: Labels
    after: Labels
    match: Match

    def gold(self, *, by_ids_only: bool = False) -> Subset:
        if self.match.before is None and not by_ids_only:
            return Subset(self.before.derived(gold_of), self.after.derived(gold_of))
        before = gold_of(self.before, self.match.before, by_ids_only=by_ids_only)
        return Subset(before, gold_of(self.after, self.match.after, by_ids_only=by_ids_only))


class Question(Struct, frozen=True, gc=False):
    """All that a status follows from. The defaults are a file's, which has no clock."""

    rules: Rules
    selector: str
    candidate: Source
    baseline: Source | None
    mode: Mode = "anytime"
    is_baseline: bool = False
    selectors: int = 1
    earlier: tuple[tuple[str, Counters], ...] = ()  # the baseline's own baselines, back to the anchor
    wrong_label_delay: float = 0.0
    settled: float = math.inf  # the outcomes of later runs may still be on their way
    stale: bool = False
    refused: tuple[str, ...] = ()
    silent: tuple[str, ...] = ()
    queries_version: tuple[int, ...] = ()  # corrections can change the pairs and cancel in the counts

    @property
    def basis(self) -> Basis:
        tags = [each.counters for each in (self.candidate, self.baseline) if each]
        return basis_of(tags, whole_runs=not self.rules.pairs(self.selector))

    @property
    def first_picks(self) -> bool:
        return self.basis == "first"

    def evidence(self, matched: Matching | None) -> VerdictInput:
        """`matched` is for a paired selector."""
        source, rules, basis = self.candidate, self.rules, self.basis
        labels = Labels(source.counters, source.times, basis=basis)
        picked = source.counters.derived(picked_by) | (self.baseline or source).counters.derived(picked_by)
        own = self._arm(source, labels, picked)
        given = VerdictInput(
            rules=rules,
            selector=self.selector,
            own=own,
            candidate=own,
            baseline=None,
            mode=self.mode,
            is_baseline=self.is_baseline,
            basis=basis,
            selectors=self.selectors,
            since_upgrade=Subset(Counts(), gold_of(labels, by_ids_only=True))
            if labels.derived(_is_unlike)
            else None,
            # In a replay, time follows the order of the queries.
            drift=None if rules.pairs(self.selector) else labels.derived(drift_in, rules.alpha),
            wrong_label_delay=self.wrong_label_delay,
            stale=self.stale,
            refused=self.refused,
            silent=self.silent,
            violations=source.counters.total("violations"),
        )
        if self.baseline is not None:
            given = self._beside(given, self.baseline, picked)
            given = given if matched is None else self._paired(given, matched, self.baseline)
        changes = tool_changes(
            self.baseline.counters if self.baseline else None, source.counters, given.pairing
        )
        return replace(given, runs=self._runs(), tool_changes=changes)

    def _runs(self) -> tuple[Runs, Runs]:
        own, other = self.candidate, self.baseline
        if not any(each.counters.derived(has_runs) for each in (own, other) if each):
            return _NO_RUNS
        if other is None:
            return Runs(), runs_of(Labels(own.counters, own.times, basis="whole"))
        before, after, match = self._matched(other, own, "whole", of_all=True)
        return with_like_outcomes(
            runs_of(before, match.before, self.settled), runs_of(after, match.after, self.settled)
        )

    def _paired(self, given: VerdictInput, matched: Matching, baseline: Source) -> VerdictInput:
        def pairing_with(other: Source) -> Pairing:
            return pairing_of(
                matched(other),
                self.rules.delta,
                self.rules.defer_cost,
                is_biased=any(arm.bias for arm in given.arms),
                trusts_sample=self.rules.trusts(self.selector, "sample"),
                trusts_names=self.rules.trusts(self.selector, "names"),
                unmatched=None if self.rules.trusts(self.selector, "skipped") else given.candidate.unmatched,
            )

        pairing = pairing_with(baseline)
        if pairing.sample is not None:
            return replace(given, pairing=pairing)
        # Labels on disagreements do not measure ε, so the anchor too is compared query by query.
        since = next(((tag, pairing_with(Source(tag, each))) for tag, each in self.earlier[-1:]), None)
        bias = given.candidate.bias or ("how often the versions disagree" if pairing.looks_chosen else None)
        return replace(
            given,
            pairing=pairing,
            candidate=replace(given.candidate, bias=bias),
            anchor=None,
            since_anchor=since,
            fewer_close_calls=fewer_close_calls(baseline.counters, self.candidate.counters),
        )

    def _beside(self, given: VerdictInput, other: Source, picked: frozenset[str]) -> VerdictInput:
        matched = before, after, match = self._matched(other, self.candidate, given.basis)
        baseline = self._arm(other, before, picked, match.before)
        candidate = self._arm(self.candidate, after, picked, match.after)
        # Unmatched traces are not drawn by unit. In full, the baseline's could excuse the candidate's.
        labelled = sum(line.between(other.times.since) for _, line in other.counters.family(keys.Delay))
        baseline = replace(
            baseline, unmatched=int(baseline.unmatched * min(baseline.gold.n / max(labelled, 1), 1))
        )
        lost = lost_picks(before, after)
        known = other.counters.names if candidate.probes else None
        recent = given.drift and self._matched(other, self.candidate, given.basis, given.drift.since)
        return replace(
            given,
            candidate=candidate,
            baseline=baseline,
            matched_by=match.by,
            room=given.room if self.rules.pairs(self.selector) else room_for_labels(before, after, match),
            old_candidates=frozenset(
                name for name in candidate.probes if known is None or name in known or name == keys.UNNAMED
            ),
            shared_targets=None
            if self.rules.pairs(self.selector)
            else on_shared_targets(baseline, candidate),
            split=split_conversations(before, after, matched.gold()) if match.by == "overlap" else None,
            since_upgrade=matched.gold(by_ids_only=True)
            if before.derived(_is_unlike) or after.derived(_is_unlike)
            else None,
            lost_picks=lost,
            lost_per_run={name: share * per_run(before, name) for name, share in lost.items()},
            since_drift=recent.gold() if recent and recent.match.by else None,
            anchor=self._anchor(given, other, matched.gold()),
        )

    def _matched(
        self,
        old: Source,
        new: Source,
        basis: Basis,
        since: float = 0.0,
        *,
        of_all: bool = False,
        however_brief: bool = False,
    ) -> _Matched:
        as_they_are = not self.rules.matches_times(self.selector)
        span = (
            None if as_they_are else overlap(old.counters, new.counters, since, however_brief=however_brief)
        )
        before = Labels(old.counters, narrowed(old.times, span), basis=basis)
        # Beside a baseline whose labels are complete, a tag that lacks a third of them is no sample.
        complete_from = _MOST if before.design == "complete" and before.coverage >= NEARLY_ALL else NEARLY_ALL
        times = narrowed(replace(new.times, since=since), span)
        after = Labels(new.counters, times, basis=basis, complete_from=complete_from)
        if as_they_are:
            return _Matched(before, after, Match(None))
        return _Matched(before, after, (match_overlap if span else match_hours)(before, after, of_all=of_all))

    def _arm(self, source: Source, labels: Labels, picked: frozenset[str], weights: Weights = None) -> Arm:
        known = None if self.rules.trusts(self.selector, "names") else picked
        fixed = None if weights is None else tuple(weights)
        return labels.derived(_arm_of, source.tag, fixed, source.pickless, known)

    def _anchor(self, given: VerdictInput, baseline: Source, last_step: Subset) -> Anchor | None:
        earlier = list(self.earlier)
        while earlier and not earlier[-1][1].total("right", "wrong", "run_gold"):
            earlier.pop()
        if not earlier:
            return None
        tag, counters = earlier[-1]
        gold = Labels(counters, basis=given.basis).derived(gold_of)
        if rise(gold, given.own.gold) <= self.rules.delta:
            return None  # and the steps, of which there may be hundreds, need not be read
        versions = [baseline, *(Source(*each) for each in earlier)]
        steps = [last_step, *(self._step(old, new, given.basis) for new, old in pairwise(versions))]
        return Anchor(tag, gold, sum(rise(each.before, each.after) for each in steps), _pooled(steps))

    def _step(self, old: Source, new: Source, basis: Basis) -> Subset:
        """A brief canary still measures its release, however long the version then ran alone."""
        gold = self._matched(old, new, basis, however_brief=True).gold()
        can_show_delta = min(gold.before.n, gold.after.n) * self.rules.delta >= _MISTAKES_IN_DELTA
        return gold if can_show_delta else self._matched(old, new, basis).gold()


def _pooled(steps: list[Subset]) -> float:
    """A canary that looks good by luck is stopped sooner, so a plain sum of the steps reads low."""
    sizes = [min(each.before.n, each.after.n) for each in steps]
    weighted = sum(n * rise(each.before, each.after) for n, each in zip(sizes, steps, strict=True))
    return len(steps) * weighted / max(sum(sizes), 1)


def _arm_of(labels: Labels, tag: str, weights: Weights, pickless: int, picked: frozenset[str] | None) -> Arm:
    arm = arm_of(tag, labels, weights, pickless)
    return arm if picked is None else with_names_checked(arm, labels, picked)


def _is_unlike(labels: Labels) -> bool:
    """Whether release 0.1, which drew among labelled decisions, counted some that ids might not choose."""
    old = [line for key, line in labels.gold() if not key.standing.by_ids]
    if not any(line.between(labels.times.since) for line in old):
        return False
    counters, last = labels.counters, max(line.last() or 0 for line in old)
    unforced = counters.selections.between(0, last) - counters.total("forced")
    return unforced > sum(line.between(0, last) for _, line in labels.gold())
