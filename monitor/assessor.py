"""Turns the book into the status of each series, recomputing only what has changed."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Protocol

from pickwatch.estimators.drift import detect_drift
from pickwatch.events.model import KINDS, Kind
from pickwatch.monitor.book import Book
from pickwatch.monitor.by_unit import UnitRecord
from pickwatch.monitor.describing import describe
from pickwatch.monitor.evidence import (
    GRADED,
    Lateness,
    Replay,
    Window,
    evidence_of,
    gold_buckets,
    lateness_of,
    replay_of,
    window_of,
)
from pickwatch.monitor.facts import Origin, selector_of
from pickwatch.monitor.ledger import ANY_SELECTOR, NO_SERIES
from pickwatch.monitor.memo import Memo
from pickwatch.monitor.outcome import Series, meant_for
from pickwatch.monitor.rules import WEEK, Rules
from pickwatch.monitor.status import SeriesStatus
from pickwatch.monitor.step import CLOCK_SLACK
from pickwatch.monitor.tally import HOUR, Tally
from pickwatch.monitor.timeline import rounded_up
from pickwatch.monitor.verdict import Case, Side, rule

_NO_TALLY = Tally()


class ProbeSets(Protocol):
    def probe_set(self, series: Series) -> Mapping[bytes, UnitRecord]:
        """The queries of a series, under keys that are the same in every series."""

    def probe_set_version(self, series: Series) -> int:
        """Changes when the queries do, if they can change while the tallies do not."""


class Assessor:
    def __init__(self, book: Book, rules: Rules, probe_sets: ProbeSets) -> None:
        self._book = book
        self._rules = rules
        self._probe_sets = probe_sets
        self._memos: defaultdict[Series, Memo] = defaultdict(Memo)

    def known_series(self, now: float) -> list[Series]:
        """Those with decisions, and those that gold targets were meant for but that made none."""
        known = {
            series
            for series, tally in self._book
            if series[0] and (tally.timeline("selections").total or tally.timeline("pickless").total)
        }
        by_tag = defaultdict[str, list[str]](list)
        for selector, tag in known:
            by_tag[tag].append(selector)
        for tag, tally in self._book.tags(ANY_SELECTOR).items():
            selectors = by_tag[tag]
            for (named, service, kind), timeline in tally.family("unmatched"):
                if timeline.between(0, now) and not any(
                    _could_own(s, named, service, kind) for s in selectors
                ):
                    known.add((meant_for(named, service, kind), tag))
        return sorted(known)

    def statuses(self, wanted: Mapping[Series, str | None], now: float) -> list[SeriesStatus]:
        """The status of each series, against the baseline named for it, or else its incumbent."""
        lateness = {selector: self._lateness(selector, now) for selector in {series[0] for series in wanted}}
        return [self._status(series, named, lateness[series[0]], now) for series, named in wanted.items()]

    def labels(self, now: float) -> dict[str, int]:
        """How many labels stand where."""
        strays = self._book.get(*NO_SERIES) or _NO_TALLY
        waiting = strays.timeline("strays", "waiting")
        overdue, horizon = now - self._rules.label_wait, now - self._rules.retention
        return {
            "joined": sum(tally.shown("joined") for _, tally in self._book),
            "replaced": sum(tally.shown("replaced") for _, tally in self._book),
            "pending": waiting.between(overdue),
            "orphaned": waiting.between(horizon, overdue),
            "expired": waiting.between(0, horizon),
            "ambiguous": strays.timeline("strays", "ambiguous").total,
            "unmatched": sum(tally.timeline("strays", "unmatched").total for _, tally in self._book),
        }

    def _status(self, series: Series, named: str | None, lateness: Lateness, now: float) -> SeriesStatus:
        selector, tag = series
        tally = self._book.get(*series) or _NO_TALLY
        baseline = named or (self._book.incumbent(*series) if tally is not _NO_TALLY else None)
        other = (self._book.get(selector, baseline) if baseline and baseline != tag else None) or _NO_TALLY
        case, memo = self._case(series, tally, baseline, other, lateness, now), self._memos[series]
        ruling = memo("ruling", case, lambda: rule(case, self._rules))
        inputs = ruling, case, tally.version(), other.version("shown")
        return memo("status", inputs, lambda: describe(series, tally, other, case, ruling, self._rules, memo))

    def _case(
        self, series: Series, tally: Tally, baseline: str | None, other: Tally, lateness: Lateness, now: float
    ) -> Case:
        rules, (selector, tag) = self._rules, series
        window = window_of(tally, now, rules.label_wait)
        candidate = self._side(series, "own", series, tally, window, now)
        rival = replay = None
        if baseline is not None and baseline != tag:
            # On the hour, so that no bucket straddles it.
            since = rounded_up(min(tally.began(), now) - WEEK, HOUR)
            windows = window_of(other, now, rules.label_wait, since), window
            rival = self._side(series, "baseline", (selector, baseline), other, windows[0], now)
            if rules.pairs(selector):
                replay = self._replay(series, baseline, (other, tally), windows)
        drift = None
        if not rules.pairs(selector):  # in a replay, time follows the order of the queries
            inputs, buckets = (tally.version("counted"), window), partial(gold_buckets, tally, window)
            drift = self._memos[series]("drift", inputs, lambda: detect_drift(*buckets(), alpha=rules.alpha))
        return Case(
            candidate=candidate,
            baseline=rival,
            is_baseline=baseline == tag,
            side_by_side=other.ended() > tally.began() and tally.ended() > other.began(),
            replay=replay,
            old_candidates=frozenset(name for name in candidate.evidence.probes if other.knows(name)),
            drift=drift,
            wrong_label_delay=_outstanding_delay(tally, lateness, now),
            stale=now - (tally.timeline("heard").last(now + CLOCK_SLACK) or 0) > rules.stale_after,
            violations=tally.shown("violations"),
        )

    def _side(
        self, owner: Series, role: str, series: Series, tally: Tally, window: Window, now: float
    ) -> Side:
        selector, tag = series
        key = tally.version(*GRADED), window
        of_tag = self._book.get(ANY_SELECTOR, tag) or _NO_TALLY
        misses = of_tag.family("unmatched") + of_tag.family("diverted")
        evidence = self._memos[owner](role, key, lambda: evidence_of(tally, window))
        unmatched = sum(line.between(window.since, now) for key, line in misses if _could_own(selector, *key))
        unmatched += tally.timeline("pickless").between(window.since)
        return Side(
            tag=tag,
            evidence=evidence,
            # Unmatched traces are not drawn by unit. In full, the baseline's could excuse the candidate's.
            unmatched=unmatched if series == owner else int(unmatched * evidence.thinning),
            mixed_sampling=sum(line.between(window.since) > 0 for _, line in tally.family("sampling")) > 1,
        )

    def _replay(
        self, series: Series, baseline: str, tallies: tuple[Tally, Tally], windows: tuple[Window, Window]
    ) -> Replay:
        sides = list(zip(((series[0], baseline), series), tallies, strict=True))

        def queries(side: Series, tally: Tally) -> dict[bytes, UnitRecord]:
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

        def of(tag: str, tally: Tally) -> Lateness:
            key = tally.version("delays"), since
            return self._memos[selector, tag](
                "late", key, lambda: lateness_of(tally, since, self._rules.label_wait)
            )

        found = [Lateness(0.0, 0.0), *(of(tag, tally) for tag, tally in self._book.tags(selector).items())]
        return Lateness(max(each.of_any for each in found), max(each.of_corrections for each in found))


def _could_own(selector: str, named: str | None, service: str | None, kind: Kind | None) -> bool:
    """Whether a decision that a trace did not make might have been this selector's."""
    if named is not None:
        return selector == named
    prefix, _, own_kind = selector.rpartition("/")
    if own_kind not in KINDS or service is None:
        return True
    return prefix == service and (kind is None or selector == selector_of(Origin(service), kind))


def _outstanding_delay(tally: Tally, lateness: Lateness, now: float) -> float:
    # With every decision labelled, only a correction can still be on its way.
    delay = lateness.of_any if tally.timeline("unlabelled").total else lateness.of_corrections
    return delay if now - tally.ended() < delay else 0.0
