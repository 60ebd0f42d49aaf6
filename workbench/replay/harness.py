"""Puts queries to an agent, sync or async, each in a context and a trace of its own."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context

from pickwatch.workbench.replay.calling import Caller, CallError, call_each
from pickwatch.workbench.replay.cases import Case, Grader, matches_expected
from pickwatch.workbench.replay.hooks import Run, running

Agent = Callable[[Any], Any]


@dataclass(frozen=True)
class Attempt:
    """What came of one query. `trace_id` is 0 if nothing traces the agent.

    `ok` is its grade, and false if the agent raised or ran out of time. `error` may be the grader's too.
    """

    case: Case
    run: Run
    trace_id: int
    ok: bool | None = None
    error: str | None = None


def attempts(
    jobs: Iterable[tuple[Case, Run]], agent: Agent, grade: Grader | None, *, workers: int, timeout: float
) -> Iterator[Attempt]:
    """Each as it finishes. Closing the iterator drops the queries that have not started."""
    return call_each(partial(_attempt, agent, grade), jobs, workers=workers, timeout=timeout)


def mark_forced() -> None:
    """For an agent whose tracer provider is not the global one, and so never sees the probe's own span."""
    trace.get_current_span().set_attribute("pickwatch.forced", True)


def _attempt(agent: Agent, grade: Grader | None, job: tuple[Case, Run], call: Caller) -> Attempt:
    case, run = job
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
            output = call(agent, case.input)
    except CallError as error:
        return Attempt(case, run, trace_id, False, str(error))
    try:
        # A grader that calls a model makes no decision of the agent's, so it runs outside the trace.
        ok = matches_expected(output, case) if grade is None else call(grade, output, case)
        if ok not in (True, False, None):
            raise TypeError(f"it must return True, False or None, not a {type(ok).__name__} like this")
    except Exception as error:
        return Attempt(case, run, trace_id, error=f"the grader failed: {error}")
    return Attempt(case, run, trace_id, None if ok is None else bool(ok))


def _stamps(case: Case, run: Run) -> Mapping[str, str | bool]:
    """Every decision beneath the span inherits these."""
    stamps = {"query_id": case.query_id, "tag": case.tag, "forced": run.pin is not None}
    return {f"pickwatch.{name}": value for name, value in stamps.items() if value}
