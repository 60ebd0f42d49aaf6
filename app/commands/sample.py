import sys
from collections import Counter
from itertools import chain
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from pickwatch.collector.client.push import contents_of
from pickwatch.collector.client.sidecar import Client
from pickwatch.commands.options import ReadPort
from pickwatch.events.errors import BadInputError
from pickwatch.events.identity import END_OF_RUN
from pickwatch.events.links import check_link
from pickwatch.events.model import DEFAULT_SELECTOR, UNTAGGED, Decision, Disagreement
from pickwatch.events.sheets import worksheet
from pickwatch.events.sheets.tables import is_table
from pickwatch.monitor.pipeline.outcome import Outcome
from pickwatch.monitor.sampling import MAX_SAMPLE, USUAL_SAMPLE
from pickwatch.monitor.verdicts.wording import printable
from pickwatch.settings import METRICS_ADDRESS
from pickwatch.workbench.analysis.gate import disagreements
from pickwatch.workbench.logs import Log, read_labels, read_logs, run
from pickwatch.workbench.output_file import OutputFile

_OF_RUNS = (
    " A row that ends a run is correct only if every step was right, and so was stopping there."
    " Its target is what should have come next."
)
_Sheet = tuple[worksheet.Items, str]  # its rows, and what to do with them


def sample(
    log: Path | None = None,
    after: Path | None = None,
    /,
    *,
    paired: bool = False,
    baseline: str | None = None,
    labels: list[Path] | None = None,
    renamed: list[str] | None = None,
    tag: str | None = None,
    n: Annotated[int | None, Parameter(name=["-n", "--n"])] = None,
    selector: str | None = None,
    out: Path = Path("-"),
    link: Annotated[str | None, Parameter(env_var="PICKWATCH_LINK")] = None,
    seed: int | None = None,
    unanswered: bool = False,
    runs: bool = False,
    jsonl: bool = False,
    force: bool = False,
    server: ReadPort = METRICS_ADDRESS,
) -> None:
    """Draw decisions at random into a worksheet, or list the queries on which two versions disagree.

    Example: pickwatch sample --tag v2 --out sheet.csv

    Example: pickwatch sample before.jsonl after.jsonl --paired --out sheet.csv

    Args:
        log: A log to draw from, or - for standard input. By default, the running sidecar.
        after: The candidate's log, with --paired. The first is then the baseline's, or a folder of pairs.
        paired: List the open disagreements, in the order to answer.
        baseline: With --paired, the tag to compare with.
        labels: With --paired, a file of labels or a filled sheet. Its queries are not asked again.
        renamed: With --paired, a tool that has a new name, as OLD=NEW.
        tag: The tag to draw from. A log needs none.
        n: How many rows. By default every disagreement, or up to 200 decisions, which a sidecar splits
            between the tag and its baseline as the verdict needs.
        selector: Only this selector.
        out: The worksheet, as .csv or .jsonl. By default, CSV on standard output.
        link: The address of a trace, with {trace_id}, {span_id} or {event_id} in it.
        seed: Makes the draw repeatable.
        unanswered: List again the decisions that the sidecar drew before and that still have no label.
        runs: Ask the sidecar for whole runs. Each row is a closing answer, and speaks for all its steps.
        jsonl: Write JSONL, whatever --out is called.
        force: Replace --out if it exists.
    """
    if n is not None and n < 1:
        raise BadInputError(f"-n must be at least 1, not {n}")
    if link is not None:
        check_link(link)
    if str(out) != "-" and out.suffix.lower() not in (".csv", ".jsonl") and not jsonl:
        raise BadInputError("--out must end in .csv or .jsonl")
    paired = paired or (log is not None and log.is_dir())
    if not paired and (after or baseline or labels or renamed):
        raise BadInputError("a second log, --baseline, --labels and --renamed need --paired")
    if runs and (paired or log is not None):
        raise BadInputError("--runs draws from a sidecar, and not from logs or pairs")
    inputs = {"log": log, "candidate's log": after} | {f"file {path}": path for path in labels or ()}
    sheet = OutputFile(out, job=None, force=force, inputs=inputs)
    if paired and log is not None:
        logs = read_logs(log, after, selector=selector, baseline=baseline, current=tag)
        listed = disagreements(*logs, labels=read_labels(labels or (), log), renamed=renamed or ())
        rows, advice = _of_disagreements(listed[:n], "give it to `pickwatch gate --labels`")
    elif log is not None:
        n = n or USUAL_SAMPLE
        rows, advice = _of_decisions(_from_log(log, tag, selector, n, seed), n)
    elif tag is None:
        raise BadInputError("name a --tag to draw from the sidecar, or a log to draw from")
    elif labels or renamed:
        raise BadInputError("a sidecar goes by its own labels and --renamed, so these need logs")
    elif paired:
        listed = Client(server).disagreements(tag, n or MAX_SAMPLE, selector, baseline)
        rows, advice = _of_disagreements(listed, "send it with `pickwatch push`")
    else:
        drawn = Client(server).sample(tag, n, selector, seed, unanswered=unanswered, runs=runs)
        rows, advice = _of_decisions(drawn, n)
    write = worksheet.as_jsonl if jsonl or not (str(out) == "-" or is_table(out)) else worksheet.as_csv
    sheet.write([write(rows, link)])
    print(advice, file=sys.stderr)


def _of_decisions(drawn: list[Decision], n: int | None) -> _Sheet:
    if not drawn:
        raise BadInputError(
            "there is no decision with that tag and selector that would count and still needs a label"
        )
    tags = sorted(Counter(each.tag or UNTAGGED for each in drawn).items())
    split = "" if n else f" ({', '.join(f'{count:,} of {printable(tag)}' for tag, count in tags)})"
    return drawn, (
        f"Drew {len(drawn):,} decisions{split}{', which is all there are' if len(drawn) < (n or 0) else ''}."
        " From the top, put yes or no in `correct`, or the right name in `target`."
        + _OF_RUNS * any((each.event_id or "").endswith(END_OF_RUN) for each in drawn)
        + " Then send the sheet with `pickwatch push`."
    )


def _of_disagreements(listed: list[Disagreement], then: str) -> _Sheet:
    advice = (
        f"Listed {len(listed):,} disagreements. From the top, put the right name in `target`: `a | b` if"
        f" either will do, `a + b` if both calls are needed, or {worksheet.NOTHING}."
        f" After every ten or so, {then}, until there is a verdict."
    )
    return listed, advice if listed else "No disagreement is open."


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
