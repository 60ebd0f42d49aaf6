"""`pickwatch diagnose`: mis-selection or forgetting?"""

from pathlib import Path

from pickwatch.estimators.counts import Interval
from pickwatch.estimators.forgetting import Diagnosis
from pickwatch.estimators.verdict import Mode
from pickwatch.monitor.verdicts.wording import change_in_points, points
from pickwatch.workbench.analysis import diagnose as workbench
from pickwatch.workbench.display import percent_or_dash, print_json, print_table
from pickwatch.workbench.logs import read_logs


def diagnose(
    log: Path,
    current_log: Path | None = None,
    /,
    *,
    baseline: str | None = None,
    current: str | None = None,
    tol: float = 0.02,
    alpha: float = 0.05,
    mode: Mode = "fixed",
    paired: bool = False,
    selector: str | None = None,
    json: bool = False,
) -> None:
    """Say whether the selector picks wrong more often, the skills got worse, both or neither.

    Example: pickwatch diagnose log.jsonl --baseline v6 --current v7

    It reads logs. A running sidecar's diagnosis is in `pickwatch status --json`.

    Args:
        log: The baseline's decisions: JSONL, plain or .gz, or - for standard input.
        current_log: The current decisions. Leave it out to compare two tags of one log.
        baseline: Read only this tag for the baseline.
        current: Read only this tag for the current window.
        tol: A change counts only when its whole interval lies beyond this.
        alpha: One minus the confidence.
        mode: `fixed` holds for one look. `anytime` holds however often you run it as the logs grow.
        paired: The windows replay the same queries.
        selector: Read only this selector's decisions.
        json: Print the whole result as JSON.
    """
    windows = read_logs(log, current_log, selector=selector, baseline=baseline, current=current)
    result = workbench.diagnose(*windows, tol=tol, alpha=alpha, mode=mode, paired=paired)
    if json:
        print_json(result)
    else:
        _show(result)


def _show(result: workbench.DiagnosisResult) -> None:
    before, after = result.baseline, result.current
    rows = [
        ("", "Baseline", "Current", "Change"),
        ("Labels", f"{before.labelled:,}", f"{after.labelled:,}", ""),
        _row("ε", before.eps, after.eps, result.d_eps),
        ("Forced runs", f"{before.forced_runs:,}", f"{after.forced_runs:,}", ""),
        _row("Forced accuracy", before.a_forced, after.a_forced, result.d_forced),
        _row("Routed accuracy", before.a_routed, after.a_routed, result.d_routed),
        _row("After a wrong pick", before.a_wrong, after.a_wrong),
    ]
    sentences = [result.reason]
    if parts := result.attribution:
        sentences.append(
            f"Modelled routed accuracy changed by {points(parts.total)}:"
            f" {points(parts.selection)} from selection, and {points(parts.capability)} from capability."
        )
    style = "bold" if result.verdict is Diagnosis.STABLE else "bold red"
    is_settled = result.conclusive or isinstance(result.verdict, workbench.NoCause)
    print_table(
        result.verdict if is_settled else f"{result.verdict}, as far as is measured",
        style,
        rows,
        sentences + result.notes,
    )


def _row(
    name: str, before: float | None, after: float | None, change: Interval | None = None
) -> tuple[str, ...]:
    return name, percent_or_dash(before), percent_or_dash(after), change_in_points(change) if change else ""
