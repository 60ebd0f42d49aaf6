"""`pickwatch run-probes`: do the skills still work when they are picked?"""

import sys
from pathlib import Path
from typing import get_args

import msgspec

from pickwatch.commands.driving import (
    INTERRUPTED,
    AgentName,
    GraderName,
    Sender,
    check_outputs,
    drive,
    load_function,
)
from pickwatch.commands.probes import show_plan
from pickwatch.commands.reading import Json, Log, refuse_to_overwrite
from pickwatch.workbench.display import print_json, print_table
from pickwatch.workbench.output import with_progress, write_lines
from pickwatch.workbench.replay.cases import read_cases
from pickwatch.workbench.replay.probes import DEFAULT_BUDGET, plan_probes
from pickwatch.workbench.replay.probing import ProbeResult, Status, log_lines, merged_lines, probe_each


def run_probes(
    log: Log,
    /,
    *,
    queries: Path,
    agent: AgentName = "",
    out: Path | None = None,
    server: str | None = None,
    results: Path | None = None,
    grade: GraderName = None,
    budget: int = DEFAULT_BUDGET,
    baseline: str | None = None,
    tag: str | None = None,
    selector: str | None = None,
    workers: int = 1,
    dry_run: bool = False,
    json: Json = False,
) -> None:
    """Run the planned probes against an agent with each target pinned, and record forced_ok.

    Example: pickwatch run-probes log.jsonl --queries q.jsonl --agent my_agent:run --out probed.jsonl

    Args:
        queries: JSONL with query_id, input and perhaps expected.
        out: Write the log here, with forced_ok on each probed line. It may be the log itself.
        server: Send the results to the sidecar at this --http address.
        results: Write one line for each probe here, with its status.
        budget: How many queries to probe.
        baseline: Probe only targets that existed in this tag.
        tag: The version that the agent is. The default is the last in the log.
        selector: Pin only the hook of this name, and read only its decisions if the log names it.
        workers: How many probes run at once.
        dry_run: Show the plan, and run nothing.
    """
    if not dry_run:
        check_outputs(out, server)
    refuse_to_overwrite(queries, "the queries", out, results)
    refuse_to_overwrite(log, "the log", results)
    refuse_to_overwrite(out, "the merged log", results)
    lines, cases = list(with_progress(log_lines(log), "Reading")), read_cases(queries)
    decisions = [decision for _, decision in lines]
    decisions = [each for each in decisions if selector and each.selector == selector] or decisions
    plan = plan_probes(decisions, budget=budget, baseline=baseline, tag=tag, runnable=cases)
    if dry_run:
        show_plan(plan, json=json)
        return
    sender = Sender(server)

    def save(finished: list[ProbeResult]) -> None:
        if out:
            write_lines(out, merged_lines(lines, finished))
        if results:
            write_lines(results, [msgspec.json.Encoder().encode_lines(finished)])
        sender.catch_up([each.as_decision() for each in finished if each.status == "ok"])

    functions = load_function(agent), load_function(grade) if grade else None
    running = probe_each(plan.cases(cases), *functions, workers=workers, selector=selector)
    finished = drive(running, len(plan.probes), save)
    _show(finished, len(plan.probes), plan.notes, json=json)
    if len(finished) < len(plan.probes):
        sys.exit(INTERRUPTED)
    if finished and not any(each.status == "ok" for each in finished):
        sys.exit(1)


def _show(finished: list[ProbeResult], planned: int, notes: list[str], *, json: bool) -> None:
    counts = {status: sum(each.status == status for each in finished) for status in get_args(Status)}
    passed = sum(bool(each.forced_ok) for each in finished)
    notes = [*notes, *[f"The first error: {each.error!r}" for each in finished if each.error][:1]]
    if counts["pin_unused"]:
        notes.append("A probe is pin_unused if the agent consulted no hook that could pin its target.")
    if len(finished) < planned:
        notes.append("The run was stopped, and what it finished is saved. To go on, give --out as the log.")
    if json:
        print_json({"planned": planned, **counts, "passed": passed, "notes": notes})
    else:
        rows = [("Status", "Probes"), *((status, f"{n:,}") for status, n in counts.items())]
        print_table(f"{passed:,} of {counts['ok']:,} forced runs passed", "bold", rows, notes)
