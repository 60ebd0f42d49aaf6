"""Calls a user's function, sync or async, several at a time and each within a time limit."""

import asyncio
import contextvars
import inspect
import signal
import threading
import time
from collections.abc import Awaitable, Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from pickwatch.events.errors import BadInputError

Job = TypeVar("Job")
T = TypeVar("T")
TIMEOUT = 300.0  # long for one run of an agent, and short enough that a hung call does not cost a night
_LONGEST_TIMEOUT = 1e6


class CallError(Exception):
    """The function raised, exited or ran out of time."""


class _OutOfTime(BaseException):
    """Not an `Exception`, which an agent's retry loop would swallow."""


@dataclass(frozen=True)
class Caller:
    """`limited` runs a sync call within the time limit, and `loop` runs what an async one returns."""

    timeout: float
    limited: Callable[[Callable[[], Any], float], Any]
    loop: asyncio.AbstractEventLoop

    def __call__(self, function: Callable[..., Any], *arguments: Any) -> Any:
        deadline = time.monotonic() + self.timeout
        try:
            result = self.limited(partial(function, *arguments), self.timeout)
            if inspect.isawaitable(result):
                # The task starts with a copy of this thread's context, and so with its pin and its span.
                task = asyncio.run_coroutine_threadsafe(_awaited(result), self.loop)
                return _result_within(task, deadline - time.monotonic())
        except _OutOfTime:
            raise CallError(f"no answer within {self.timeout:g} s") from None
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            raise CallError(f"{type(error).__name__}: {error}") from error
        return result


def call_each(
    work: Callable[[Job, Caller], T], jobs: Iterable[Job], *, workers: int, timeout: float
) -> Generator[T]:
    """The result of each job as it finishes. Closing the generator drops those that have not started."""
    if workers < 1:
        raise BadInputError(f"workers must be at least 1, not {workers}")
    if not 0 < timeout <= _LONGEST_TIMEOUT:
        raise BadInputError(
            f"the timeout must be above 0 and at most {_LONGEST_TIMEOUT:,.0f} s, not {timeout}"
        )
    with _event_loop() as loop:
        # A lone worker stays in this thread, to which something such as a SQLite connection may be bound.
        if workers == 1:
            can_alarm = hasattr(signal, "SIGALRM") and threading.current_thread() is threading.main_thread()
            call = Caller(timeout, _under_alarm if can_alarm else _in_a_thread, loop)
            yield from (work(job, call) for job in jobs)
            return
        pool, call = ThreadPoolExecutor(workers, "pickwatch-agent"), Caller(timeout, _in_a_thread, loop)
        try:
            futures = [pool.submit(work, job, call) for job in jobs]
            yield from (future.result() for future in as_completed(futures))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def _under_alarm(function: Callable[[], T], seconds: float) -> T:
    def ring(*_: object) -> None:
        raise _OutOfTime

    previous = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds, 1)  # it rings again, in case a bare `except` caught it
    try:
        return function()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def _in_a_thread(function: Callable[[], T], seconds: float) -> T:
    """A thread cannot be stopped, so one that runs out of time is left behind."""
    future = Future[T]()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    future.set_running_or_notify_cancel()
    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return _result_within(future, seconds)


def _result_within(future: Future[T], seconds: float) -> T:
    if wait([future], seconds).not_done:  # `result(timeout)` would mistake the function's own TimeoutError
        future.cancel()
        raise _OutOfTime
    return future.result()


async def _awaited(result: Awaitable[T]) -> T:
    try:
        return await result
    except SystemExit as error:  # it would end the loop that the other queries need
        raise RuntimeError(f"it exited with {error.code!r}") from None


@contextmanager
def _event_loop() -> Iterator[asyncio.AbstractEventLoop]:
    """One loop for all queries, since an async client is bound to the loop that first used it."""
    loop = asyncio.new_event_loop()
    stop = asyncio.Event()

    def serve() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:  # which cancels what is left at the end
            runner.run(stop.wait())

    threading.Thread(target=serve, name="pickwatch-loop", daemon=True).start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(stop.set)
