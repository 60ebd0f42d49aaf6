"""`pickwatch replay`: the same labelled queries, put to one version."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from pickwatch.commands.driving import (
    INTERRUPTED,
    AgentName,
    GraderName,
    Sender,
    SpanTap,
    check_outputs,
    drive,
    load_function,
)
from pickwatch.commands.reading import Json, refuse_to_overwrite
from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import decision_line
from pickwatch.events.model import Decision
from pickwatch.events.parsing import decision_from
from pickwatch.workbench.display import print_json, print_table
from pickwatch.workbench.inputs import read_window
from pickwatch.workbench.output import write_lines
from pickwatch.workbench.replay.cases import read_cases
from pickwatch.workbench.replay.replaying import Replayed, replay_each, unmatched

_ERRORS_SHOWN = 5


def replay(
    *,
    queries: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    agent: AgentName,
    tag: str,
    out: Path | None = None,
    server: str | None = None,
    grade: GraderName = None,
    selector: str | None = None,
    workers: int = 1,
    resume: bool = False,
    json: Json = False,
) -> None:
    """Put labelled queries to an agent and record its picks. Two such runs make a paired gate.

    Exits with 1 if any query is left without a decision.

    Example: pickwatch replay --queries q.jsonl --agent my_agent:run --tag v2 --out after.jsonl

    Args:
        queries: JSONL with query_id, input, target and perhaps expected, or - for standard input.
        tag: The version that the agent is.
        out: Write the decisions here, in the order of the queries.
        server: Send the decisions to the sidecar at this --http address.
        selector: Record the pick of this hook, or of this selector in the spans.
        workers: How many queries run at once.
        resume: Keep the decisions that are in --out, and run only the other queries.
    """
    check_outputs(out, server)
    refuse_to_overwrite(queries, "the queries", out)
    if decision_from({"chosen": None, "tag": tag, "selector": selector}).tag is None:
        raise BadInputError("--tag is empty")
    cases = read_cases(queries, need_target=True)
    kept = _kept(out, tag) if resume else []
    done = {decision.query_id for decision in kept}
    waiting = [replace(case, tag=tag) for query_id, case in cases.items() if query_id not in done]
    order: dict[str | None, int] = {query_id: at for at, query_id in enumerate(cases)}
    sender = Sender(server)

    def decisions_of(finished: list[Replayed]) -> list[Decision]:
        return kept + [each.decision for each in finished if each.decision]

    def save(finished: list[Replayed]) -> None:
        decisions = decisions_of(finished)
        missed = [replace(cases[each.query_id], tag=tag) for each in finished if each.decision is None]
        markers = iter(unmatched(missed, decisions, selector))
        lines = kept + [each.decision or next(markers) for each in finished]
        if out:
            write_lines(out, map(decision_line, sorted(lines, key=lambda d: order.get(d.query_id, -1))))
        if decisions:  # until then, the selector of the rest is not known
            sender.catch_up(lines)

    functions = load_function(agent), load_function(grade) if grade else None
    running = replay_each(waiting, *functions, workers=workers, selector=selector, traced=SpanTap().decisions)
    finished = drive(running, len(waiting), save)
    _show(len(cases), decisions_of(finished), finished, json=json)
    if len(finished) < len(waiting):
        sys.exit(INTERRUPTED)
    if not all(each.decision for each in finished):
        sys.exit(1)


def _kept(out: Path | None, tag: str) -> list[Decision]:
    if out is None:
        raise BadInputError("--resume needs --out")
    kept = list(read_window(out)) if out.exists() and out.stat().st_size else []
    if any(decision.tag != tag for decision in kept):
        raise BadInputError(f"{out} has decisions of a tag other than {tag!r}, so cannot be resumed")
    return [decision for decision in kept if not decision.unmatched]


def _show(queries: int, decisions: list[Decision], finished: list[Replayed], *, json: bool) -> None:
    errors = {each.query_id: each.error for each in finished if each.error}
    counts = {
        "queries": queries,
        "decisions": len(decisions),
        "wrong": sum(bool(each.gold_wrong) for each in decisions),
        "missing": max(queries - len(decisions), 0),
    }
    if json:
        print_json({**counts, "errors": errors})
        return
    notes = [f"Query {query_id!r}: {error!r}" for query_id, error in errors.items()][:_ERRORS_SHOWN]
    if counts["missing"]:
        notes.append("--resume runs only the queries that have no decision yet.")
    rows = [list(map(str.capitalize, counts)), [f"{n:,}" for n in counts.values()]]
    print_table(f"{counts['wrong']:,} of {len(decisions):,} picks were wrong", "bold", rows, notes)
