"""`pickwatch tune`: repair the selector, and judge it on held-out decisions."""

from pathlib import Path

import msgspec

from pickwatch.commands.reading import Alpha, Force, Json, Log, OnlySelector, OnlyTag
from pickwatch.estimators.counts import Interval
from pickwatch.monitor.verdicts.wording import rate_in_percent
from pickwatch.workbench.display import print_json, print_table
from pickwatch.workbench.logs import read_log
from pickwatch.workbench.output_file import OutputFile, job_of
from pickwatch.workbench.repair import tune as workbench
from pickwatch.workbench.repair.deferring import headline_of, sentences_on


def tune(
    log: Log,
    /,
    *,
    target_eps: float | None = None,
    defer_cost: float | None = None,
    error_cost: float | None = None,
    recall: float = 0.98,
    lower_is_better: bool = False,
    out: Path | None = None,
    alpha: Alpha = 0.05,
    selector: OnlySelector = None,
    tag: OnlyTag = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Fit standardisation, deferral and a shortlist on half of the scored decisions, and test on the rest.

    Example: pickwatch tune decisions.jsonl --target-eps 0.02 --out selector.json

    Args:
        target_eps: Defer enough picks to keep ε of the others within this. The default is 0.02.
        defer_cost: The cost of a deferral. With --error-cost, defer whatever is cheaper to.
        error_cost: The cost of accepting a wrong pick.
        recall: How often the shortlist must hold the target.
        lower_is_better: The scores are distances.
        out: Write the selector here as JSON, for `Selector(**fields)`.
    """
    file = out and OutputFile(
        out, job_of("tune", log, selector=selector, tag=tag), force=force, inputs={"log": log}
    )
    result = workbench.tune(
        read_log(log, selector=selector, tag=tag),
        target_eps=target_eps,
        defer_cost=defer_cost,
        error_cost=error_cost,
        recall=recall,
        lower_is_better=lower_is_better,
        alpha=alpha,
    )
    if file:
        file.write([msgspec.json.encode(result.selector), b"\n"])
    if json:
        print_json(result)
    else:
        _show(result)


def _show(result: workbench.Tuning) -> None:
    eps, lo, hi = result.eps, result.eps_lo, result.eps_hi
    tuned = None if eps is None or lo is None or hi is None else Interval(eps, lo, hi)
    stages = [
        ("As logged", result.n_held_out, result.eps_logged),
        ("Standardised", result.n_held_out, result.eps_standardised),
        ("Tuned, with deferral", result.accepted, tuned),
    ]
    rows = [("Held out", "Picks", "ε")]
    rows += [(name, f"{n:,}", rate_in_percent(rate) if rate else "-") for name, n, rate in stages]
    style = "bold red" if result.meets_target is False else "bold"
    print_table(headline_of(result), style, rows, _sentences(result) + result.notes)


def _sentences(result: workbench.Tuning) -> list[str]:
    selector, sentences = result.selector, sentences_on(result)
    if not result.is_standardised:
        sentences.append(
            "Standardising did not help on the calibration half, so the scores stay as they are."
        )
    if selector.min_margin:
        sentences.append(f"A pick is deferred if it leads by less than {selector.min_margin:.4g}.")
    if result.shortlist_recall:
        recall = rate_in_percent(result.shortlist_recall)
        sentences.append(f"A shortlist of {selector.shortlist_size} holds the target {recall} of the time.")
    else:
        sentences.append("No shortlist of the logged scores holds the target as often as --recall asks.")
    return sentences
