"""The status of each series, from all the counts as they stood at one moment."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple, Protocol

from pickwatch.events.model import KINDS
from pickwatch.monitor.config import Rules
from pickwatch.monitor.counts import keys
from pickwatch.monitor.counts.all_series import AllSeries
from pickwatch.monitor.counts.changes import ANY_SELECTOR, NO_SERIES
from pickwatch.monitor.counts.counters import Counters
from pickwatch.monitor.pipeline.by_query import TARGETS, QueryTargets
from pickwatch.monitor.pipeline.outcome import Series, could_own, meant_for
from pickwatch.monitor.pipeline.records import UnitRecord
from pickwatch.monitor.times import CLOCK_SLACK, DAY, HOUR, WEEK, rounded_up
from pickwatch.monitor.verdicts.baseline import Baselines
from pickwatch.monitor.verdicts.describing import describe
from pickwatch.monitor.verdicts.evidence import VerdictInput
from pickwatch.monitor.verdicts.evidence.label_wait import Lateness, lateness_of, waiting_times
from pickwatch.monitor.verdicts.evidence.pairing import Matcher, QueryResult, results_in
from pickwatch.monitor.verdicts.evidence.question import Question, Source
from pickwatch.monitor.verdicts.evidence.runs import settled_by
from pickwatch.monitor.verdicts.evidence.targets import LOST_PICKS
from pickwatch.monitor.verdicts.status import SeriesStatus
from pickwatch.monitor.verdicts.verdict import VerdictResult, decide_each

_ANCHOR_SPAN = 30 * DAY
_FAILED = keys.RunSign("failed", 1)


class QueryStore(Protocol):
    def queries(self, series: Series) -> Iterable[UnitRecord]: ...

    def queries_version(self, series: Series) -> int:
        """Changes whenever the queries do."""


class Answer(NamedTuple):
    question: Question
    result: VerdictResult
    status: SeriesStatus


class Assessor:
    """It serves one read. `answers` outlives it, and spares the work where a question has not changed."""

    def __init__(
        self, counts: AllSeries, rules: Rules, now: float, queries: QueryStore, answers: dict[Series, Answer]
    ) -> None:
        self._counts, self._rules, self._now = counts, rules, now
        self._queries, self._answers = queries, answers
        self.baselines = cache(lambda selector: Baselines(counts.tags(selector), rules.baseline))
        self._lateness, self._gold_waits = cache(self._lateness_of), cache(self._has_late_gold)
        self._refused, self._source = cache(self._refused_selectors), cache(self._source_of)
        self._selectors, self._earlier = cache(self._selectors_by_tag), cache(self._back_to_anchor)

    def series(self, only_tag: str | None = None) -> list[Series]:
        """Those with decisions, and those that gold targets were meant for but that made none."""
        by_tag = defaultdict[str, set[str]](set)
        for (selector, tag), counters in self._counts:
            is_wanted = selector and only_tag in (None, tag)
            if is_wanted and (counters.selections.total or counters[keys.Pickless()].total):
                by_tag[tag].add(selector)
        for tag, counters in self._counts.tags(ANY_SELECTOR).items():
            by_tag[tag] |= {
                meant_for(key.selector, key.service, key.kind)
                for key, timeline in counters.family(keys.Unmatched)
                if only_tag in (None, tag)
                and timeline.between(0, self._now)
                and not any(could_own(each, key.selector, key.service, key.kind) for each in by_tag[tag])
            }
        return sorted((selector, tag) for tag, selectors in by_tag.items() for selector in selectors)

    def is_live(self, series: Series) -> bool:
        touched = self._counts[series].marks.touched or self._counts[ANY_SELECTOR, series[1]].marks.touched
        is_recent = self._now - touched < max(self._rules.retention, WEEK)
        return is_recent or series[1] == self.baselines(series[0]).named

    def rival(self, series: Series) -> str | None:
        """The newest tag that has this one as its baseline, or else its own baseline."""
        (selector, tag), baselines = series, self.baselines(series[0])
        starts = {other: counters.span[0] for other, counters in self._counts.tags(selector).items()}
        later = sorted(
            (other for other in starts if math.inf > starts[other] > starts.get(tag, math.inf)),
            key=starts.__getitem__,
        )
        return next((other for other in reversed(later) if baselines.of(other) == tag), baselines.of(tag))

    def statuses(self, wanted: list[Series], baseline: str | None = None) -> list[SeriesStatus]:
        return [answer.status for answer in self.answers(wanted, baseline)]

    def answers(self, wanted: list[Series], baseline: str | None = None) -> list[Answer]:
        questions = {series: self._question(series, baseline) for series in wanted}
        answers = {series: answer for series in wanted if (answer := self._answers.get(series))}
        changed = [s for s in wanted if s not in answers or answers[s].question != questions[s]]
        inputs = {series: self._evidence(questions[series]) for series in changed}
        # Most decisions have no label, and change a series' counts but not its evidence.
        results = {
            s: answers[s].result for s in changed if s in answers and answers[s].result.given == inputs[s]
        }
        undecided = [series for series in changed if series not in results]
        results.update(zip(undecided, decide_each([inputs[series] for series in undecided]), strict=True))
        for series, result in results.items():
            question = questions[series]
            answers[series] = self._answers[series] = Answer(question, result, describe(question, result))
        return [answers[series] for series in wanted]

    def labels(self) -> dict[str, int]:
        """How many labels stand where."""
        waiting = self._counts[NO_SERIES][keys.Unjoined("waiting")]
        overdue, horizon = self._now - self._rules.label_wait, self._now - self._rules.retention

        def total(key: keys.Key) -> int:
            return sum(counters[key].total for _, counters in self._counts)

        return {
            "joined": total(keys.Total("joined")),
            "replaced": total(keys.Total("replaced")),
            "pending": waiting.between(overdue),
            "orphaned": waiting.between(horizon, overdue),
            "expired": waiting.between(0, horizon),
            "ambiguous": total(keys.Unjoined("ambiguous")),
            "unmatched": total(keys.Unjoined("unmatched")),
        }

    def _question(self, series: Series, named: str | None) -> Question:
        (selector, tag), counters, rules, now = series, self._counts[series], self._rules, self._now
        usual = self.baselines(selector).of(tag)
        baseline = named or usual
        other, versions, earlier = None, tuple[int, ...](), tuple[tuple[str, Counters], ...]()
        if baseline is not None and baseline != tag:
            # On the hour, so that no bucket straddles it.
            other = self._source((selector, baseline), rounded_up(min(counters.span[0], now) - WEEK, HOUR))
            earlier = self._earlier(selector, baseline) if baseline == usual else ()
            if rules.pairs(selector):
                tags = [baseline, tag, *(anchor for anchor, _ in earlier[-1:])]
                versions = tuple(
                    map(self._queries.queries_version, [TARGETS, *((selector, each) for each in tags)])
                )
        heard = counters[keys.Heard()].last(now + CLOCK_SLACK) or 0
        return Question(
            rules,
            selector,
            self._source(series, 0),
            other,
            is_baseline=baseline == tag,
            selectors=self._selectors()[tag] or 1,
            earlier=earlier,
            wrong_label_delay=self._lateness(selector).outstanding(counters, now),
            settled=settled_by(counters, now, rules.label_wait),
            # Pairs may need no label at all.
            stale=now - heard > rules.stale_after and bool(heard or not versions or rules.max_eps),
            queries_version=versions,
            refused=self._refused(tag),
            silent=self._silent(series, other) if other else (),
        )

    def _silent(self, series: Series, baseline: Source) -> tuple[str, ...]:
        """The selectors of the same service that the baseline still used, and this tag would have by now."""
        service, _, kind = series[0].rpartition("/")
        if not service or kind not in KINDS or self._rules.pairs(series[0]):
            return ()
        own, counts = self._counts[series], self._counts
        others = (f"{service}/{each}" for each in KINDS)
        unused = [
            each for each in others if counts.tags(each) and not counts[each, series[1]].selections.total
        ]
        if not unused:
            return ()
        since = min(own.span[0], baseline.counters.span[1]) - HOUR
        scale = own.selections.total / max(baseline.counters.selections.between(since), 1)
        return tuple(
            each
            for each in unused
            if counts[each, baseline.tag].selections.between(since) * min(scale, 1) >= LOST_PICKS
        )

    def _refused_selectors(self, tag: str) -> tuple[str, ...]:
        """Those that made decisions under a tag, and still have no place."""
        names = (key.name for key, _ in self._counts[ANY_SELECTOR, tag].family(keys.Refused))
        return tuple(sorted(each for each in names if not self._counts[each, tag].selections.total))

    def _source_of(self, series: Series, since: float) -> Source:
        counters, of_tag = self._counts[series], self._counts[ANY_SELECTOR, series[1]]
        unmatched = sum(
            timeline.between(since, self._now)
            for key, timeline in [*of_tag.family(keys.Unmatched), *of_tag.family(keys.Diverted)]
            if could_own(series[0], key.selector, key.service, key.kind)
        )
        times = waiting_times(counters, since, self._now, self._rules.label_wait, self._gold_waits(series[0]))
        return Source(series[1], counters, times, unmatched)

    def _evidence(self, question: Question) -> VerdictInput:
        if question.baseline is None or not self._rules.pairs(question.selector):
            return question.evidence(None)
        labels = (label for record in self._queries.queries(TARGETS) for label in record.targets)
        targets = QueryTargets(sorted(labels, key=lambda label: label.ts or 0.0), question.selector)

        def results(of: Source) -> Iterator[QueryResult]:
            return results_in(
                self._queries.queries((question.selector, of.tag)), of.counters.marks.epoch, of.times
            )

        def matched(other: Source) -> Matcher:
            matcher = Matcher(targets, self._rules.new_names, first_picks=question.first_picks)
            matcher.add(results(other), results(question.candidate))
            return matcher

        return question.evidence(matched)

    def _lateness_of(self, selector: str) -> Lateness:
        since = rounded_up(self._now - self._rules.retention, HOUR) - HOUR
        return lateness_of(self._counts.tags(selector).values(), since, self._rules.label_wait)

    def _has_late_gold(self, selector: str) -> bool:
        latest = max((each.last_late_gold for each in self._counts.tags(selector).values()), default=0)
        return latest > max(self._now - self._rules.retention, 0)

    def _selectors_by_tag(self) -> Counter[str]:
        """How many of each tag's selectors have labels by which they could block it."""
        return Counter(
            tag
            for (_, tag), each in self._counts
            if each.total("right", "wrong", "run_gold", "routed_failed")
            or each[_FAILED].total
            or each.family(keys.Probed)
        )

    def _back_to_anchor(self, selector: str, tag: str) -> tuple[tuple[str, Counters], ...]:
        """The incumbents before a baseline, back to the one that was accepted or the oldest recent one."""
        baselines, found = self.baselines(selector), dict[str, Counters]()
        while tag != baselines.named and (older := baselines.incumbent(tag)) and older not in found:
            counters = self._counts[selector, older]
            if baselines.named is None and counters.span[1] < self._now - _ANCHOR_SPAN:
                break
            tag, found[older] = older, counters
        return tuple(found.items()) if baselines.named in (None, tag) else ()
