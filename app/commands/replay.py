"""`pickwatch replay`: the same queries, put to one version."""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

from pickwatch.commands.driving import AgentName, GraderName, Sender, SpanTap, Timeout, check_outputs
from pickwatch.commands.reading import Force, Json
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Decision
from pickwatch.events.parsing import decision_from
from pickwatch.monitor.verdicts.status import Confusion
from pickwatch.workbench.display import print_json, print_table
from pickwatch.workbench.output import INTERRUPTED, collect
from pickwatch.workbench.output_file import OutputFile, job_of
from pickwatch.workbench.replay.calling import TIMEOUT
from pickwatch.workbench.replay.cases import read_cases
from pickwatch.workbench.replay.loading import fingerprint, load_function
from pickwatch.workbench.replay.replaying import Replayed, replay_each, unmatched
from pickwatch.workbench.replay.resuming import ReplayLog
from pickwatch.workbench.replay.steps import Match

_ERRORS_SHOWN = 5


def replay(
    *,
    queries: Path,
    agent: AgentName,
    tag: str,
    out: Path | None = None,
    server: str | None = None,
    grade: GraderName = None,
    selector: str | None = None,
    match: Match = "strict",
    workers: int = 1,
    timeout: Timeout = TIMEOUT,
    resume: bool = False,
    force: Force = False,
    json: Json = False,
) -> None:
    """Put queries to an agent and record its picks. Two such runs make a paired gate.

    Exits with 1 if the agent or the grader failed on any query, or a query showed no pick.

    Example: pickwatch replay --queries q.jsonl --agent my_agent:run --tag v2 --out after.jsonl

    Args:
        queries: JSONL with query_id, input and perhaps target, steps and expected, or - for standard input.
        tag: The version that the agent is.
        out: Write the decisions here, in the order of the queries.
        server: Send the decisions to the sidecar at this --http address.
        selector: Record the pick of this hook, or of this selector in the spans.
        match: How a run's calls must match its steps, where the query has no `match` of its own.
        workers: How many queries run at once.
        resume: Keep the decisions that are in --out, and run only the other queries. The agent must be the
            same, unless --force is given too.
    """
    check_outputs(out, server)
    if resume and out is None:
        raise BadInputError("--resume needs --out")
    if decision_from({"chosen": None, "tag": tag, "selector": selector}).tag is None:
        raise BadInputError("--tag is empty")
    job = job_of("replay", queries=queries, agent=agent, tag=tag, selector=selector)
    # A resumed log is kept, so it is `ReplayLog` that decides whether this run may add to it.
    file = out and OutputFile(out, job, force=force or resume, inputs={"queries": queries})
    cases = {name: replace(case, tag=tag) for name, case in read_cases(queries, match).items()}
    functions = load_function(agent), load_function(grade) if grade else None
    log, sender = ReplayLog(cases, fingerprint(agent, grade, selector)), Sender(server)
    kept = log.resume(out, tag, force=force) if out and resume else []
    done = {decision.query_id for decision in kept}
    waiting = [case for query_id, case in cases.items() if query_id not in done]

    def decisions_of(finished: list[Replayed]) -> list[Decision]:
        return kept + [each.decision for each in finished if each.decision]

    def save(finished: list[Replayed]) -> None:
        decisions = decisions_of(finished)
        missed = [cases[each.query_id] for each in finished if each.decision is None]
        markers = iter(unmatched(missed, decisions, selector))
        fresh = [each.decision or next(markers) for each in finished]
        if file and (finished or kept):
            file.write(log.lines_with(fresh))
        if decisions:  # until then, the selector of the rest is not known
            sender.catch_up(kept + fresh)

    traced, seen = SpanTap().responses, next(iter(kept), None)
    running = replay_each(
        waiting, *functions, workers=workers, timeout=timeout, selector=selector, traced=traced, seen=seen
    )
    finished = collect(running, "Running", len(waiting), save)
    _show(len(cases), decisions_of(finished), finished, json=json)
    if len(finished) < len(waiting):
        sys.exit(INTERRUPTED)
    if any(each.error for each in finished):
        sys.exit(1)


def _show(queries: int, decisions: list[Decision], finished: list[Replayed], *, json: bool) -> None:
    errors = {each.query_id: each.error for each in finished if each.error}
    counts = {
        "queries": queries,
        "decisions": len(decisions),
        "wrong": sum(bool(each.gold_wrong) for each in decisions),
        "failed": sum(each.routed_ok is False for each in decisions),
        "missing": max(queries - len(decisions), 0),
    }
    runs = [each.trajectory for each in decisions if each.trajectory]
    unchecked = sum(len(picks) for run in runs if run.expected is None for picks in run.picks[1:])
    slips = Counter((first.target, first.chosen, first.step) for run in runs if (first := run.wrong_step))
    commonest = [
        Confusion(target, chosen, n, step) for (target, chosen, step), n in slips.most_common(_ERRORS_SHOWN)
    ]
    deferred = sum(each.deferred for each in decisions)
    if json:
        more = {"deferred": deferred, "unchecked": unchecked, "wrong_steps": commonest}
        print_json({**counts, **more, "errors": errors})
        return
    notes = [f"Query {query_id!r}: {error!r}" for query_id, error in errors.items()][:_ERRORS_SHOWN]
    if kept := len(decisions) - sum(each.decision is not None for each in finished):
        notes.append(f"{kept:,} of these decisions were kept from an earlier run.")
    if counts["missing"]:
        notes.append("--resume runs only the queries that have no decision yet.")
    rows = [list(map(str.capitalize, counts)), [f"{n:,}" for n in counts.values()]]
    headline = f"Recorded {len(decisions):,} picks"
    if labelled := sum(each.gold_wrong is not None for each in decisions):
        what = "runs" if any(run.expected for run in runs) else "picks"
        headline = f"{counts['wrong']:,} of {labelled:,} {what} were wrong"
    if commonest:
        notes.append(
            f"Runs most often go wrong with {', '.join(f'{each} ({each.count:,})' for each in commonest)}."
        )
    if unchecked:
        notes.append(f"{unchecked:,} later picks went unchecked. To check them, give their queries `steps`.")
    if deferred:
        notes.append(f"{deferred:,} picks were deferred.")
    if unlabelled := len(decisions) - labelled - deferred:
        notes.append(
            f"{unlabelled:,} queries have no target. A paired gate needs one only where versions differ."
        )
    print_table(headline, "bold", rows, notes)
