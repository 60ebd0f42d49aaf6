"""`pickwatch probes`: which queries to force, and how many."""

from dataclasses import asdict

from pickwatch.commands.reading import Alpha, Json, Log, OnlySelector
from pickwatch.estimators.planning import window_size
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import target_name
from pickwatch.workbench.display import print_json, print_table
from pickwatch.workbench.inputs import as_bad_input
from pickwatch.workbench.logs import read_log
from pickwatch.workbench.replay.probes import DEFAULT_BUDGET, ProbePlan, plan_probes, with_labels


def probes(
    log: Log,
    /,
    *,
    budget: int = DEFAULT_BUDGET,
    baseline: str | None = None,
    tag: str | None = None,
    p_base: float | None = None,
    delta: float = 0.05,
    power: float = 0.8,
    alpha: Alpha = 0.05,
    selector: OnlySelector = None,
    json: Json = False,
) -> None:
    """List the labelled queries to run next with their target forced, the least-probed targets first.

    Example: pickwatch probes decisions.jsonl --budget 200 --baseline v6 --p-base 0.9

    Args:
        budget: How many queries to list.
        baseline: List only targets that existed in this tag.
        tag: The version to probe. The default is the newest, if it began after the others had ended.
        p_base: Forced accuracy at baseline, to work out how many probes each window needs.
        delta: The fall in forced accuracy that they must detect.
        power: The chance of detecting it.
    """
    with as_bad_input():
        needed = None if p_base is None else window_size(p_base, -delta, alpha=alpha, power=power)
    plan = plan_probes(
        with_labels(read_log(log).records, selector), budget=budget, baseline=baseline, tag=tag
    )
    if selector not in (None, plan.selector):
        raise BadInputError(f"{log} has no decision with selector {selector!r}, only {plan.selector!r}")
    if needed:
        plan.notes.append(
            f"Each window needs {needed:,} probes to detect a fall of {delta:g} from {p_base:g}"
            f" with power {power:g}, at one look."
        )
    show_plan(plan, json=json, needed=needed)


def show_plan(plan: ProbePlan, *, json: bool, needed: int | None = None) -> None:
    if json:
        print_json({**asdict(plan), "n_per_window": needed})
        return
    rows = [(repr(each.query_id), repr(target_name(each.target))) for each in plan.probes]
    headline = f"Probe {len(rows):,} of {plan.available:,} unprobed queries in {plan.tag!r}"
    print_table(headline, "bold", [("Query", "Target"), *rows], plan.notes)
