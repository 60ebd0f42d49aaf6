"""The reading side of a monitor: the counts, and the verdicts that follow from them.

Writers only queue what they have committed. A reader takes in that queue, which gives counts that never
change again, and works on those with no lock. So no writer or other reader waits for an interval.
"""

import math
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from pickwatch.estimators.counts import Verdict
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Disagreement
from pickwatch.monitor.config import Rules
from pickwatch.monitor.counts.all_series import AllSeries, bucket_limits
from pickwatch.monitor.counts.changes import ANY_SELECTOR, Change, Changes, Promotion, SavedCounters
from pickwatch.monitor.counts.registry import SeriesRegistry
from pickwatch.monitor.pipeline.by_unit import series_key
from pickwatch.monitor.pipeline.outcome import Series
from pickwatch.monitor.pipeline.stages import QUERY_RETENTION
from pickwatch.monitor.verdicts.assessor import Answer, Assessor, QueryStore
from pickwatch.monitor.verdicts.baseline import with_settled_incumbents
from pickwatch.monitor.verdicts.checks.disagreements import to_answer
from pickwatch.monitor.verdicts.status import SeriesStatus, Snapshot
from pickwatch.monitor.verdicts.verdict import WORST_FIRST, VerdictResult

CHECKPOINT_SECONDS = 60.0
# Says why the counts may be partial or out of date, if they may.
Doubt = Callable[[], str | None]


class Checkpoint(NamedTuple):
    """The counts after a position in the journal, and those of them that the last checkpoint lacks."""

    position: int
    counts: AllSeries
    changed: dict[bytes, SavedCounters]


