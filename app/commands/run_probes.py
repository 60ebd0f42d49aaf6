"""`pickwatch run-probes`: do the skills still work when they are picked?"""

import sys
from pathlib import Path
from typing import get_args

from pickwatch.commands.driving import (
    AgentName,
    GraderName,
    Sender,
    Timeout,
    check_outputs,
)
from pickwatch.commands.probes import show_plan
from pickwatch.commands.reading import Force, Json, Log
from pickwatch.workbench.display import print_json, print_table
from pickwatch.workbench.output import INTERRUPTED, collect, with_progress
from pickwatch.workbench.output_file import OutputFile, is_same_file, job_of
from pickwatch.workbench.records import as_lines
from pickwatch.workbench.replay.calling import TIMEOUT
from pickwatch.workbench.replay.cases import read_cases
from pickwatch.workbench.replay.loading import load_function
from pickwatch.workbench.replay.probes import DEFAULT_BUDGET, ProbePlan, plan_probes, with_labels
from pickwatch.workbench.replay.probing import (
    ProbeResult,
    Status,
    append_results,
    log_lines,
    merged_lines,
    probe_each,
)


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
    timeout: Timeout = TIMEOUT,
    dry_run: bool = False,
    force: Force = False,
    json: Json = False,
) -> None:
    """Run the planned probes against an agent with each target pinned, and record forced_ok.

    Exits with 1 if the agent failed on any probe, or a probe gave no result.

    Example: pickwatch run-probes log.jsonl --queries q.jsonl --agent my_agent:run --out probed.jsonl

    Args:
        queries: JSONL with query_id, input and perhaps expected.
        out: Write a copy of the log here, with forced_ok on each probed line. If it is the log itself, a line
            for each probe is appended to it.
        server: Send the results to the sidecar at this --http address.
        results: Write one line for each probe here, with its status.
        budget: How many queries to probe.
        baseline: Probe only targets that existed in this tag.
        tag: The version that the agent is. It is needed if the log has several besides --baseline.
        selector: Pin only the hook of this name, and read only its decisions if the log names it.
        workers: How many probes run at once.
        dry_run: Show the plan, and run nothing.
    """
    if not dry_run:
        check_outputs(out, server)
    lines, cases = list(with_progress(log_lines(log), "Reading")), read_cases(queries)
    decisions = with_labels((record for _, record in lines), selector)
    plan = plan_probes(decisions, budget=budget, baseline=baseline, tag=tag, runnable=cases)
    if dry_run:
        show_plan(plan, json=json)
        return
    job = job_of("run-probes", log, tag=plan.tag, selector=plan.selector, agent=agent)
    in_place = out is not None and is_same_file(log, out)
    copy = OutputFile(out, job, force=force, inputs={"queries": queries}) if out and not in_place else None
    used = {"log": log, "queries": queries, "merged log": out}
    statuses = results and OutputFile(results, f"{job} --results", force=force, inputs=used)
    sender, appended = Sender(server), 0

    def save(finished: list[ProbeResult]) -> None:
        nonlocal appended
        if in_place:
            append_results(log, finished[appended:])
            appended = len(finished)
        if copy:
            copy.write(merged_lines(lines, finished))
        if statuses:
            statuses.write(as_lines(finished))
        sender.catch_up([each.as_decision() for each in finished])

    functions = load_function(agent), load_function(grade) if grade else None
    print(f"Running {len(plan.probes):,} probes of the tag {plan.tag!r}.", file=sys.stderr)
    running = probe_each(plan.cases(cases), *functions, workers=workers, timeout=timeout, selector=selector)
    finished = collect(running, "Running", len(plan.probes), save)
    _show(finished, plan, json=json)
    if len(finished) < len(plan.probes):
        sys.exit(INTERRUPTED)
    if any(each.status != "ok" for each in finished):
        sys.exit(1)


def _show(finished: list[ProbeResult], plan: ProbePlan, *, json: bool) -> None:
    counts = {status: sum(each.status == status for each in finished) for status in get_args(Status)}
    passed, planned = sum(bool(each.forced_ok) for each in finished), len(plan.probes)
    notes = [*plan.notes, *[f"The first error: {each.error!r}" for each in finished if each.error][:1]]
    if counts["pin_unused"]:
        notes.append("A probe is pin_unused if the agent consulted no hook that could pin its target.")
    if unknown := counts["pin_unused"] + counts["ungraded"]:
        notes.append(f"{unknown:,} probes gave no result. They count against ALLOW until they have one.")
    if len(finished) < planned:
        notes.append("The run was stopped, and what it finished is saved. To go on, give --out as the log.")
    if json:
        print_json({"tag": plan.tag, "planned": planned, **counts, "passed": passed, "notes": notes})
    else:
        rows = [("Status", "Probes"), *((status, f"{n:,}") for status, n in counts.items())]
        headline = f"{passed:,} of {len(finished):,} forced runs of {plan.tag!r} passed"
        print_table(headline, "bold", rows, notes)
