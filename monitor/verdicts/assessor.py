"""The status of each series, from all the counts as they stood at one moment."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple, Protocol

from pickwatch.monitor.config import Rules
from pickwatch.monitor.counts import keys
from pickwatch.monitor.counts.all_series import AllSeries
from pickwatch.monitor.counts.changes import ANY_SELECTOR, NO_SERIES
from pickwatch.monitor.pipeline.outcome import Series, could_own, meant_for
from pickwatch.monitor.pipeline.records import UnitRecord
from pickwatch.monitor.times import CLOCK_SLACK, HOUR, WEEK, rounded_up
from pickwatch.monitor.verdicts.baseline import Baselines
from pickwatch.monitor.verdicts.describing import describe
from pickwatch.monitor.verdicts.evidence import TimeRange, VerdictInput
from pickwatch.monitor.verdicts.label_wait import Lateness, lateness_of, watermark_of
from pickwatch.monitor.verdicts.pairing import Matcher, results_in
from pickwatch.monitor.verdicts.question import Question, Source
from pickwatch.monitor.verdicts.status import SeriesStatus
from pickwatch.monitor.verdicts.verdict import VerdictResult, decide_each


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
        self._lateness = cache(self._lateness_of)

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

    def statuses(self, wanted: list[Series], baseline: str | None = None) -> list[SeriesStatus]:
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
        return [answers[series].status for series in wanted]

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
        baseline = named or self.baselines(selector).of(tag)
        other, versions = None, tuple[int, ...]()
        if baseline is not None and baseline != tag:
            # On the hour, so that no bucket straddles it.
            other = self._source((selector, baseline), rounded_up(min(counters.span[0], now) - WEEK, HOUR))
            if rules.pairs(selector):
                versions = tuple(self._queries.queries_version((selector, each)) for each in (baseline, tag))
        return Question(
            rules,
            selector,
            self._source(series, since=0),
            other,
            is_baseline=baseline == tag,
            wrong_label_delay=self._lateness(selector).outstanding(counters, now),
            stale=now - (counters[keys.Heard()].last(now + CLOCK_SLACK) or 0) > rules.stale_after,
            queries_version=versions,
        )

    def _source(self, series: Series, since: float) -> Source:
        counters, of_tag = self._counts[series], self._counts[ANY_SELECTOR, series[1]]
        unmatched = sum(
            timeline.between(since, self._now)
            for key, timeline in [*of_tag.family(keys.Unmatched), *of_tag.family(keys.Diverted)]
            if could_own(series[0], key.selector, key.service, key.kind)
        )
        times = TimeRange(since, watermark_of(counters, self._now, self._rules.label_wait))
        return Source(series[1], counters, times, unmatched)

    def _evidence(self, question: Question) -> VerdictInput:
        if question.baseline is None or not self._rules.pairs(question.selector):
            return question.evidence(None)
        before, after = (
            results_in(
                self._queries.queries((question.selector, each.tag)), each.counters.marks.epoch, each.times
            )
            for each in (question.baseline, question.candidate)
        )
        matcher = Matcher()
        matcher.add(before, after)
        return question.evidence(matcher.pairing())

    def _lateness_of(self, selector: str) -> Lateness:
        since = rounded_up(self._now - self._rules.retention, HOUR) - HOUR
        return lateness_of(self._counts.tags(selector).values(), since, self._rules.label_wait)
