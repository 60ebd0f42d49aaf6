"""The status, for a terminal."""

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from pickwatch.estimators.counts import Verdict
from pickwatch.monitor.verdicts.status import SeriesStatus, Snapshot
from pickwatch.monitor.verdicts.wording import percent, printable

_COLOURS = {Verdict.ALLOW: "bold green", Verdict.BLOCK: "bold red", Verdict.NEED_MORE_DATA: "yellow"}
_UNJOINED = ("pending", "orphaned", "expired", "ambiguous", "unmatched")


def status_table(snapshot: Snapshot) -> RenderableType:
    parts = [
        _selector_table(selector, snapshot) for selector in dict.fromkeys(s.selector for s in snapshot.series)
    ]
    if not parts:
        parts.append(
            Text("No decisions yet. Send OTLP spans to the sidecar, or a log with `pickwatch push`.")
        )
    if unjoined := [
        f"{snapshot.labels[state]:,} {state}" for state in _UNJOINED if snapshot.labels.get(state)
    ]:
        parts.append(Text(f"Labels with no decision: {', '.join(unjoined)}."))
    return Group(*parts)


def plain(text: str, style: str = "") -> Text:
    """Names come from spans, so they are never read as markup."""
    return Text(printable(text), style)


def _selector_table(selector: str, snapshot: Snapshot) -> RenderableType:
    table = Table(title=plain(selector, "bold"), title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("Tag", overflow="fold")
    table.add_column("Verdict", no_wrap=True)
    for heading in ("Picks", "Labels", "Wrong", "ε"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("Interval", no_wrap=True)
    notes = Table.grid(padding=(0, 2))
    for status in snapshot.series:
        if status.selector == selector:
            counts = (f"{count:,}" for count in (status.selections, status.labelled, status.wrong))
            table.add_row(plain(status.tag), _verdict(status), *counts, *_rate(status))
            notes.add_row(
                plain(status.tag, "bold"), plain(" ".join([status.reason, *status.warnings.values()]))
            )
    return Group(table, notes, Text())


def _verdict(status: SeriesStatus) -> Text:
    if status.baseline == status.tag and status.decision is Verdict.NEED_MORE_DATA:
        return Text("baseline", "dim")
    return Text(status.decision, _COLOURS[status.decision])


def _rate(status: SeriesStatus) -> tuple[str, str]:
    if status.eps is None or status.eps_lo is None or status.eps_hi is None:
        return "-", "-"
    return percent(status.eps), f"{percent(status.eps_lo)}–{percent(status.eps_hi)}"
