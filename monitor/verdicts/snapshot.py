"""Turns the book into the status of each series, recomputing only what has changed."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache, partial
from itertools import starmap
from typing import Protocol

from msgspec import Struct

from pickwatch.estimators.sequential.drift import detect_drift
from pickwatch.events.model import KINDS, Kind
from pickwatch.monitor.config import WEEK, Rules
from pickwatch.monitor.counts.all_series import AllSeries
from pickwatch.monitor.counts.buckets import rounded_up
from pickwatch.monitor.counts.changes import ANY_SELECTOR, NO_SERIES
from pickwatch.monitor.counts.counters import HOUR, Counters
from pickwatch.monitor.pipeline.context import CLOCK_SLACK
from pickwatch.monitor.pipeline.outcome import Series, meant_for
from pickwatch.monitor.pipeline.records import UnitRecord
from pickwatch.monitor.traces.facts import Origin
from pickwatch.monitor.traces.naming import selector_of
from pickwatch.monitor.verdicts.clock import Clock
from pickwatch.monitor.verdicts.describing import describe
from pickwatch.monitor.verdicts.evidence import (
    GRADED,
    Evidence,
    Lateness,
    Replay,
    Ripening,
    TimeRange,
    evidence_of,
    gold_buckets,
    lateness_of,
    replay_of,
    window_of,
)
from pickwatch.monitor.verdicts.memo import Memo
from pickwatch.monitor.verdicts.status import SeriesStatus
from pickwatch.monitor.verdicts.turns import in_turns
from pickwatch.monitor.verdicts.verdict import Arm, VerdictInput, rule_each

_NO_TALLY = Counters()


class ProbeSets(Protocol):
    def probe_set(self, series: Series) -> Mapping[bytes, UnitRecord]:
        """The queries of a series, under keys that are the same in every series."""

    def probe_set_version(self, series: Series) -> int:
        """Changes when the queries do, if they can change while the tallies do not."""


class _Match(Struct, gc=False):
    """A series and its baseline, and all else that its status follows from, but for the time."""

    series: Series
    baseline: str | None
    tally: Counters  # one that does not exist is empty
    other: Counters
    of_tag: Counters  # what ANY_SELECTOR has under the two tags
    of_other_tag: Counters
    lateness: Lateness
    revisions: tuple[int, ...]


class _Kept(Struct, gc=False):
    match: _Match
    clock: Clock
    status: SeriesStatus


_EvidenceOf = Callable[[Counters, TimeRange], Evidence]


class Assessor:
    def __init__(self, book: AllSeries, rules: Rules, probe_sets: ProbeSets) -> None:
        self._book = book
        self._rules = rules
        self._probe_sets = probe_sets
        self._memos: defaultdict[Series, Memo] = defaultdict(Memo)
        self._ripenings: defaultdict[Series, Ripening] = defaultdict(Ripening)
        self._selector_memos: defaultdict[str, Memo] = defaultdict(Memo)
        self._kept: dict[Series, _Kept] = {}

    def known_series(self, now: float, only_tag: str | None = None) -> list[Series]:
        """Those with decisions, and those that gold targets were meant for but that made none."""
        known = {
            series
            for series, tally in self._book.of_tag(only_tag)
            if series[0] and (tally.timeline("selections").total or tally.timeline("pickless").total)
        }
        by_tag = defaultdict[str, list[str]](list)
        for selector, tag in known:
            by_tag[tag].append(selector)
        for tag, tally in self._book.tags(ANY_SELECTOR).items():
            if only_tag not in (None, tag):
                continue
            selectors = by_tag[tag]
            for (named, service, kind), timeline in tally.family("unmatched"):
                if timeline.between(0, now) and not any(
                    _could_own(s, named, service, kind) for s in selectors
                ):
                    known.add((meant_for(named, service, kind), tag))
        return sorted(known)

    def statuses(self, wanted: Mapping[Series, str | None], now: float) -> list[SeriesStatus]:
        """The status of each series, against the baseline named for it, or else its incumbent."""
        selectors = {series[0] for series in wanted}
        lateness = {selector: self._lateness(selector, now) for selector in in_turns(selectors)}
        matches = (self._match(series, named, lateness[series[0]]) for series, named in wanted.items())
        self._assess([match for match in in_turns(matches) if not self._is_kept(match, now)], now)
        return [self._kept[series].status for series in wanted]

    def labels(self, now: float) -> dict[str, int]:
        """How many labels stand where."""
        unjoined = self._book.get(*NO_SERIES) or _NO_TALLY
        waiting = unjoined.timeline("strays", "waiting")
        overdue, horizon = now - self._rules.label_wait, now - self._rules.retention
        settled = [self._settled_labels(selector) for selector in self._book.selectors()]
        joined, replaced, unmatched = map(sum, zip((0, 0, 0), *settled, strict=True))
        return {
            "joined": joined,
            "replaced": replaced,
            "pending": waiting.between(overdue),
            "orphaned": waiting.between(horizon, overdue),
            "expired": waiting.between(0, horizon),
            "ambiguous": unjoined.timeline("strays", "ambiguous").total,
            "unmatched": unmatched,
        }

    def _settled_labels(self, selector: str) -> tuple[int, int, int]:
        tallies = self._book.tags(selector).values()
        return self._selector_memos[selector](
            "labels",
            self._book.version(selector),
            lambda: (
                sum(tally.shown("joined") for tally in tallies),
                sum(tally.shown("replaced") for tally in tallies),
                sum(tally.timeline("strays", "unmatched").total for tally in tallies),
            ),
        )

    def _match(self, series: Series, named: str | None, lateness: Lateness) -> _Match:
        selector, tag = series
        tags, shared = self._book.tags(selector), self._book.tags(ANY_SELECTOR)
        tally, of_tag = tags.get(tag, _NO_TALLY), shared.get(tag, _NO_TALLY)
        baseline = named or (self._book.incumbent(selector, tag) if tally is not _NO_TALLY else None)
        other = of_other_tag = _NO_TALLY
        revisions: tuple[int, ...] = tally.revision, of_tag.revision
        if baseline and baseline != tag:
            other, of_other_tag = tags.get(baseline, _NO_TALLY), shared.get(baseline, _NO_TALLY)
            revisions += other.revision, of_other_tag.revision
            if self._rules.pairs(selector):
                revisions += tuple(map(self._probe_sets.probe_set_version, (series, (selector, baseline))))
        return _Match(series, baseline, tally, other, of_tag, of_other_tag, lateness, revisions)

    def _is_kept(self, match: _Match, now: float) -> bool:
        kept = self._kept.get(match.series)
        return kept is not None and kept.match == match and kept.clock.holds_at(now)

    def _assess(self, matches: list[_Match], now: float) -> None:
        # The candidates of one selector mostly read the same window of the same baseline.
        shared_evidence_of = cache(evidence_of)
        memos, clocks = [self._memos[match.series] for match in matches], [Clock(now) for _ in matches]
        cases = [
            self._case(match, clock, shared_evidence_of)
            for match, clock in in_turns(zip(matches, clocks, strict=True))
        ]
        rulings = Memo.of_each("ruling", memos, cases, partial(rule_each, rules=self._rules))
        assessed = zip(matches, clocks, cases, rulings, memos, strict=True)
        for match, clock, case, ruling, memo in in_turns(assessed):
            status = describe(match.series, match.tally, match.other, case, ruling, self._rules, memo)
            self._kept[match.series] = _Kept(match, clock, status)

    def _case(self, match: _Match, clock: Clock, evidence_of: _EvidenceOf) -> VerdictInput:
        series, baseline, tally, other = match.series, match.baseline, match.tally, match.other
        rules, (selector, tag), memo = self._rules, series, self._memos[series]
        is_paired, wait = rules.pairs(selector), rules.label_wait
        window = window_of(tally, clock, wait)
        steady = self._ripenings[series].steadied(tally, window, clock, wait)
        evidence = memo("own", (tally.version(*GRADED), steady), partial(evidence_of, tally, steady))
        unmatched = _unmatched(selector, tally, match.of_tag, window, clock)
        candidate = Arm(tag, evidence, unmatched, _has_mixed_sampling(tally, window))
        rival = replay = drift = None
        if baseline is not None and baseline != tag:
            windows = window_of(other, clock, wait, _baseline_since(tally, clock)), window
            rival = self._rival(match, baseline, windows[0], clock, evidence_of)
            if is_paired:
                replay = self._replay(series, baseline, (other, tally), windows)
                if min(each.ripe for each in windows) < math.inf:  # any second may ripen a query
                    clock.wake_at(clock.now)
        if not is_paired:  # in a replay, time follows the order of the queries
            inputs = tally.version("counted"), steady
            drift = memo(
                "drift", inputs, lambda: detect_drift(*gold_buckets(tally, steady), alpha=rules.alpha)
            )
        heard = tally.timeline("heard")
        last_heard = heard.last(clock.edge_in(heard, ahead=CLOCK_SLACK)) or 0
        return VerdictInput(
            candidate=candidate,
            baseline=rival,
            is_baseline=baseline == tag,
            side_by_side=other.ended() > tally.began() and tally.ended() > other.began(),
            replay=replay,
            old_candidates=frozenset(filter(other.knows, evidence.probes)),
            drift=drift,
            wrong_label_delay=_outstanding_delay(tally, match.lateness, clock),
            stale=clock.age_of(last_heard, limit=rules.stale_after) > rules.stale_after,
            violations=tally.shown("violations"),
        )

    def _rival(
        self, match: _Match, tag: str, window: TimeRange, clock: Clock, evidence_of: _EvidenceOf
    ) -> Arm:
        selector, tally, memo = match.series[0], match.other, self._memos[match.series]
        # Any name may be asked for as a baseline, and one that has no tally must leave nothing behind.
        ripening = Ripening() if tally is _NO_TALLY else self._ripenings[selector, tag]
        steady = ripening.steadied(tally, window, clock, self._rules.label_wait)
        evidence = memo("baseline", (tally.version(*GRADED), steady), partial(evidence_of, tally, steady))
        # Unmatched traces are not drawn by unit. In full, the baseline's could excuse the candidate's.
        unmatched = int(_unmatched(selector, tally, match.of_other_tag, window, clock) * evidence.thinning)
        return Arm(tag, evidence, unmatched, _has_mixed_sampling(tally, window))

    def _replay(
        self,
        series: Series,
        baseline: str,
        tallies: tuple[Counters, Counters],
        windows: tuple[TimeRange, TimeRange],
    ) -> Replay:
        sides = list(zip(((series[0], baseline), series), tallies, strict=True))

        def queries(side: Series, tally: Counters) -> dict[bytes, UnitRecord]:
            records = self._probe_sets.probe_set(side).items()
            return {query: record for query, record in records if record.epoch == tally.marks.epoch}

        key = [(tally.version(*GRADED), self._probe_sets.probe_set_version(side)) for side, tally in sides]
        return self._memos[series](
            "replay",
            (key, windows),
            lambda: replay_of(queries(*sides[0]), queries(*sides[1]), windows),
        )

    def _lateness(self, selector: str, now: float) -> Lateness:
        """A new tag has had no time to show late labels, so every tag of its selector is asked."""
        since = rounded_up(now - self._rules.retention, HOUR) - HOUR

        def of(tag: str, tally: Counters) -> Lateness:
            key = tally.version("delays"), since
            return self._memos[selector, tag](
                "late", key, lambda: lateness_of(tally, since, self._rules.label_wait)
            )

        def longest() -> Lateness:
            found = [Lateness(0.0, 0.0), *starmap(of, self._book.tags(selector).items())]
            return Lateness(max(each.of_any for each in found), max(each.of_corrections for each in found))

        return self._selector_memos[selector]("late", (self._book.version(selector), since), longest)


def _baseline_since(candidate: Counters, clock: Clock) -> int:
    """On the hour, so that no bucket straddles it."""
    since = rounded_up(min(candidate.began(), clock.now) - WEEK, HOUR)
    if candidate.began() > clock.now:
        clock.wake_at(since + WEEK)
    return since


def _unmatched(selector: str, tally: Counters, of_tag: Counters, window: TimeRange, clock: Clock) -> int:
    unmatched = tally.timeline("pickless").between(window.since)
    for key, line in of_tag.family("unmatched") + of_tag.family("diverted"):
        if _could_own(selector, *key):
            unmatched += line.between(window.since, clock.edge_in(line))
    return unmatched


def _has_mixed_sampling(tally: Counters, window: TimeRange) -> bool:
    rates = tally.family("sampling")
    return len(rates) > 1 and sum(line.between(window.since) > 0 for _, line in rates) > 1


def _could_own(selector: str, named: str | None, service: str | None, kind: Kind | None) -> bool:
    """Whether a decision that a trace did not make might have been this selector's."""
    if named is not None:
        return selector == named
    prefix, _, own_kind = selector.rpartition("/")
    if own_kind not in KINDS or service is None:
        return True
    return prefix == service and (kind is None or selector == selector_of(Origin(service), kind))


def _outstanding_delay(tally: Counters, lateness: Lateness, clock: Clock) -> float:
    # With every decision labelled, only a correction can still be on its way.
    delay = lateness.of_any if tally.timeline("unlabelled").total else lateness.of_corrections
    return delay if clock.age_of(tally.ended(), limit=delay) < delay else 0.0
