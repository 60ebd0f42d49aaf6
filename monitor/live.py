"""A backend with a clock, and a thread for its upkeep."""

import logging
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from random import Random
from typing import TypeVar

from msgspec.structs import replace

from pickwatch.events.errors import BadInputError, UnavailableError
from pickwatch.events.model import PULLED, Decision, Disagreement, Label
from pickwatch.monitor.backend import Backend
from pickwatch.monitor.batch import Batch, Receipt
from pickwatch.monitor.engine import Engine
from pickwatch.monitor.export import Export, pulled_labels
from pickwatch.monitor.pipeline.outcome import Series
from pickwatch.monitor.sampling import MAX_SAMPLE, USUAL_SAMPLE, Lot, Sampler, next_sheet
from pickwatch.monitor.storage.integrity import DamagedError
from pickwatch.monitor.verdicts.status import SeriesStatus, Snapshot

T = TypeVar("T")
_UPKEEP_SECONDS = 1.0
_logger = logging.getLogger("pickwatch")
_running: weakref.WeakSet["LiveMonitor"] = weakref.WeakSet()
_one_fork_at_a_time = threading.Lock()
_forking: list[tuple["LiveMonitor", Engine]] = []


class LiveMonitor:
    """Safe to share between threads."""

    def __init__(self, backend: Backend, clock: Callable[[], float] = time.time) -> None:
        self._backend = backend
        self._read_model = backend.read_model
        self._clock: Callable[[], float] = lambda: float(clock())  # a NumPy number cannot be stored
        self._sampling = threading.Lock()
        self._shows_examples = True
        self._start_upkeep()
        _running.add(self)

    def ingest(self, batches: Sequence[Batch]) -> list[Receipt]:
        return self._backend.ingest(batches, self._clock())

    def count(self, item: str, outcome: str, amount: int = 1) -> None:
        """Count something that never reached the stages."""
        self._read_model.count({(item, outcome): amount})

    def snapshot(self, *, include_idle: bool = True) -> Snapshot:
        lag = self._backend.health().lag
        snapshot = self._read(
            partial(self._read_model.snapshot, self._caught_up(), include_idle=include_idle)
        )
        return replace(snapshot, kafka_lag=lag, series=list(map(self._shown, snapshot.series)))

    def verdict(self, tag: str, *, selector: str | None = None, baseline: str | None = None) -> SeriesStatus:
        """The status of a tag. With no selector named, that of its least favourable one."""
        return self._shown(
            self._read(partial(self._read_model.verdict, tag, selector, baseline, self._caught_up()))
        )

    def hide_examples(self) -> None:
        """For a monitor that anyone may read, since an example gives away a decision's id."""
        self._shows_examples = False

    def promote(self, tag: str, *, selector: str | None = None) -> list[Series]:
        """Make a tag the baseline, and return the series that became one."""
        changes = self._read_model.promotion(tag, selector, self._caught_up())
        self._backend.promote(changes, self._clock())
        return list(changes)

    def reset(self, tag: str, *, selector: str | None = None) -> list[Series]:
        """Forget what was received for a tag, and return the series that were emptied."""
        emptied = self._read_model.to_reset(tag, selector, self._caught_up())
        self._backend.reset(emptied, self._clock())
        return [series for series in emptied if series[0]]

    def sample(
        self,
        tag: str,
        n: int | None = None,
        *,
        selector: str | None = None,
        seed: int | None = None,
        unanswered: bool = False,
        runs: bool = False,
    ) -> list[Decision]:
        """Draw decisions that will count. Until they are given gold labels, they count against ALLOW.

        None is drawn twice. With `unanswered`, this lists those that were drawn and still have no label.
        With no `n`, it draws a sheet from the tag and its baseline, in the split that the verdict asks for.
        With `runs`, or where the labels so far are on runs, each row is the closing answer of a whole run.
        """
        if n is not None:
            _check_size(n)
        with self._sampling:
            now, model, rng = self._caught_up(), self._read_model, Random(seed)
            counts = model.counts(now)
            lots = [] if n else next_sheet(model.results(tag, selector, now), unanswered=unanswered)
            drawn: list[Decision] = []
            for lot in lots or [Lot(tag, n or USUAL_SAMPLE, model.rivals(tag, selector, now))]:
                sampler = Sampler(counts, lot.rivals, model.rules, now, runs=runs)
                draw = partial(self._backend.sample, lot.tag)
                if unanswered:
                    drawn += sampler.unanswered(lot.n, draw, rng)
                else:
                    wanted, marks = sampler.fresh(lot.n, draw, rng)
                    self.ingest([Batch(labels=marks)])
                    drawn += wanted
        return rng.sample(drawn, len(drawn))

    def disagreements(
        self, tag: str, n: int = MAX_SAMPLE, *, selector: str | None = None, baseline: str | None = None
    ) -> list[Disagreement]:
        """The queries to answer first, of those on which a paired tag differs from its baseline."""
        _check_size(n)
        return self._read_model.disagreements(tag, selector, baseline, self._caught_up())[:n]

    def export(self, tag: str | None = None, *, selector: str | None = None) -> Iterator[Decision | Label]:
        """The decisions within the retention with their merged labels, and the answers to queries."""
        now = self._caught_up()
        if doubt := self.doubt():
            raise UnavailableError(f"an export could lack decisions: {doubt}")
        return Export(self._read_model.counts(now), tag, selector, now).lines(self._backend.records(tag))

    def held(self, event_ids: list[str]) -> list[str]:
        self._caught_up()
        return self._backend.held(event_ids)

    def pulled(self) -> list[Label]:
        """The labels from `pull` that stand, without what they say."""
        self._caught_up()
        return list(pulled_labels(self._backend.records(PULLED)))

    def doubt(self) -> str | None:
        """Why every ALLOW and BLOCK is withheld at present, if there is a reason."""
        return self._backend.health().doubt

    def unready(self) -> str | None:
        """Why requests should not be sent here at present, if there is a reason."""
        health = self._backend.health()
        return None if health.is_ready else health.doubt

    def close(self) -> None:
        _running.discard(self)
        self._closing.set()
        self._upkeep.join()
        self._backend.close()

    def _caught_up(self) -> float:
        """The time, by which all that was stored has been counted."""
        self._backend.catch_up(now := self._clock())
        return now

    def _read(self, read: Callable[..., T]) -> T:
        """A read may be what finds the state damaged, and is then made again with that doubt."""
        was_in_doubt, result = self.doubt(), read(doubt=self.doubt)
        return result if was_in_doubt or not self.doubt() else read(doubt=self.doubt)

    def _shown(self, status: SeriesStatus) -> SeriesStatus:
        return status if self._shows_examples or not status.examples else replace(status, examples=())

    def _start_upkeep(self) -> None:
        self._closing = threading.Event()
        arguments = weakref.ref(self), self._closing
        self._upkeep = threading.Thread(target=_keep_up, args=arguments, name="pickwatch-upkeep", daemon=True)
        self._upkeep.start()


