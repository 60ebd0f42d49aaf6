"""Puts queries to an agent, sync or async, each in a context and a trace of its own."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from opentelemetry import trace
from opentelemetry.context import Context

from pickwatch.events.errors import BadInputError
from pickwatch.workbench.replay.cases import Case, Grader
from pickwatch.workbench.replay.hooks import Run, running

T = TypeVar("T")
Agent = Callable[[Any], Any]


@dataclass(frozen=True)
class Attempt:
    """What came of one query. `ok` is its grade, and `trace_id` is 0 if nothing traces the agent."""

    case: Case
    run: Run
    trace_id: int
    ok: bool | None = None
    error: str | None = None


def attempts(
    jobs: Iterable[tuple[Case, Run]], agent: Agent, grade: Grader, *, workers: int
) -> Iterator[Attempt]:
    """Each as it finishes. Closing the iterator drops the queries that have not started."""
    if workers < 1:
        raise BadInputError(f"workers must be at least 1, not {workers}")
    pool = ThreadPoolExecutor(workers, "pickwatch-agent")
    with _event_loop() as loop:
        if (
            workers == 1
        ):  # the agent may hold something, such as a SQLite connection, that is bound to a thread
            yield from (_attempt(case, run, agent, grade, loop) for case, run in jobs)
            return
        try:
            futures = [pool.submit(_attempt, case, run, agent, grade, loop) for case, run in jobs]
            yield from (future.result() for future in as_completed(futures))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def mark_forced() -> None:
    """For an agent whose tracer provider is not the global one, and so never sees the probe's own span."""
    trace.get_current_span().set_attribute("pickwatch.forced", True)


def _attempt(case: Case, run: Run, agent: Agent, grade: Grader, loop: asyncio.AbstractEventLoop) -> Attempt:
    tracer = trace.get_tracer("pickwatch")
    name = "pickwatch.replay" if run.pin is None else "pickwatch.probe"
    trace_id = 0
    try:
        # An error's text may quote a prompt, which must stay off the span.
        with (
            tracer.start_as_current_span(
                name,
                Context(),
                attributes=_stamps(case, run),
                record_exception=False,
                set_status_on_exception=False,
            ) as span,
            running(run),
        ):
            trace_id = span.get_span_context().trace_id
            output = _resolved(agent(case.input), loop)
        # A grader that calls a model makes no decision of the agent's, so it runs outside the trace.
        ok = _resolved(grade(output, case), loop)
        if ok not in (True, False, None):
            raise TypeError(
                f"the grader must return True, False or None, not a {type(ok).__name__} like this"
            )
    except Exception as error:
        return Attempt(case, run, trace_id, error=f"{type(error).__name__}: {error}")
    return Attempt(case, run, trace_id, None if ok is None else bool(ok))


def _stamps(case: Case, run: Run) -> Mapping[str, str | bool]:
    """Every decision beneath the span inherits these."""
    stamps = {"query_id": case.query_id, "tag": case.tag, "forced": run.pin is not None}
    return {f"pickwatch.{name}": value for name, value in stamps.items() if value}


def _resolved(result: Any, loop: asyncio.AbstractEventLoop) -> Any:
    if not inspect.isawaitable(result):
        return result
    # The task starts with a copy of this thread's context, and so with its pin and its span.
    return asyncio.run_coroutine_threadsafe(_awaited(result), loop).result()


async def _awaited(result: Awaitable[T]) -> T:
    return await result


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
