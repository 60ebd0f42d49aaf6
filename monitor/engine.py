"""The monitor with no clock and no sockets: it is handed its input and the time.

Two locks keep reading and writing apart. Writers hold the store's, and queue what they committed. Readers
hold the book's, and take in that queue first. So an interval is never computed while ingestion waits.
"""

import math
import threading
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from random import Random

from msgspec import Struct

from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Decision
from pickwatch.monitor.assessor import Assessor
from pickwatch.monitor.book import Book
from pickwatch.monitor.by_unit import UnitRecord, series_key
from pickwatch.monitor.ledger import ANY_SELECTOR, NO_SERIES, Change, Ledger, Series
from pickwatch.monitor.outcome import decision_of
from pickwatch.monitor.pipeline import Pipeline
from pickwatch.monitor.rules import DAY, WEEK, Rules
from pickwatch.monitor.status import SeriesStatus, Snapshot
from pickwatch.monitor.step import Batch, Receipt, Roster, Step
from pickwatch.monitor.store import Store
from pickwatch.monitor.tally import SavedTally

# A probe set that is replayed every few weeks must not pass for fresh evidence each time.
QUERY_RETENTION = 90 * DAY
# Without a disk, the oldest records go early once they fill this much. It holds about a million decisions.
MEMORY_BUDGET = 512 * 2**20
MAX_SAMPLE = 10_000
_CHECKPOINT_SECONDS = 60.0
_HEAD = b"head"


class Head(Struct):
    """The state that belongs to no one series."""

    forgotten_through: float = 0.0  # records saved by this time may be gone
    promoted: dict[str, str] = {}  # the baseline of each selector
    promoted_over: str | None = None  # the baseline setting that those promotions replaced


