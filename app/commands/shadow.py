"""`pickwatch shadow`: pairs for the gate, from traffic that is already recorded."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from pickwatch.collector.content.sources import read_traffic
from pickwatch.collector.conventions import Conventions
from pickwatch.collector.pull.connectors import period_of
from pickwatch.collector.pull.source import Period
from pickwatch.commands import shadowing
from pickwatch.commands.candidates import Address
from pickwatch.commands.gate import exit_with
from pickwatch.commands.reading import Alpha, Json
from pickwatch.commands.recorded import write_source
from pickwatch.commands.shadowing import announce, fill, locked, log_files, pairs_of, say, say_each
from pickwatch.events.atomic import replacing
from pickwatch.events.errors import BadInputError
from pickwatch.monitor.config import Rules
from pickwatch.workbench.logs import read_labels
from pickwatch.workbench.output_file import job_of
from pickwatch.workbench.records import as_document
from pickwatch.workbench.replay.loading import digest
from pickwatch.workbench.shadow.changes import Changes, read_changes
from pickwatch.workbench.shadow.pairs import Pair
from pickwatch.workbench.shadow.replies import Replies
from pickwatch.workbench.shadow.running import Shadow
from pickwatch.workbench.shadow.settings import REPLIES_FILE, SETTINGS_FILE, Settings


@Parameter(name="*", group="Candidate")
@dataclass(frozen=True, kw_only=True)
class Candidate(Address):
    model: str | None = None
    """The model to ask for, in place of the recorded one."""
    tools: Path | None = None
    """A JSON list of tools in OpenAI's format, which replaces the recorded one."""
    add_tools: tuple[Path, ...] = ()
    """More tools: such a list, or an MCP server's reply to tools/list. It may be repeated."""
    system: Path | None = None
    """A text file that replaces the system prompt."""
    request: Annotated[str | None, Parameter(json_dict=False)] = None
    """A JSON object of fields to set in each request. A null removes the field."""

    def changes(self, renamed: dict[str, str]) -> Changes:
        files = self.tools, self.add_tools, self.system
        return read_changes(
            self.model, *files, self.request, needs_tools=self.function is None, renamed=renamed
        )


@Parameter(name="*", group="Traffic")
@dataclass(frozen=True, kw_only=True)
class Traffic:
    baseline: str | None = None
    """The recorded tag to compare with, if there are several."""
    selector: str | None = None
    """The recorded selector, if there are several."""
    since: str | None = None
    """For Phoenix and Langfuse, the first start time: a time, a date in UTC, or an age such as 24h."""
    until: str | None = None
    """For Phoenix and Langfuse, the start time to stop before."""
    skill_tools: dict[str, str] = field(default_factory=dict)
    """A tool that loads a skill, and the argument that names it, as for `serve`."""
    only_rebuilt: bool = False
    """Leave out the calls that cannot be rebuilt. The verdict then says nothing of calls like them."""


@Parameter(name="*", group="Spending")
@dataclass(frozen=True, kw_only=True)
class Spending(shadowing.Spending):
    dry_run: bool = False
    """Say how many calls and tokens it would take, and make none."""
    all: bool = False
    """Go on when more pairs are not needed."""
    resume: bool = False
    """Keep the replies of a run that finished. Pass it only if the model and its data have not changed."""


def shadow(
    sources: Annotated[list[str], Parameter(allow_leading_hyphen=False)],
    /,
    *,
    tag: str,
    out: Path,
    candidate: Candidate | None = None,
    traffic: Traffic | None = None,
    spending: Spending | None = None,
    delta: float = 0.02,
    alpha: Alpha = 0.05,
    renamed: tuple[str, ...] = (),
    force: bool = False,
    json: Json = False,
) -> None:
    """Put recorded model calls to a candidate, compare the picks, and exit as `gate` does. No tool is run.

    Example: pickwatch shadow calls --endpoint http://localhost:8080/v1 --tools new.json --tag v2 --out v2

    Args:
        sources: A folder from `serve --record`, trace files, phoenix:PROJECT or langfuse:[ENVIRONMENT].
        tag: The candidate's name.
        out: The folder for before.jsonl and after.jsonl. A run that was cut short goes on from what is there.
        delta: The largest rise in ε that may ship.
        renamed: A tool that has a new name, as OLD=NEW. It may be repeated.
        force: Overwrite the logs of another candidate.
    """
    candidate, traffic, spending = candidate or Candidate(), traffic or Traffic(), spending or Spending()
    Conventions(tag=tag)  # which checks it
    changes = candidate.changes(Rules(delta=delta, alpha=alpha, renamed=renamed).new_names)
    callee = candidate.connect(spending.timeout, traffic.skill_tools)
    settings = Settings(
        tag=tag,
        baseline=traffic.baseline,
        selector=traffic.selector,
        only_rebuilt=traffic.only_rebuilt,
        delta=delta,
        alpha=alpha,
        renamed=renamed,
        tools=changes.tools,
        added_tools=changes.added_tools,
        fields=changes.fields,
        system=str(candidate.system.resolve()) if candidate.system else None,
        system_digest=digest(changes.system),
    )
    identity, period = digest([tag, callee.identity]), period_of(traffic.since, traffic.until)
    judge = settings.judge(list(read_labels((), out)), alpha)
    pairs = _pairs(sources, period, traffic, changes, identity)
    job = job_of("shadow", tag=tag, candidate=digest([identity, settings.candidate]))
    files = log_files(out, job, force=force)
    if spending.dry_run:
        announce(_run_in(out, pairs, tag, spending), callee.name)
        return
    with locked(out):
        run = _run_in(out, pairs, tag, spending)
        announce(run, callee.name)
        write_source(out, sources, period, traffic.skill_tools, changes)
        with replacing(out / SETTINGS_FILE) as file:
            file.writelines(as_document(settings))
        result = fill(files, run, callee, judge, None if spending.all else run.has_enough, spending)
        if run.is_finished(result):
            run.replies.finish()
    exit_with(result, json=json)


def _run_in(folder: Path, pairs: list[Pair], tag: str, spending: Spending) -> Shadow:
    run = Shadow(pairs, tag, Replies(folder / REPLIES_FILE), spending.budget())
    if run.replies.are_finished and not spending.resume:
        if any(pair.key in run.replies for pair in pairs):
            say("the last run finished, and the model may have changed since. If it has not, pass --resume")
        run.replies.start_over()
    elif not spending.resume:
        run.doubt_earlier_replies()
    return run


def _pairs(
    sources: list[str], period: Period, traffic: Traffic, changes: Changes, identity: str
) -> list[Pair]:
    spans = read_traffic(sources, period, Conventions(skill_tools=traffic.skill_tools))
    drawn = spans.draw(tag=traffic.baseline, selector=traffic.selector)
    pairs = pairs_of(drawn.calls, changes, identity, only_rebuilt=False)
    rebuilt = [pair for pair in pairs if pair.request is not None]
    say(f"drew one call from each of {len(pairs):,} conversations, and rebuilt {len(rebuilt):,}")
    say_each("left out before the draw", drawn.left_out)
    say_each(
        "could not be rebuilt", Counter(str(pair.call.problem) for pair in pairs if pair.request is None)
    )
    for remark in (*spans.refusals[:1], *changes.notes_on(drawn.calls)):
        say(remark)
    if not rebuilt:
        raise BadInputError("no recorded call could be rebuilt")
    if len(rebuilt) < len(pairs) and not traffic.only_rebuilt:
        say("calls that could not be rebuilt count against ALLOW, unless you pass --only-rebuilt")
    return rebuilt if traffic.only_rebuilt else pairs
