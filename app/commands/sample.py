import sys
from itertools import chain
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from pickwatch.collector.client.push import contents_of
from pickwatch.collector.client.sidecar import Client
from pickwatch.commands.options import ReadPort
from pickwatch.events import worksheet
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import DEFAULT_SELECTOR, UNTAGGED, Decision
from pickwatch.events.tables import is_table
from pickwatch.monitor.pipeline.outcome import Outcome
from pickwatch.settings import METRICS_ADDRESS
from pickwatch.workbench.logs import Log, run
from pickwatch.workbench.output_file import OutputFile


def sample(
    log: Path | None = None,
    /,
    *,
    tag: str | None = None,
    n: Annotated[int, Parameter(name=["-n", "--n"])] = 200,
    selector: str | None = None,
    out: Path = Path("-"),
    link: Annotated[str | None, Parameter(env_var="PICKWATCH_LINK")] = None,
    seed: int | None = None,
    unanswered: bool = False,
    jsonl: bool = False,
    force: bool = False,
    server: ReadPort = METRICS_ADDRESS,
) -> None:
    """Draw decisions at random into a worksheet. Filled in and pushed, it gives gold labels.

    Example: pickwatch sample --tag v2 -n 200 --out sheet.csv

    Args:
        log: A log to draw from, or - for standard input. By default, the running sidecar.
        tag: The tag to draw from. A log needs none.
        n: How many decisions to draw.
        selector: Only this selector.
        out: The worksheet, as .csv or .jsonl. By default, CSV on standard output.
        link: The address of a trace, with {trace_id}, {span_id} or {event_id} in it.
        seed: Makes the draw repeatable.
        unanswered: List again the decisions that the sidecar drew before and that still have no label.
        jsonl: Write JSONL, whatever --out is called.
        force: Replace --out if it exists.
    """
    if n < 1:
        raise BadInputError(f"-n must be at least 1, not {n}")
    if link is not None:
        worksheet.check_link(link)
    if str(out) != "-" and out.suffix.lower() not in (".csv", ".jsonl") and not jsonl:
        raise BadInputError("--out must end in .csv or .jsonl")
    sheet = OutputFile(out, job=None, force=force, inputs={"log": log})
    if log is not None:
        drawn = _from_log(log, tag, selector, n, seed)
    elif tag is not None:
        drawn = Client(server).sample(tag, n, selector, seed, unanswered=unanswered)
    else:
        raise BadInputError("name a --tag to draw from the sidecar, or a log to draw from")
    if not drawn:
        raise BadInputError(
            "there is no decision with that tag and selector that would count and still needs a label"
        )
    write = worksheet.as_jsonl if jsonl or not (str(out) == "-" or is_table(out)) else worksheet.as_csv
    sheet.write([write(drawn, link)])
    print(
        f"Drew {len(drawn):,} decisions{'' if len(drawn) == n else ', which is all there are'}."
        " From the top, put yes or no in `correct`, or the right name in `target`."
        " Then send the sheet with `pickwatch push`.",
        file=sys.stderr,
    )


def _from_log(log: Path, tag: str | None, selector: str | None, n: int, seed: int | None) -> list[Decision]:
    with contents_of(log) as contents:
        if contents.report.errors:
            raise BadInputError(f"{log}, {contents.report.errors[0]}")
        wanted, lacking = Log([], selector, tag), set[tuple[str, str, str]]()

        def observe(outcome: Outcome, is_probe: bool) -> None:
            pick, labels = outcome.pick, outcome.labels
            if pick.is_drawn and not (is_probe or (labels and labels.gold)) and wanted.wants(*pick.series):
                lacking.add((pick.selector, pick.tag, pick.event_id))

        run(
            chain(contents.decisions(), contents.labels(), (label for _, label in contents.answers)),
            str(log),
            observe,
        )
        open_ = (
            d
            for d in contents.decisions()
            if (d.selector or DEFAULT_SELECTOR, d.tag or UNTAGGED, d.event_id) in lacking
        )
        return worksheet.random_sample(open_, n, seed)
