import sys
from pathlib import Path

from pickwatch.collector.client.push import Report, push_file
from pickwatch.collector.client.sidecar import Client
from pickwatch.commands.options import WritePort
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import LabelSource
from pickwatch.settings import HTTP_ADDRESS


def push(
    *files: Path,
    server: WritePort = HTTP_ADDRESS,
    tag: str | None = None,
    selector: str | None = None,
    label_source: LabelSource | None = None,
    csv: bool = False,
    allow_gaps: bool = False,
) -> None:
    """Send decisions, labels or a filled worksheet to a running sidecar. Sending one again changes nothing.

    Example: pickwatch push before.jsonl after.jsonl.gz sheet.csv

    Args:
        files: JSONL, a JSON array or CSV, plain or gzipped, or - for standard input. A line without `chosen`
            is a label.
        tag: The tag of lines that have none.
        selector: The selector of lines that have none.
        label_source: The source of labels that state none: gold if they cover every decision or a random
            sample, and feedback if someone chose what to report.
        csv: Read a table, whatever the file is called and wherever its header is.
        allow_gaps: Send the answers that follow a skipped row too. Skipping hard rows biases ε.
    """
    if not files:
        raise BadInputError("name a file to push, or - for standard input")
    client, is_whole = Client(server), True
    for file in files:
        defaults = {"tag": tag, "selector": selector}
        report = push_file(
            file, client, defaults, as_table=csv, allow_gaps=allow_gaps, label_source=label_source
        )
        print(f"{file}: {_totals(report)}", flush=True)
        for error in report.errors:
            print(f"{file}, {error}", file=sys.stderr)
        is_whole = is_whole and not (report.refused or report.held)
    if not is_whole:
        sys.exit(1)


def _totals(report: Report) -> str:
    rows = {"left blank": report.blank, "held back": report.held}
    totals = {"accepted": report.accepted, "refused": report.refused} | {k: n for k, n in rows.items() if n}
    return ", ".join(f"{n:,} {what}" for what, n in totals.items())
