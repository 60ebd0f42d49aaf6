"""`pickwatch report`: ε and accuracy in a log."""

from pathlib import Path

import msgspec

from pickwatch.commands.reading import Alpha, Force, Json, Log, OnlySelector, OnlyTag
from pickwatch.monitor.verdicts.wording import percent
from pickwatch.workbench.analysis import report as workbench
from pickwatch.workbench.display import percent_or_dash, print_json, print_table
from pickwatch.workbench.logs import read_log
from pickwatch.workbench.output_file import OutputFile, job_of

_MOST_ROWS = 40


def report(
    log: Log,
    /,
    *,
    html: Path | None = None,
    alpha: Alpha = 0.05,
    selector: OnlySelector = None,
    tag: OnlyTag = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Show ε and accuracy overall, by tag and by pool size, with the ε(K) trend and the commonest mistakes.

    Example: pickwatch report decisions.jsonl --html report.html

    Args:
        html: Also write one self-contained page with plots.
    """
    job = job_of("report", log, selector=selector, tag=tag)
    page = html and OutputFile(html, job, force=force, inputs={"log": log})
    result = workbench.report(read_log(log, selector=selector, tag=tag), alpha=alpha)
    if page:
        from pickwatch.exporters.report.view import render  # jinja2 is slow to import

        page.write([render(msgspec.to_builtins(result), source=log.name)])
    if json:
        print_json(result)
    else:
        _show(result)


def _show(result: workbench.Report) -> None:
    groups: dict[str, workbench.Figures] = {"All": result}
    sentences = []
    for kind, prefix, by_name in (("tag", "", result.by_tag), ("pool", "pool ", result.by_pool_size)):
        if len(by_name) > _MOST_ROWS:
            sentences.append(f"The {len(by_name):,} rows by {kind} are too many to show: --json has them.")
        elif len(by_name) > 1:
            groups |= {f"{prefix}{name!r}": figures for name, figures in by_name.items()}
    rows: list[tuple[str, ...]] = [
        ("", "Picks", "Labels", "ε", "Interval", "Coverage", "Routed", "Forced", "Score ε")
    ]
    rows += [_row(name, figures) for name, figures in groups.items()]
    measured = [column for column in zip(*rows, strict=True) if set(column[1:]) != {"-"}]
    if result.deferred and result.coverage is not None:
        sentences.append(f"Coverage is {percent(result.coverage)}, and ε is among those accepted picks.")
    if result.shortlist_recall is not None:
        recall = percent(result.shortlist_recall)
        sentences.append(f"Shortlists of {result.shortlist_size:.3g} hold the target {recall} of the time.")
    if result.trend:
        odds = result.trend.odds_per_doubling
        sentences.append(
            f"Each doubling of the pool multiplies the odds of a wrong pick by {odds.estimate:.2f}"
            f" ({odds.lo:.2f} to {odds.hi:.2f})."
        )
    if result.confusions:
        sentences.append("The commonest wrong picks:")
        sentences += [f"{each.count:>7,}  {each}" for each in result.confusions]
    headline = "ε is not measured" if result.eps is None else f"ε is {percent(result.eps)}"
    print_table(headline, "bold", list(zip(*measured, strict=True)), sentences + result.notes)


def _row(name: str, figures: workbench.Figures) -> tuple[str, ...]:
    return (
        name,
        f"{figures.selections:,}",
        f"{figures.counted:,}",
        percent_or_dash(figures.eps),
        "–".join(map(percent_or_dash, (figures.eps_lo, figures.eps_hi))) if figures.counted else "-",
        percent_or_dash(figures.coverage if figures.deferred else None),
        percent_or_dash(figures.a_routed.estimate if figures.a_routed else None),
        percent_or_dash(figures.a_forced.estimate if figures.a_forced else None),
        percent_or_dash(figures.score_eps),
    )
