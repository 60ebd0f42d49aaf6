import signal
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from pickwatch.collector.client.sidecar import Client
from pickwatch.collector.conventions import Conventions
from pickwatch.collector.pull.connectors import adjusted, period_of
from pickwatch.collector.pull.following import Follower
from pickwatch.collector.pull.labelling import Sheet
from pickwatch.collector.pull.langfuse import ApiVersion, Langfuse
from pickwatch.collector.pull.phoenix import Phoenix
from pickwatch.collector.pull.pulling import OVERLAP, Progress, Puller
from pickwatch.collector.pull.source import Source, rfc3339
from pickwatch.commands.options import WritePort
from pickwatch.events.errors import BadInputError, UnavailableError
from pickwatch.events.jsonl import decision_line
from pickwatch.events.sheets.answers import drawn_rows
from pickwatch.events.sheets.worksheet import CORRECT
from pickwatch.monitor.config import HOUR, WEEK, Duration
from pickwatch.settings import HTTP_ADDRESS
from pickwatch.workbench.output_file import OutputFile, job_of

_PROBLEMS_SHOWN = 20
Names = Annotated[tuple[str, ...], Parameter(consume_multiple=True, show_default=False)]


@Parameter(name="*", group="Pulling")
@dataclass(frozen=True, kw_only=True)
class Pulling:
    since: str | None = None
    """The first start time: 2026-11-01T00:00:00Z, a date in UTC, or an age such as 24h."""
    until: str | None = None
    """The start time to stop before."""
    out: Path | None = None
    """Write decisions to this JSONL file, or - for standard output, and not to the sidecar."""
    force: bool = False
    """Replace --out, whatever it holds."""
    server: WritePort = HTTP_ADDRESS
    pool_size: int | None = None
    """The number of tools, for spans that do not list them."""
    labels_only: bool = False
    """Send only annotations, to a sidecar that has the spans by OTLP."""
    worksheet: Path | None = None
    """A sheet from `pickwatch sample`. People's answers on its decisions are gold."""
    answer: str = CORRECT
    """The name of the annotation that answers the sheet."""
    allow_gaps: bool = False
    """Take the answers that follow a skipped row too. Skipping hard rows biases ε."""
    follow: bool = False
    """Keep feeding the sidecar until interrupted."""
    cursor: Path | None = None
    """Where --follow keeps its place. By default, a file in this folder."""
    interval: Duration = Duration("30s")  # noqa: RUF009
    """How often --follow looks for spans."""
    overlap: Duration = OVERLAP
    """The longest that a trace runs, plus the longest that the backend takes to show it."""
    label_interval: Duration = Duration("5m")  # noqa: RUF009
    """How often --follow looks for annotations."""
    lookback: Duration = WEEK
    """How old a span may be for --follow to see a new annotation on it."""

    def __post_init__(self) -> None:
        if self.out is not None and (self.follow or self.labels_only):
            raise BadInputError("--follow and --labels-only feed a sidecar, so they take no --out")
        if self.out is not None and self.out.suffix == ".gz":
            raise BadInputError("--out is written as plain text, so its name cannot end in .gz")
        if self.follow and self.until is not None:
            raise BadInputError("--follow has no end, so it takes no --until")
        if not (self.interval and self.overlap):
            raise BadInputError("--interval and --overlap must be above zero")


Spans = Annotated[Conventions | None, Parameter(name="*", group="Spans")]
pull = App(name="pull", help="Read decisions and labels out of Langfuse or Phoenix.")


@pull.command
def langfuse(
    *,
    host: str | None = None,
    api: ApiVersion = "v2",
    type: Names = (),
    environment: str | None = None,
    pulling: Pulling | None = None,
    conventions: Spans = None,
) -> None:
    """Read observations and scores, with the keys in LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY.

    Example: pickwatch pull langfuse --since 2026-11-01T00:00:00Z --tag v7 --out events.jsonl

    Args:
        host: By default LANGFUSE_BASE_URL or LANGFUSE_HOST, else Langfuse Cloud in the EU.
        api: v1 for self-hosted Langfuse 3.
        type: Only observations of these types, such as GENERATION.
        environment: Only observations of this environment.
    """
    _run(Langfuse(host, api=api, types=type, environment=environment), pulling or Pulling(), conventions)


