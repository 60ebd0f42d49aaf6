"""The reading side of a monitor: the tallies, and the verdicts that follow from them.

Writers only queue what they have committed, and each reader takes in that queue first. So ingestion never
waits while an interval is computed.
"""

import math
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from random import Random

from msgspec import Struct
from msgspec.structs import replace

from pickwatch.estimators.counts import Verdict
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Decision
from pickwatch.monitor.config import WEEK, Rules
from pickwatch.monitor.counts.all_series import AllSeries
from pickwatch.monitor.counts.changes import ANY_SELECTOR, Change, Changes, Promotion
from pickwatch.monitor.counts.counters import SavedCounters
from pickwatch.monitor.pipeline.by_unit import series_key
from pickwatch.monitor.pipeline.context import SeriesRegistry
from pickwatch.monitor.pipeline.outcome import Outcome, Series
from pickwatch.monitor.verdicts.snapshot import Assessor, ProbeSets
from pickwatch.monitor.verdicts.status import SeriesStatus, Snapshot

MAX_SAMPLE = 10_000
CHECKPOINT_SECONDS = 60.0
Draw = Callable[[float, Random], Iterable[tuple[Outcome, Decision]]]
# Says why the tallies may be partial or out of date, if they may.
Doubt = Callable[[], str | None]
_WORST_FIRST = (Verdict.BLOCK, Verdict.NEED_MORE_DATA, Verdict.ALLOW)


class Checkpoint(Struct):
    """The tallies that changed since the last one, as they stand after a position in the journal."""

    position: int
    tallies: dict[bytes, SavedCounters]
    book: AllSeries
    revision: int


