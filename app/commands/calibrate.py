"""`pickwatch calibrate`: fit a confidence model, and say how far to trust it."""

from pathlib import Path

from pickwatch.commands.reading import Force
from pickwatch.estimators.calibration.metrics import Bucket
from pickwatch.estimators.counts import Interval
from pickwatch.monitor.verdicts.wording import percent
from pickwatch.workbench.display import print_json, print_table
from pickwatch.workbench.judges.confidence import calibrate as workbench
from pickwatch.workbench.judges.confidence.examples import read_rows
from pickwatch.workbench.output_file import OutputFile, job_of
from pickwatch.workbench.repair.deferring import headline_of, sentences_on

_DIAGRAM_WIDTH = 30


def calibrate(
    log: Path,
    /,
    *,
    out: Path | None = None,
    signals: str = "",
    latent: bool = False,
    target_eps: float | None = None,
    defer_cost: float | None = None,
    error_cost: float | None = None,
    selector: str | None = None,
    tag: str | None = None,
    alpha: float = 0.05,
    seed: int = 0,
    force: Force = False,
    json: bool = False,
) -> None:
    """Fit a confidence model on half of a labelled log, and report on the other half.

    Scores give the signals margin, top_score, spread, second_margin, lead and rival_score.

    Samples give the signals agreement, answerability and dispersion.

    `--json` adds a reliability diagram, the error that remains at each threshold, and a learning curve.

    Example: pickwatch calibrate events.jsonl --out confidence.json

    Args:
        log: JSONL, plain or .gz, or - for standard input. Decisions need scores, samples or signals.
        out: Write the model here, for serve --confidence or an agent.
        signals: The signals to use, separated by commas. Without --latent the model takes the first three.
        latent: Reduce all the signals to three principal components.
        target_eps: Defer enough picks to keep ε of the others within this. The default is 0.02.
        defer_cost: The cost of a deferral. With --error-cost, defer whatever is cheaper to.
        error_cost: The cost of accepting a wrong pick.
        selector: Read only this selector's decisions.
        tag: Read only this tag's decisions.
        alpha: One minus the confidence.
        seed: Decides the halves and the bootstrap.
        json: Print the whole result as JSON.
    """
    job = job_of("calibrate", log, selector=selector, tag=tag)
    file = out and OutputFile(out, job, force=force, inputs={"log": log})
    names = [name.strip() for name in signals.split(",") if name.strip()]
    model, report = workbench.calibrate(
        read_rows(log),
        selector=selector,
        tag=tag,
        signals=names,
        latent=latent,
        target_eps=target_eps,
        defer_cost=defer_cost,
        error_cost=error_cost,
        alpha=alpha,
        seed=seed,
    )
    if file:
        file.write([model.as_json()])
    if json:
        print_json(report)
    else:
        _show_scores(report)
        _show_reliability(report)
        _show_learning(report)


def _show_scores(report: workbench.Calibration) -> None:
    rows = [("", "ECE", "Brier", "AUROC", "Model less this"), ("Model", *_cells(report.model), "")]
    rivals = [(repr(each.name), each) for each in report.raw_signals]
    rivals += [(each.name.capitalize(), each) for each in report.variants]
    rows += [(name, *_cells(each.scores), _range(each.difference.auroc, "+")) for name, each in rivals]
    basis = (
        f"Fitted on {report.n_fit:,} picks of the selector {report.selector!r}, from"
        f" {', '.join(map(repr, report.signals))}. Scored on {report.n_held_out:,} others,"
        f" of which {percent(report.accuracy)} were right."
    )
    print_table(report.verdict, "bold red" if report.loses else "bold", rows, [basis, *report.notes, ""])


def _show_reliability(report: workbench.Calibration) -> None:
    rows = [("Confidence", "Picks", "Said", "Right", "0" + "1".rjust(_DIAGRAM_WIDTH))]
    rows += [
        (f"{b.low:.1f} to {b.high:.1f}", f"{b.n:,}", percent(b.mean_confidence), percent(b.accuracy), _bar(b))
        for b in report.reliability
    ]
    print_table("Reliability: each bar is the share right, and | marks what the model said", "bold", rows, [])
    deferring = [("Defer below", "Kept", "Wrong among them")]
    deferring += [(f"{k.threshold:.3f}", percent(k.coverage), percent(k.risk)) for k in report.risk_coverage]
    chosen = report.deferral
    how = "" if chosen.threshold is None else f" below a confidence of {chosen.threshold:.4f}"
    print_table(
        "Risk and coverage", "bold", deferring, [f"{headline_of(chosen)}{how}.", *sentences_on(chosen)]
    )


def _show_learning(report: workbench.Calibration) -> None:
    rows = [("Labels", "ECE", "Brier", "AUROC", "Sample size", "Interval width")]
    for each in report.learning_curve:
        scores = _number(each.ece), _number(each.brier), _number(each.auroc)
        rows.append(
            (f"{each.labels:,}", *scores, f"{each.effective_sample_size:,.0f}", _number(each.interval_width))
        )
    cover = report.coverage
    sentences = [
        f"Labels reached {cover.visited} of {cover.cells} cells, and {cover.well_filled} have ten or more."
    ]
    if report.variance_kept is not None:
        sentences.append(f"The latent axes keep {percent(report.variance_kept)} of the variance.")
    print_table("Learning curve", "bold", rows, sentences)


def _cells(scores: workbench.Scores) -> tuple[str, str, str]:
    ece, brier = (_number(each.estimate if each else None) for each in (scores.ece, scores.brier))
    return ece, brier, _range(scores.auroc)


def _bar(bucket: Bucket) -> str:
    cells = list(("█" * round(bucket.accuracy * _DIAGRAM_WIDTH)).ljust(_DIAGRAM_WIDTH + 1, "·"))
    cells[round(bucket.mean_confidence * _DIAGRAM_WIDTH)] = "|"
    return "".join(cells)


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _range(interval: Interval | None, sign: str = "") -> str:
    if interval is None:
        return "-"
    return f"{interval.estimate:{sign}.3f} ({interval.lo:{sign}.2f}, {interval.hi:{sign}.2f})"
