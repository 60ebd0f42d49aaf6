"""Prints a result as JSON, or as a headline, a table and sentences."""

from collections.abc import Iterable, Sequence

import msgspec

from pickwatch.monitor.verdicts.wording import percent


def print_json(result: object) -> None:
    print(msgspec.json.encode(result).decode())


def print_table(headline: str, style: str, rows: Sequence[Sequence[str]], sentences: Iterable[str]) -> None:
    """The first row holds the headings. Names from a log must be quoted by `repr`, to disarm escapes."""
    from rich import box  # here, so that --json does not wait for it
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for position, heading in enumerate(rows[0]):
        table.add_column(heading, justify="right" if position else "left")
    for row in rows[1:]:
        table.add_row(*map(Text, row))
    console = Console()
    console.print(Text(headline, style))
    console.print(table)
    for sentence in sentences:
        console.print(Text(sentence), soft_wrap=True)


def percent_or_dash(share: float | None) -> str:
    return "-" if share is None else percent(share)
