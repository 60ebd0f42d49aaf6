"""Puts queries to an agent with nothing forced, and records what it picks."""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from pickwatch.events.errors import BadInputError
from pickwatch.events.identity import hash_rank
from pickwatch.events.model import Decision, Trajectory
from pickwatch.workbench.replay.cases import Case, Grader
from pickwatch.workbench.replay.harness import Agent, Attempt, attempts
from pickwatch.workbench.replay.hooks import Run
from pickwatch.workbench.replay.picks import Response, responses_of
from pickwatch.workbench.replay.steps import MAX_STEPS, Call, Steps

_NO_PICK = "no pick was seen, by @pinnable, by pin_retrieval or in the global tracer's spans"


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
    traced: Callable[[int], Iterable[Response]],
    seen: Decision | None = None,
) -> Generator[Replayed]:
    """`traced` gives the picks in a trace, in order of time. `seen` is a pick of an earlier run, if any."""
    # Files are often grouped by skill, and a verdict may be read midway, so any first part must be random.
    jobs = [
        (case, Run(selector=selector)) for case in sorted(cases, key=lambda case: hash_rank(case.query_id))
    ]
    idle: list[Decision] = []  # runs that stopped before any pick, until another shows whose pick it was
    for attempt in attempts(jobs, agent, grade, workers=workers, timeout=timeout):
        query_id, is_graded = attempt.case.query_id, grade is not None or attempt.case.expected is not None
        try:
            responses = responses_of(attempt.run, traced(attempt.trace_id))
            decision = _decision(responses, attempt, is_graded)
        except (TypeError, BadInputError) as error:
            yield Replayed(query_id, None, attempt.error or str(error))
            continue
        if responses:
            seen = seen or decision
            yield Replayed(query_id, decision, attempt.error)
        elif decision:
            idle.append(decision)
        while seen and idle:
            yield Replayed(str(idle[0].query_id), replace(idle.pop(0), selector=seen.selector), None)
    yield from (Replayed(str(each.query_id), replace(each, selector=selector), _NO_PICK) for each in idle)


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


def _decision(responses: list[Response], attempt: Attempt, is_graded: bool) -> Decision | None:
    case = attempt.case
    free = [each.decision for each in responses if not each.decision.forced]
    if case.steps is not None and not (free and free[0].deferred):
        decision = _whole_run(case.steps, responses, attempt)
    elif free:
        picks = tuple(each.judged_picks for each in free[:MAX_STEPS])
        decision = replace(
            free[0], target=case.target, wrong=None, trajectory=Trajectory(picks) if free[1:] else None
        )
    else:
        # Calling this an abstention would make two versions that cannot be seen look equally good.
        raise BadInputError(_NO_PICK)
    first_wrong = decision.trajectory and decision.trajectory.wrong_step
    # With no grade to set against it, a failure counts as missing, unless a wrong call came before it.
    if attempt.error and not is_graded and not (first_wrong and first_wrong.extra):
        return None
    return replace(
        decision,
        query_id=case.query_id,
        event_id=decision.event_id or f"replay:{case.query_id}",
        tag=case.tag,
        label_source=None,
        routed_ok=attempt.ok if is_graded else None,
    )


def _whole_run(steps: Steps, responses: list[Response], attempt: Attempt) -> Decision:
    """One decision for the run, which is wrong if any step is."""
    calling = [each for each in responses if each.decision.picks]
    wrong = steps.first_wrong(
        [each.calls() if steps.has_arguments else list(map(Call, each.decision.picks)) for each in calling]
    )
    if not responses and (attempt.error or wrong is None):
        raise BadInputError(_NO_PICK)
    first = (calling or responses)[0].decision if responses else Decision(None)
    selector = first.selector
    if selector and first.kind == "handoff" and selector.endswith("/handoff") and not attempt.run.selector:
        selector = f"{selector.removesuffix('handoff')}tool"  # how a run begins must not decide its series
    picks = tuple(each.decision.picks for each in calling[: MAX_STEPS + 1])
    return replace(
        first,
        selector=selector,
        forced=False,
        target=None,
        wrong=wrong is not None,
        trajectory=Trajectory(picks, str(steps), wrong),
    )
