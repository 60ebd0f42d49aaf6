"""The engine with a clock, and a thread for its upkeep."""

import logging
import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path

from pickwatch.events.model import Decision
from pickwatch.monitor.engine import Engine
from pickwatch.monitor.ledger import Series
from pickwatch.monitor.rules import Rules
from pickwatch.monitor.status import SeriesStatus, Snapshot
from pickwatch.monitor.step import Batch, Receipt

_UPKEEP_SECONDS = 1.0
_logger = logging.getLogger("pickwatch")
_running: weakref.WeakSet["LiveMonitor"] = weakref.WeakSet()
_forking: list["LiveMonitor"] = []


class LiveMonitor:
    """Safe to share between threads."""

    def __init__(
        self,
        rules: Rules,
        directory: Path | None = None,
        *,
        index_responses: bool = False,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._engine = Engine(rules, directory, index_responses=index_responses)
        self._clock = clock
        self._durable = directory is not None
        self._start_upkeep()
        _running.add(self)

    def ingest(self, batches: Sequence[Batch]) -> list[Receipt]:
        return self._engine.ingest(batches, self._clock())

    def count(self, item: str, outcome: str, amount: int = 1) -> None:
        self._engine.count(item, outcome, amount)

    def snapshot(self, *, include_idle: bool = True) -> Snapshot:
        return self._engine.snapshot(self._clock(), include_idle=include_idle)

    def verdict(self, tag: str, *, selector: str | None = None, baseline: str | None = None) -> SeriesStatus:
        """The status of a tag. With no selector named, that of its least favourable one."""
        return self._engine.verdict(tag, selector, baseline, self._clock())

    def promote(self, tag: str, *, selector: str | None = None) -> list[Series]:
        """Make a tag the baseline, and return the series that became one."""
        return self._engine.promote(tag, selector, self._clock())

    def reset(self, tag: str, *, selector: str | None = None) -> list[Series]:
        """Forget what was received for a tag, and return the series that were emptied."""
        return self._engine.reset(tag, selector, self._clock())

    def sample(
        self, tag: str, n: int, *, selector: str | None = None, seed: int | None = None
    ) -> list[Decision]:
        """Draw decisions at random, to be given gold labels."""
        return self._engine.sample(tag, n, selector, seed, self._clock())

    def unready(self) -> str | None:
        """Why the verdicts cannot be trusted at present, if there is a reason."""
        return self._engine.unready(self._clock())

    def close(self) -> None:
        _running.discard(self)
        self._closing.set()
        self._upkeep.join()
        self._engine.close()

    def _start_upkeep(self) -> None:
        self._closing = threading.Event()
        arguments = weakref.ref(self), self._closing
        self._upkeep = threading.Thread(target=_keep_up, args=arguments, name="pickwatch-upkeep", daemon=True)
        self._upkeep.start()


def _keep_up(reference: weakref.ref[LiveMonitor], closing: threading.Event) -> None:
    pause = _UPKEEP_SECONDS
    while not closing.wait(pause) and (monitor := reference()) is not None:
        try:
            pause = 0.001 if monitor._engine.maintain(monitor._clock()) else _UPKEEP_SECONDS
        except Exception:
            _logger.exception("upkeep failed, and will be tried again")
            pause = 30 * _UPKEEP_SECONDS
        del monitor  # a monitor that its owner has dropped must not live on through this thread


def _before_fork() -> None:
    _forking[:] = _running
    for monitor in _forking:
        monitor._engine.before_fork()


def _after_fork(*, in_child: bool) -> None:
    for monitor in _forking:
        monitor._engine.after_fork(in_child=in_child)
        if in_child and not monitor._durable:
            monitor._start_upkeep()
    _forking.clear()


os.register_at_fork(
    before=_before_fork,
    after_in_parent=lambda: _after_fork(in_child=False),
    after_in_child=lambda: _after_fork(in_child=True),
)
