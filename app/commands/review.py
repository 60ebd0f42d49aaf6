"""`pickwatch review`: a local page on which people answer what a verdict still needs."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from pickwatch.collector.client.sidecar import Client
from pickwatch.collector.content.folder import recorded_files
from pickwatch.commands.recorded import Comparing, Content
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Decision
from pickwatch.exporters.read_server import ReadServer
from pickwatch.monitor.verdicts.wording import printable
from pickwatch.settings import HTTP_ADDRESS, METRICS_ADDRESS
from pickwatch.workbench.judges.picks.scores import SCORES_FILE, Scores
from pickwatch.workbench.logs import LABELS_FILE
from pickwatch.workbench.output_file import is_same_file
from pickwatch.workbench.review.answers import AnswerFile
from pickwatch.workbench.review.conversations import Conversations, Recorded
from pickwatch.workbench.review.from_sidecar import Live
from pickwatch.workbench.review.session import Session, Subject
from pickwatch.workbench.review.web import ReviewApp

_SIDECAR_SECONDS = 10
_RECORDING_LAG = 30


def review(
    before: Path | None = None,
    after: Path | None = None,
    /,
    *,
    out: Path | None = None,
    judged: Path | None = None,
    port: Annotated[int, Parameter(validator=Number(gte=0, lte=65535))] = 0,
    metrics: Annotated[str | None, Parameter(env_var="PICKWATCH_METRICS")] = None,
    http: Annotated[str | None, Parameter(env_var="PICKWATCH_HTTP")] = None,
    content: Content | None = None,
    comparing: Comparing | None = None,
) -> None:
    """Serve a local page that asks which pick was right, until there is a verdict. It prints the address.

    Example: pickwatch review v2

    Example: pickwatch review before.jsonl after.jsonl --queries queries.jsonl

    Example: pickwatch review --tag v2 --recording calls

    Args:
        before: A folder from `shadow`, or the baseline's log. Leave it out to ask a sidecar about --tag.
        after: The candidate's log.
        out: The file of answers. By default labels.jsonl, in the folder or beside the candidate's log.
        judged: Scores from `pickwatch judge`, to show after each answer. By default judged.jsonl, likewise.
        port: The page's port on 127.0.0.1. By default, a free one.
        metrics: The sidecar's --metrics address, if it is not the default one.
        http: Its --http address, to which answers are sent.
    """
    content, comparing = content or Content(), comparing or Comparing()
    session = open_session(before, after, out, judged, content, comparing, (metrics, http))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with closing(session):
        with suppress(KeyboardInterrupt), serving(session, port) as address:
            print(address, flush=True)
            _say(f"open that address in a browser. Answers go to {session.file.path}. Ctrl-C stops it.")
            threading.Event().wait()
        assessment = session.settled()
        _say(f"{assessment.verdict}. {assessment.reason}")


def open_session(
    before: Path | None,
    after: Path | None,
    out: Path | None,
    judged: Path | None,
    content: Content,
    comparing: Comparing,
    ports: tuple[str | None, str | None] = (None, None),
) -> Session:
    folder = before if before is not None and before.is_dir() else None
    home = folder or (after or before or Path()).parent
    out = out or home / LABELS_FILE
    subject: Subject
    if before is None:
        subject, conversations = _live(content, comparing, *ports)
    else:
        kept = [
            each for each in [home / LABELS_FILE] if folder and each.is_file() and not is_same_file(each, out)
        ]
        subject, conversations = comparing.pairs(before, after, kept), content.conversations(folder)
    inputs = {"baseline's log": before, "candidate's log": after, "file of queries": content.queries}
    inputs |= {f"--labels file {each}": each for each in comparing.labels}
    scores = Scores(judged or home / SCORES_FILE)
    return Session(subject, conversations, AnswerFile(out, inputs), scores.opinion)


@contextmanager
def serving(session: Session, port: int = 0) -> Iterator[str]:
    """Yields the page's address."""
    app = ReviewApp(session)
    with closing(ReadServer(app, "127.0.0.1", port)) as server:
        yield f"http://127.0.0.1:{server.server_port}/{app.secret}/"


def _live(
    content: Content, comparing: Comparing, metrics: str | None, http: str | None
) -> tuple[Subject, Conversations]:
    if comparing.tag is None:
        raise BadInputError("name a folder from `pickwatch shadow`, two logs, or a sidecar's --tag")
    if comparing.labels or comparing.renamed or comparing.trust or comparing.block_regressed_targets:
        raise BadInputError("a sidecar goes by its own labels and settings, so those options need logs")
    if (metrics is None) != (http is None):  # or the answers could go to another sidecar
        raise BadInputError("name both the sidecar's --metrics and its --http address, or neither")
    source, conversations = content.source(), content.conversations(None)
    whole = cache(source.read)

    def recorded() -> list[Decision]:
        # Traces that someone exported may be the ones that went wrong, and would pass for a random sample.
        if (
            not (source.sources and all(recorded_files(Path(each)) for each in source.sources))
            or content.queries
        ):
            raise BadInputError(
                "the selector is not paired, so --recording must be a folder from `serve --record`"
            )
        whole.cache_clear()
        return whole().decisions()

    if content.queries is None:
        conversations = Recorded(
            lambda traces: whole() if whole.cache_info().currsize else source.read(traces),
            source.tools,
            _RECORDING_LAG,
        )
    reader, writer = (
        Client(each, retries=1, timeout=_SIDECAR_SECONDS)
        for each in (metrics or METRICS_ADDRESS, http or HTTP_ADDRESS)
    )
    writer.send_labels([])  # a wrong address or token must show before anyone has answered
    return Live(
        reader, writer, recorded, (comparing.tag, comparing.selector, comparing.baseline)
    ), conversations


def _say(message: str) -> None:
    print(f"pickwatch: {printable(message)}", file=sys.stderr, flush=True)
