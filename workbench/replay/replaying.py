"""Puts queries to an agent with nothing forced, and records what it picks."""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from pickwatch.events.errors import BadInputError
from pickwatch.events.identity import hash_rank
from pickwatch.events.model import Decision
from pickwatch.events.parsing import decision_from
from pickwatch.monitor.verdicts.wording import names
from pickwatch.workbench.replay.cases import Case, Grader
from pickwatch.workbench.replay.harness import Agent, Attempt, attempts
from pickwatch.workbench.replay.hooks import Run


@dataclass(frozen=True)
class Replayed:
    """A query's decision, or else why it has none. If the agent failed after a pick, `routed_ok` is false."""

    query_id: str
    decision: Decision | None
    error: str | None


def replay_each(
    cases: Iterable[Case],
    agent: Agent,
    grade: Grader | None,
    *,
    workers: int,
    timeout: float,
    selector: str | None,
    traced: Callable[[int], Iterable[Decision]],
) -> Generator[Replayed]:
    """`traced` gives the decisions in a trace, in order of time. They serve where no hook saw a pick."""
    # Files are often grouped by skill, and a verdict may be read midway, so any first part must be random.
    jobs = [
        (case, Run(selector=selector)) for case in sorted(cases, key=lambda case: hash_rank(case.query_id))
    ]
    for attempt in attempts(jobs, agent, grade, workers=workers, timeout=timeout):
        in_spans = traced(attempt.trace_id)
        try:
            decision = _stamped(_from_hooks(attempt.run) or _from_spans(in_spans, selector), attempt)
        except (TypeError, BadInputError) as error:
            yield Replayed(attempt.case.query_id, None, attempt.error or str(error))
        else:
            # Where nothing is graded, no success could be set against this failure, so it counts as missing.
            is_lost = attempt.error and grade is None and attempt.case.expected is None
            yield Replayed(attempt.case.query_id, None if is_lost else decision, attempt.error)


def unmatched(missed: Iterable[Case], decisions: Sequence[Decision], selector: str | None) -> list[Decision]:
    """A line for each query that ran and showed no pick, so that a gate cannot allow by leaving it out."""
    selector = next((each.selector for each in decisions), selector)
    return [
        Decision(
            None,
            target=c.target,
            tag=c.tag,
            event_id=f"replay:{c.query_id}",
            query_id=c.query_id,
            selector=selector,
            unmatched=True,
        )
        for c in missed
    ]


def _from_hooks(run: Run) -> Decision | None:
    hooks = sorted({repr(name) for name, _ in run.picks})
    if len(hooks) > 1:
        raise BadInputError(f"the hooks {names(hooks)} all made picks: choose one with --selector")
    return decision_from({"chosen": run.picks[0][1](), "selector": run.selector}) if run.picks else None


def _from_spans(decisions: Iterable[Decision], selector: str | None) -> Decision:
    """The one that a target on the whole trace would belong to: the first, and tool picks before others."""
    eligible = [
        each
        for each in decisions
        if selector in (None, each.selector) and not (each.forced or each.unmatched)
    ]
    if not eligible:
        # Calling this an abstention would make two versions that cannot be seen look equally good.
        raise BadInputError(
            "no pick was seen, by @pinnable, by pin_retrieval or in the global tracer's spans"
        )
    return min(eligible, key=lambda each: each.kind not in ("tool", "handoff"))


def _stamped(decision: Decision, attempt: Attempt) -> Decision:
    case = attempt.case
    return replace(
        decision,
        query_id=case.query_id,
        event_id=decision.event_id or f"replay:{case.query_id}",
        tag=case.tag,
        target=case.target,
        label_source=None,
        routed_ok=attempt.ok,
    )