class Engine:
    def __init__(self, rules: Rules, directory: Path | None = None, *, index_responses: bool = False) -> None:
        self.rules = rules
        self._store = Store(directory)
        self._store_lock, self._book_lock = threading.Lock(), threading.Lock()
        self._pipeline = Pipeline(self._store, index_responses=index_responses)
        self._heads, self._tallies = self._store.shelf("head", Head), self._store.shelf("tallies", SavedTally)
        self._head = self._heads.load([_HEAD]).get(_HEAD) or Head()
        if self._head.promoted_over != rules.baseline:  # a changed setting is newer than any promotion
            self._save_head(Head(self._head.forgotten_through, {}, rules.baseline))
        self._book = Book(rules, self._tallies.scan().values())
        self._committed = deque(self._store.journal(dict[Series, Change]))
        self._applied = 0
        self._assessor = Assessor(self._book, rules, self._probe_set)
        self._count_lock = threading.Lock()  # the event loop counts, and must not wait for the disk
        self._received = Counter[tuple[str, str]]()
        self._clock = self._checkpointed = 0.0
        self._catch_up()
        self._roster = Roster(rules.max_series)
        self._roster.live = {series for series, _ in self._book} - {NO_SERIES}
        self._roster.reset_at = {series: tally.marks.reset_at for series, tally in self._book}

    def ingest(self, batches: Sequence[Batch], now: float) -> list[Receipt]:
        """Store the batches in one transaction. If this raises, none of them was stored."""
        ledger, receipts = Ledger(), []
        with self._store_lock:
            now = self._clock = max(now, self._clock)
            horizon = max(now - self.rules.retention, self._head.forgotten_through)
            with self._recording(ledger, now):
                for batch in batches:
                    step = Step(batch, now, horizon, self._roster, ledger)
                    self._pipeline.run(batch, step)
                    receipts.append(step.receipt)
        with self._count_lock:
            for receipt in receipts:
                self._received.update(receipt.counts)
        return receipts

    def count(self, item: str, outcome: str, amount: int = 1) -> None:
        """Count input that never reached the stages."""
        with self._count_lock:
            self._received[item, outcome] += amount

    def snapshot(self, now: float, *, include_idle: bool = True) -> Snapshot:
        with self._reading(now):
            known = self._assessor.known_series(now)
            wanted = {
                each: self._baseline(each[0]) for each in known if include_idle or self._is_live(each, now)
            }
            series, labels = self._assessor.statuses(wanted, now), self._assessor.labels(now)
        received: dict[str, dict[str, int]] = {}
        with self._count_lock:
            for (item, outcome), count in sorted(self._received.items()):
                received.setdefault(item, {})[outcome] = count
        return Snapshot(series, labels, received, self.rules.delta, self.rules.max_eps, now)

    def verdict(self, tag: str, selector: str | None, baseline: str | None, now: float) -> SeriesStatus:
        """The status of one series. With no selector named, that of the tag's least favourable one."""
        with self._reading(now):
            matching = self._matching(selector, tag, now)
            statuses = self._assessor.statuses({s: baseline or self._baseline(s[0]) for s in matching}, now)
        if not statuses:
            reason = f"No decision has been seen for {tag}" + (f" from {selector}." if selector else ".")
            return SeriesStatus(selector=selector or "", tag=tag, baseline=baseline, reason=reason)
        return min(statuses, key=lambda status: ("BLOCK", "NEED MORE DATA", "ALLOW").index(status.decision))

    def promote(self, tag: str, selector: str | None, now: float) -> list[Series]:
        """Make a tag the baseline of one selector, or of each that has it."""
        with self._reading(now):
            chosen = self._required(selector, tag, now)
            with self._store_lock:
                promoted = self._head.promoted | dict(chosen)
                self._save_head(Head(self._head.forgotten_through, promoted, self.rules.baseline))
        return chosen

    def reset(self, tag: str, selector: str | None, now: float) -> list[Series]:
        """Forget all that was received so far for a tag, in one selector or in all."""
        with self._reading(now):
            chosen = self._required(selector, tag, now)
            # Unmatched targets may be any selector's, so they go only with the tag's last series.
            is_whole_tag = chosen == self._matching(None, tag, now)
            emptied = [*chosen, (ANY_SELECTOR, tag)] if is_whole_tag else chosen
            ledger = Ledger()
            with self._store_lock:
                now = max(now, self._clock)
                with self._recording(ledger, now):
                    for series in emptied:
                        ledger.changes[series].reset = True
                        self._pipeline.forget_units(series)
                self._roster.reset_at |= dict.fromkeys(emptied, now)
                self._roster.live -= set(emptied)
                self._clock = math.nextafter(now, math.inf)  # what comes next is after the reset
        return chosen

    def sample(self, tag: str, n: int, selector: str | None, seed: int | None, now: float) -> list[Decision]:
        """A uniform draw of the tag's unforced decisions that can still be labelled."""
        if not 0 < n <= MAX_SAMPLE:
            raise BadInputError(f"a sample holds 1 to {MAX_SAMPLE} decisions, not {n}")
        with self._reading(now):
            wanted = set(self._required(selector, tag, now))
            tallies = filter(None, (self._book.get(*series) for series in wanted))
            population = sum(
                each.timeline("selections").between(now - self.rules.retention) for each in tallies
            )
        rng, share = Random(seed), 1.5 * n / max(population, 1)
        while True:
            with self._store_lock:
                drawn = [
                    decision_of(pick, trace_id)
                    for pick, trace_id in self._pipeline.draw(share, rng)
                    if (series := (pick.selector, pick.tag)) in wanted
                    and not (pick.forced or self._roster.was_reset(series, pick.received))
                ]
            if len(drawn) >= n or share >= 1:
                return rng.sample(drawn, min(n, len(drawn)))
            share *= 2

    def unready(self, now: float) -> str | None:
        """Why the verdicts cannot be trusted at present. On one node they always can."""
        return None

    def maintain(self, now: float) -> bool:
        """Do a little upkeep, and say whether more is due at once."""
        with self._reading(now):
            if abs(now - self._checkpointed) >= _CHECKPOINT_SECONDS:
                self._checkpoint(now)
        with self._store_lock:
            return self._expire(now)

    def close(self) -> None:
        with self._book_lock, self._store_lock:
            self._store.close()

    def before_fork(self) -> None:
        """Wait for other threads to finish, so that a child is not born with a lock held."""
        for lock in (self._book_lock, self._store_lock, self._count_lock):
            lock.acquire()

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._store.disown()
        for lock in (self._count_lock, self._store_lock, self._book_lock):
            lock.release()

    @contextmanager
    def _recording(self, ledger: Ledger, now: float) -> Iterator[None]:
        """A transaction whose ledger reaches the book only if it commits."""
        with self._store.transaction():
            yield
            for change in ledger.changes.values():
                change.touched = now
                change.counts = {entry: count for entry, count in change.counts.items() if count}
            changes = dict(ledger.changes)
            position = self._store.append(changes) if changes else None
        if position is not None:
            self._committed.append((position, changes))

    @contextmanager
    def _reading(self, now: float) -> Iterator[None]:
        with self._book_lock:
            self._catch_up()
            self._book.age(now)
            yield

    def _catch_up(self) -> None:
        for _ in range(len(self._committed)):
            self._applied, changes = self._committed.popleft()
            self._book.apply(changes)

    def _checkpoint(self, now: float) -> None:
        unsaved = {series_key((each.selector, each.tag)): each for each in self._book.unsaved()}
        idle = {series for series, _ in self._book if not self._is_live(series, now)}
        with self._store_lock:
            with self._store.transaction():
                self._tallies.save(unsaved, now)
                self._store.trim_journal(self._applied)
            self._roster.live -= idle
        self._book.mark_saved()
        self._checkpointed = now

    def _expire(self, now: float) -> bool:
        shelves, retention = self._pipeline.shelves, self.rules.retention
        horizon, query_horizon = now - retention, now - max(retention, QUERY_RETENTION)
        with self._store.transaction():
            if not self._store.durable and self._store.bytes_used() > MEMORY_BUDGET:
                oldest = min(shelf.oldest() or now for shelf in (*shelves, self._pipeline.queries))
                query_horizon = max(query_horizon, oldest + (now - oldest) / 100)
                horizon = max(horizon, query_horizon)
            swept = [touched for shelf in shelves if (touched := shelf.sweep(horizon)) is not None]
            swept_queries = self._pipeline.queries.sweep(query_horizon) is not None
            if swept:
                self._head.forgotten_through = max(self._head.forgotten_through, *swept)
                self._heads.save({_HEAD: self._head}, now)
        return bool(swept) or swept_queries

    def _save_head(self, head: Head) -> None:
        with self._store.transaction():
            self._heads.save({_HEAD: head}, 0.0)
        self._head = head

    def _probe_set(self, series: Series) -> dict[bytes, UnitRecord]:
        with self._store_lock:
            return self._pipeline.probe_set(series)

    def _baseline(self, selector: str) -> str | None:
        return self._head.promoted.get(selector, self.rules.baseline)

    def _is_live(self, series: Series, now: float) -> bool:
        selector, tag = series
        tally = self._book.get(selector, tag) or self._book.get(ANY_SELECTOR, tag)
        is_recent = tally is not None and now - tally.marks.touched < max(self.rules.retention, WEEK)
        return is_recent or tag == self._baseline(selector)

    def _matching(self, selector: str | None, tag: str, now: float) -> list[Series]:
        return [
            each
            for each in self._assessor.known_series(now)
            if each[1] == tag and selector in (None, each[0])
        ]

    def _required(self, selector: str | None, tag: str, now: float) -> list[Series]:
        if matching := self._matching(selector, tag, now):
            return matching
        raise BadInputError(
            f"no series has the tag {tag!r}" + (f" and the selector {selector!r}" if selector else "")
        )