def _check_size(n: int) -> None:
    if not 0 < n <= MAX_SAMPLE:
        raise BadInputError(f"a sample holds 1 to {MAX_SAMPLE:,} decisions, not {n}")


def _keep_up(reference: weakref.ref[LiveMonitor], closing: threading.Event) -> None:
    pause = _UPKEEP_SECONDS
    while not closing.wait(pause) and (monitor := reference()) is not None:
        try:
            pause = 0.001 if monitor._backend.maintain(monitor._clock()) else _UPKEEP_SECONDS
        except DamagedError as error:
            _logger.error("%s", error)
        except Exception as error:
            _logger.warning("upkeep failed, and will be tried again: %r", error)
            pause = 10 * _UPKEEP_SECONDS
        del monitor  # a monitor that its owner has dropped must not live on through this thread


def _locks(engine: Engine) -> list[threading.Lock]:
    queue, counts = engine.read_model.locks
    return [queue, engine.lock, counts]  # in the order in which they nest


def _before_fork() -> None:
    """Wait for other threads to finish, so that a child is not born with a lock held."""
    _one_fork_at_a_time.acquire()
    _forking[:] = [(each, each._backend) for each in _running if isinstance(each._backend, Engine)]
    for _, engine in _forking:
        for lock in _locks(engine):
            lock.acquire()


def _after_fork(*, in_child: bool) -> None:
    while _forking:
        monitor, engine = _forking.pop()
        for lock in _locks(engine):
            lock.release()
        if in_child and engine.store.durable:
            engine.store.disown()
        elif in_child:
            monitor._start_upkeep()
    _one_fork_at_a_time.release()


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(in_child=False),
        after_in_child=lambda: _after_fork(in_child=True),
    )
