"""`pickwatch plan`: how many labels a gate needs."""

from pickwatch.commands.reading import Alpha, Json
from pickwatch.monitor.verdicts.wording import percent, points
from pickwatch.workbench.analysis import plan as workbench
from pickwatch.workbench.display import print_json, print_table

_TYPICAL = "The anytime sizes are typical: some runs take half as many, and some twice."


def plan(
    *,
    eps: float | None = None,
    change: float = 0.02,
    paired: bool = False,
    flip_rate: float | None = None,
    disagreement: float | None = None,
    delta: float = 0.02,
    power: float = 0.8,
    alpha: Alpha = 0.05,
    json: Json = False,
) -> None:
    """Work out the labels that it takes to see a change in ε: at one look, and with the anytime gate.

    Example: pickwatch plan --eps 0.05 --change 0.02 --paired --flip-rate 0.04

    Example: pickwatch plan --disagreement 0.05

    Args:
        eps: The baseline's ε. It is not needed with --disagreement.
        change: The change in ε to detect.
        paired: Both versions replay the same queries.
        flip_rate: The share of queries that come out differently. The default is the most possible.
        disagreement: The share of queries on which the two pick differently. Only those need a label.
        delta: The gate's --delta.
        power: The chance that one look detects the change.
    """
    result = workbench.plan(
        eps,
        change,
        paired=paired,
        flip_rate=flip_rate,
        disagreement=disagreement,
        delta=delta,
        alpha=alpha,
        power=power,
    )
    if json:
        print_json(result)
        return
    if disagreement is not None:
        _show_disagreements(result)
        return
    unit = "paired queries" if paired else "labels in each window"
    moves = f"ε moves by {points(change)}"
    sizes = {
        f"One look detects that {moves}, {power:.0%} of the time": result.n,
        f"The anytime gate says {result.anytime_verdict or 'anything'} if {moves}": result.n_anytime,
        f"The anytime gate says ALLOW if ε stays at {percent(eps or 0)}": result.n_anytime_unchanged,
    }
    rows = [("", "Size"), *((what, str(n or "over a billion")) for what, n in sizes.items())]
    print_table(f"{result.n} {unit}", "bold", rows, [_TYPICAL])


def _show_disagreements(plan: workbench.Plan) -> None:
    sizes = {
        "ALLOW if ε stays as it is": (plan.n_anytime_unchanged, plan.labels_unchanged),
        f"{plan.anytime_verdict or 'Any verdict'} if ε moves by {points(plan.change)}": (
            plan.n_anytime,
            plan.labels,
        ),
        "ALLOW with no label": (plan.n_no_labels, 0),
    }
    rows = [(what, f"{n:,}", f"{labels:,}") for what, (n, labels) in sizes.items() if n]
    notes = [_TYPICAL, "A tool that lost many of its picks takes about ten labels more."]
    headline = f"{plan.labels_unchanged or 'Over a billion'} labels, on disagreements only"
    print_table(headline, "bold", [("", "Paired queries", "Labels"), *rows], notes)
