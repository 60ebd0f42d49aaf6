"""`pickwatch ppi`: ε with a judge's help."""

from pathlib import Path

from pickwatch.estimators.counts import Interval
from pickwatch.monitor.verdicts.wording import percent, rate_in_percent
from pickwatch.workbench.analysis.ppi import PpiResult, judge_eps
from pickwatch.workbench.display import print_json, print_table
from pickwatch.workbench.logs import read_log


def ppi(
    log: Path,
    /,
    *,
    alpha: float = 0.05,
    selector: str | None = None,
    tag: str | None = None,
    json: bool = False,
) -> None:
    """Estimate ε from decisions with judge_wrong, of which a random sample has a target too. One look only.

    Example: pickwatch ppi events.jsonl

    Args:
        log: JSONL, plain or .gz, or - for standard input.
        alpha: One minus the confidence.
        selector: Read only this selector's decisions.
        tag: Read only this tag's decisions.
        json: Print the whole result as JSON.
    """
    result = judge_eps(read_log(log, selector=selector, tag=tag), alpha=alpha)
    if json:
        print_json(result)
    else:
        _show(result)


def _show(result: PpiResult) -> None:
    assisted = Interval(result.eps, result.eps_lo, result.eps_hi)
    alone = Interval(result.gold_eps, result.gold_eps_lo, result.gold_eps_hi)
    rows = [
        ("", "Decisions", "ε"),
        ("With the judge", f"{result.n_gold + result.n_judge_only:,}", rate_in_percent(assisted)),
        ("Gold alone", f"{result.n_gold:,}", rate_in_percent(alone)),
    ]
    worth = (
        f"The judge has weight {result.lam:.2f}, and makes {result.n_gold:,} gold labels"
        f" worth {result.effective_gold:,.0f}."
    )
    print_table(f"ε is {percent(result.eps)}", "bold", rows, [worth, *result.notes])