class ReadModel:
    def __init__(self, rules: Rules, queries: QueryStore) -> None:
        self.rules = rules
        self._queries = queries
        self._queue_lock = threading.Lock()
        self._count_lock = threading.Lock()  # the event loop counts, and must not wait for a reader
        self.locks = (self._queue_lock, self._count_lock)
        self._received = Counter[tuple[str, str]]()
        self._answers: dict[Series, Answer] = {}
        self.load((), position=-1)

    def load(self, saved: Iterable[SavedCounters], position: int) -> None:
        """Start again from a checkpoint."""
        with self._queue_lock:
            self._counts = self._saved = AllSeries.restored(saved)
            self._posted: deque[tuple[int, Changes]] = deque()
            self._position = position

    def post(self, position: int, changes: Changes) -> None:
        self._posted.append((position, changes))

    def count(self, counts: Mapping[tuple[str, str], int]) -> None:
        with self._count_lock:
            self._received.update(counts)

    def counts(self, now: float) -> AllSeries:
        """With all that has been posted. The queue would grow for as long as nobody called this."""
        return self._caught_up(now)[0]

    def snapshot(self, now: float, *, include_idle: bool = True, doubt: Doubt = lambda: None) -> Snapshot:
        assessor, cause = self._assessor(now, doubt)
        known = assessor.series()
        for gone in self._answers.keys() - known:
            self._answers.pop(gone, None)
        wanted = [each for each in known if include_idle or assessor.is_live(each)]
        series = [_as_read(each, assessor, cause) for each in assessor.statuses(wanted)]
        received: dict[str, dict[str, int]] = {}
        with self._count_lock:
            for (item, outcome), count in sorted((+self._received).items()):
                received.setdefault(item, {})[outcome] = count
        rules = self.rules
        return Snapshot(
            series,
            assessor.labels(),
            received,
            rules.delta,
            rules.max_eps,
            now,
            doubt=cause,
            idle=len(known) - len(wanted),
        )

    def verdict(
        self, tag: str, selector: str | None, baseline: str | None, now: float, doubt: Doubt = lambda: None
    ) -> SeriesStatus:
        """The status of one series. With no selector named, that of the tag's least favourable one."""
        assessor, cause = self._assessor(now, doubt)
        if statuses := assessor.statuses(_matching(assessor, tag, selector), baseline):
            worst = min(statuses, key=lambda status: WORST_FIRST.index(status.decision))
            return _as_read(worst, assessor, cause)
        reason = f"No decision has been seen for {tag}" + (f" from {selector}." if selector else ".")
        return SeriesStatus(selector=selector or "", tag=tag, baseline=baseline, reason=reason)

    def series_of(self, tag: str, selector: str | None, now: float) -> list[Series]:
        """The series that a command is about, of which there must be one."""
        if matching := _matching(self._assessor(now)[0], tag, selector):
            return matching
        raise BadInputError(
            f"no series has the tag {tag!r}" + (f" and the selector {selector!r}" if selector else "")
        )

    def disagreements(
        self, tag: str, selector: str | None, baseline: str | None, now: float
    ) -> list[Disagreement]:
        paired = [series for series in self.series_of(tag, selector, now) if self.rules.pairs(series[0])]
        if not paired:
            raise BadInputError(f"no selector of {tag!r} is paired: start the sidecar with --paired SELECTOR")
        results = [answer.result for answer in self._assessor(now)[0].answers(paired, baseline)]
        return [each for result in results for each in to_answer(result.given, result.found)]

    def results(self, tag: str, selector: str | None, now: float) -> list[VerdictResult]:
        return [each.result for each in self._assessor(now)[0].answers(self.series_of(tag, selector, now))]

    def rivals(self, tag: str, selector: str | None, now: float) -> dict[Series, str | None]:
        """For each series of a tag, the tag in its latest comparison, whichever of them is the baseline."""
        assessor, _ = self._assessor(now)
        return {series: assessor.rival(series) for series in self.series_of(tag, selector, now)}

    def promotion(self, tag: str, selector: str | None, now: float) -> Changes:
        """The changes that make a tag the baseline of one selector, or of each that has it."""
        chosen, baselines = self.series_of(tag, selector, now), self._assessor(now)[0].baselines
        # Later than any before it, even if that came from a replica whose clock is ahead.
        at = max(now, *(baselines(series[0]).promoted_at + 0.001 for series in chosen))
        return {series: Change(promotion=Promotion(at, self.rules.baseline)) for series in chosen}

    def to_reset(self, tag: str, selector: str | None, now: float) -> list[Series]:
        chosen = self.series_of(tag, selector, now)
        # Unmatched targets may be any selector's, so they go only with the tag's last series.
        return [*chosen, (ANY_SELECTOR, tag)] if chosen == self.series_of(tag, None, now) else chosen

    def registry(self, now: float) -> SeriesRegistry:
        counts = self.counts(now)
        at_any_time = Assessor(counts, self.rules, math.inf, self._queries, {}).series()
        live = set(filter(Assessor(counts, self.rules, now, self._queries, {}).is_live, at_any_time))
        epochs = {series: counters.marks.epoch for series, counters in counts if counters.marks.epoch}
        return SeriesRegistry(self.rules.max_series, live, epochs)

    def checkpoint(self, now: float) -> Checkpoint:
        counts, position, _ = self._caught_up(now)
        changed = {series_key(s): each.saved(*s) for s, each in counts if each is not self._saved[s]}
        return Checkpoint(position, counts, changed)

    def mark_saved(self, checkpoint: Checkpoint) -> None:
        self._saved = checkpoint.counts

    def _assessor(self, now: float, doubt: Doubt = lambda: None) -> tuple[Assessor, str | None]:
        counts, _, cause = self._caught_up(now, doubt)
        return Assessor(counts, self.rules, now, self._queries, self._answers), cause

    def _caught_up(self, now: float, doubt: Doubt = lambda: None) -> tuple[AllSeries, int, str | None]:
        with self._queue_lock:
            # Any sooner, the counts could be loaded anew meanwhile. Any later, the queue could hold more.
            cause = doubt()
            if posted := [self._posted.popleft() for _ in range(len(self._posted))]:
                self._counts, self._position = self._counts.plus(each for _, each in posted), posted[-1][0]
            if (limits := bucket_limits(now, self.rules.retention)) > self._counts.limits:
                kept = self._counts.without_strays(limits[1] - QUERY_RETENTION)
                self._counts = with_settled_incumbents(kept, limits[1]).aged(limits)
            return self._counts, self._position, cause


def _matching(assessor: Assessor, tag: str, selector: str | None) -> list[Series]:
    return [each for each in assessor.series(tag) if selector in (None, each[0])]


def _as_read(status: SeriesStatus, assessor: Assessor, doubt: str | None) -> SeriesStatus:
    """With what depends on the moment of reading, and not on the evidence."""
    retired = assessor.baselines(status.selector).has_retired(status.tag)
    if (idle := not assessor.is_live((status.selector, status.tag))) or retired:
        status = replace(status, retired=retired, idle=idle)
    return _withheld(status, doubt)


def _withheld(status: SeriesStatus, doubt: str | None) -> SeriesStatus:
    """BLOCK too: what is missing may be a correction, a reset or a new baseline, and a rollback is final."""
    if doubt is None or status.decision is Verdict.NEED_MORE_DATA:
        return status
    return replace(
        status,
        decision=Verdict.NEED_MORE_DATA,
        reason=f"{status.decision} is withheld: {doubt}.",
        withheld=("doubt",),
        blocked_by={},
    )