class ReadModel:
    def __init__(self, rules: Rules, probe_sets: ProbeSets) -> None:
        self.rules = rules
        self._probe_sets = probe_sets
        self._book_lock = threading.Lock()
        self._count_lock = threading.Lock()  # the event loop counts, and must not wait for a reader
        self.locks = (self._book_lock, self._count_lock)
        self._received = Counter[tuple[str, str]]()
        self.load((), position=-1)

    def load(self, saved: Iterable[SavedCounters], position: int) -> None:
        """Start again from a checkpoint."""
        with self._book_lock:
            self._book = AllSeries(self.rules, saved)
            self._assessor = Assessor(self._book, self.rules, self._probe_sets)
            self._posted: deque[tuple[int, Changes]] = deque()
            self._position = position

    def post(self, position: int, changes: Changes) -> None:
        self._posted.append((position, changes))

    def count(self, counts: Mapping[tuple[str, str], int]) -> None:
        with self._count_lock:
            self._received.update(counts)

    def snapshot(self, now: float, *, include_idle: bool = True, doubt: Doubt = lambda: None) -> Snapshot:
        with self._reading(now, doubt) as cause:
            known = self._assessor.known_series(now)
            series = self._statuses(
                [each for each in known if include_idle or self._is_live(each, now)], None, now, cause
            )
            labels = self._assessor.labels(now)
        received: dict[str, dict[str, int]] = {}
        with self._count_lock:
            for (item, outcome), count in sorted((+self._received).items()):
                received.setdefault(item, {})[outcome] = count
        return Snapshot(series, labels, received, self.rules.delta, self.rules.max_eps, now, doubt=cause)

    def verdict(
        self, tag: str, selector: str | None, baseline: str | None, now: float, doubt: Doubt = lambda: None
    ) -> SeriesStatus:
        """The status of one series. With no selector named, that of the tag's least favourable one."""
        with self._reading(now, doubt) as cause:
            statuses = self._statuses(self._matching(tag, selector, now), baseline, now, cause)
        if not statuses:
            reason = f"No decision has been seen for {tag}" + (f" from {selector}." if selector else ".")
            return SeriesStatus(selector=selector or "", tag=tag, baseline=baseline, reason=reason)
        return min(statuses, key=lambda status: _WORST_FIRST.index(status.decision))

    def promotion(self, tag: str, selector: str | None, now: float) -> Changes:
        """The changes that make a tag the baseline of one selector, or of each that has it."""
        with self._reading(now):
            chosen = self._required(tag, selector, now)
            # Later than any before it, even if that came from a replica whose clock is ahead.
            at = max(now, *(self._book.promoted_at(series[0]) + 0.001 for series in chosen))
        return {series: Change({}, promotion=Promotion(at, self.rules.baseline)) for series in chosen}

    def to_reset(self, tag: str, selector: str | None, now: float) -> list[Series]:
        with self._reading(now):
            chosen = self._required(tag, selector, now)
            # Unmatched targets may be any selector's, so they go only with the tag's last series.
            return [*chosen, (ANY_SELECTOR, tag)] if chosen == self._matching(tag, None, now) else chosen

    def sample(
        self, tag: str, n: int, selector: str | None, rng: Random, now: float, draw: Draw
    ) -> list[Decision]:
        """A uniform draw of the tag's unforced decisions that can still be labelled."""
        if not 0 < n <= MAX_SAMPLE:
            raise BadInputError(f"a sample holds 1 to {MAX_SAMPLE:,} decisions, not {n}")
        with self._reading(now):
            tallies = {s: tally for s in self._required(tag, selector, now) if (tally := self._book.get(*s))}
            since = now - self.rules.retention
            population = sum(tally.timeline("selections").between(since) for tally in tallies.values())
        share = 1.5 * n / max(population, 1)
        while True:
            drawn = [
                decision
                for outcome, decision in draw(share, rng)
                if (tally := tallies.get(outcome.pick.series))
                and outcome.epoch == tally.marks.epoch
                and not (outcome.pick.forced or outcome.pick.unmatched)
            ]
            if len(drawn) >= n or share >= 1:
                return rng.sample(drawn, min(n, len(drawn)))
            share *= 2

    def registry(self, now: float) -> SeriesRegistry:
        with self._reading(now):
            live = {series for series in self._assessor.known_series(math.inf) if self._is_live(series, now)}
            epochs = {series: tally.marks.epoch for series, tally in self._book if tally.marks.epoch}
        return SeriesRegistry(self.rules.max_series, live, epochs)

    def catch_up(self, now: float) -> None:
        """Take in the queue, which would otherwise grow for as long as nobody reads."""
        with self._reading(now):
            pass

    def checkpoint(self, now: float) -> Checkpoint:
        with self._reading(now):
            tallies = {series_key((each.selector, each.tag)): each for each in self._book.unsaved()}
            return Checkpoint(self._position, tallies, self._book, self._book.revision)

    def mark_saved(self, checkpoint: Checkpoint) -> None:
        with self._book_lock:
            checkpoint.book.mark_saved(checkpoint.revision)

    @contextmanager
    def _reading(self, now: float, doubt: Doubt = lambda: None) -> Iterator[str | None]:
        with self._book_lock:
            # Any sooner, the book could be loaded anew meanwhile. Any later, the queue could hold more.
            cause = doubt()
            for _ in range(len(self._posted)):
                self._position, changes = self._posted.popleft()
                self._book.apply(changes)
            self._book.age(now)
            yield cause

    def _statuses(
        self, wanted: list[Series], baseline: str | None, now: float, doubt: str | None
    ) -> list[SeriesStatus]:
        statuses = self._assessor.statuses(
            {each: baseline or self._book.baseline(each[0]) for each in wanted}, now
        )
        return [_withheld(each, doubt) for each in statuses] if doubt else statuses

    def _is_live(self, series: Series, now: float) -> bool:
        selector, tag = series
        tally = self._book.get(selector, tag) or self._book.get(ANY_SELECTOR, tag)
        is_recent = tally is not None and now - tally.marks.touched < max(self.rules.retention, WEEK)
        return is_recent or tag == self._book.baseline(selector)

    def _matching(self, tag: str, selector: str | None, now: float) -> list[Series]:
        return [each for each in self._assessor.known_series(now, tag) if selector in (None, each[0])]

    def _required(self, tag: str, selector: str | None, now: float) -> list[Series]:
        if matching := self._matching(tag, selector, now):
            return matching
        raise BadInputError(
            f"no series has the tag {tag!r}" + (f" and the selector {selector!r}" if selector else "")
        )


def _withheld(status: SeriesStatus, doubt: str) -> SeriesStatus:
    """BLOCK too: what is missing may be a correction, a reset or a new baseline, and a rollback is final."""
    if status.decision is Verdict.NEED_MORE_DATA:
        return status
    return replace(status, decision=Verdict.NEED_MORE_DATA, reason=f"{status.decision} is withheld: {doubt}.")
