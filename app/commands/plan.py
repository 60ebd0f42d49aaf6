"""`pickwatch plan`: how many labels a gate needs."""

from pickwatch.commands.reading import Alpha, Json
from pickwatch.monitor.verdicts.wording import percent, points
from pickwatch.workbench.analysis import plan as workbench
from pickwatch.workbench.display import print_json, print_table


def plan(
    *,
    eps: float,
    change: float = 0.02,
    paired: bool = False,
    flip_rate: float | None = None,
    delta: float = 0.02,
    power: float = 0.8,
    alpha: Alpha = 0.05,
    json: Json = False,
) -> None:
    """Work out the labels that it takes to see a change in ε: at one look, and with the anytime gate.

    Example: pickwatch plan --eps 0.05 --change 0.02 --paired --flip-rate 0.04

    Args:
        eps: The baseline's ε.
        change: The change in ε to detect.
        paired: Both versions replay the same queries.
        flip_rate: The share of queries that come out differently. The default is the most possible.
        delta: The gate's --delta.
        power: The chance that one look detects the change.
    """
    result = workbench.plan(
        eps, change, paired=paired, flip_rate=flip_rate, delta=delta, alpha=alpha, power=power
    )
    if json:
        print_json(result)
        return
    unit = "paired queries" if paired else "labels in each window"
    moves = f"ε moves by {points(change)}"
    sizes = {
        f"One look detects that {moves}, {power:.0%} of the time": result.n,
        f"The anytime gate says {result.anytime_verdict or 'anything'} if {moves}": result.n_anytime,
        f"The anytime gate says ALLOW if ε stays at {percent(eps)}": result.n_anytime_unchanged,
    }
    rows = [("", "Size"), *((what, str(n or "over a billion")) for what, n in sizes.items())]
    note = "The anytime sizes are typical: some runs take half as many, and some twice."
    print_table(f"{result.n} {unit}", "bold", rows, [note])