@pull.command
def phoenix(
    *,
    project: str = "default",
    base_url: str | None = None,
    span_kind: Names = (),
    service: str | None = None,
    pulling: Pulling | None = None,
    conventions: Spans = None,
) -> None:
    """Read spans and annotations, with the key in PHOENIX_API_KEY if Phoenix asks for one.

    Example: pickwatch pull phoenix --project my-agent --since 24h --out events.jsonl

    Args:
        project: Its name or id.
        base_url: By default PHOENIX_BASE_URL, else http://localhost:6006.
        span_kind: Only spans of these kinds, such as LLM.
        service: The service in selector names, which Phoenix does not keep. By default, the project.
    """
    _run(Phoenix(project, base_url, span_kinds=span_kind, service=service), pulling or Pulling(), conventions)


def _run(source: Source, options: Pulling, conventions: Conventions | None) -> None:
    period = period_of(options.since, options.until)
    rows = drawn_rows(options.worksheet) if options.worksheet else ()
    sheet = Sheet(rows, options.answer, options.allow_gaps)
    puller = Puller(source, adjusted(conventions, None, options.pool_size), sheet, options.overlap)
    if options.follow:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            _follow(puller, options, time.time() - options.overlap if period.since is None else period.since)
        return
    if options.out is None:
        client = Client(options.server)
        puller.feed(period, client, labels_only=options.labels_only)
        result = f"fed {client.url}"
    else:
        job = job_of("pull", source.place, since=options.since, until=options.until)
        with OutputFile(
            options.out, job, force=options.force, inputs={"sheet": options.worksheet}
        ).open() as file:
            decisions = puller.decisions(period)
            file.writelines(map(decision_line, decisions))
        result = f"wrote {len(decisions):,} decisions"
    progress = puller.progress
    labels = ", ".join(f"{n:,} {source}" for source, n in sorted(progress.labels.items())) or "none"
    for line in (f"scanned {progress.scanned:,} spans and {result}; labels: {labels}", *_remarks(progress)):
        _say(line)
    if progress.problems:
        sys.exit(1)


def _follow(puller: Puller, options: Pulling, since: float) -> None:
    follower = Follower(
        puller, Client(options.server), options.cursor, since, labels_only=options.labels_only
    )
    _say(f"following from {rfc3339(int(follower.cursor.through))}, with the cursor in {follower.path}")
    labels_due = 0.0
    said: dict[str, float] = {}
    while True:
        now = time.time()
        try:
            follower.poll_spans(now)
            if now >= labels_due:
                follower.poll_labels(now - options.lookback)
                labels_due = now + options.label_interval
        except UnavailableError as error:
            _say(f"{error}; will try again")
        # Each poll meets the same bad records again, and once an hour is enough to hear of them.
        said = {remark: when for remark, when in said.items() if when > now - HOUR}
        for remark in _remarks(puller.progress):
            if remark not in said:
                said[remark] = now
                _say(remark)
        puller.progress = Progress()
        time.sleep(options.interval)


def _remarks(progress: Progress) -> list[str]:
    remarks = progress.problems[:_PROBLEMS_SHOWN]
    if hidden := len(progress.problems) - len(remarks):
        remarks.append(f"and {hidden:,} more problems")
    if progress.unread:
        names = ", ".join(map(repr, sorted(progress.unread)[:_PROBLEMS_SHOWN]))
        remarks.append(f"left out annotations that are neither right nor wrong: {names} (see --evaluations)")
    return remarks


def _say(message: str) -> None:
    print(f"pickwatch: {message}", file=sys.stderr, flush=True)
