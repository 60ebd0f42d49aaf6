"""Where `review` and `judge` find two versions' picks, and the conversations behind them."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import msgspec
from cyclopts import Parameter
from msgspec import Struct

from pickwatch.collector.content.calls import Traffic
from pickwatch.collector.content.sources import is_backend, read_traffic
from pickwatch.collector.conventions import Conventions
from pickwatch.collector.pull.source import Period
from pickwatch.events.atomic import replacing
from pickwatch.events.calls import Json
from pickwatch.events.errors import BadInputError
from pickwatch.monitor.config import Rules
from pickwatch.workbench.logs import AFTER_FILE, BEFORE_FILE, Log, Records, read_labels, read_logs
from pickwatch.workbench.records import as_document
from pickwatch.workbench.replay.cases import read_cases
from pickwatch.workbench.review.conversations import Conversations, Queries, Recorded
from pickwatch.workbench.review.from_logs import LogPairs
from pickwatch.workbench.shadow.changes import Changes, read_changes

SOURCE_FILE = "source.json"
_NO_TEXT = "say where the conversations are, with --queries or --recording"


class Source(Struct, frozen=True):
    """A folder of pairs holds no content, so that it can be passed around. This says where that is."""

    schema: Literal["source/v1"] = "source/v1"
    sources: Sequence[str] = ()
    period: Period = Period()
    skill_tools: dict[str, str] = {}
    tools: Sequence[Json] = ()  # the candidate's

    def read(self, traces: Set[str] | None = None) -> Traffic:
        return read_traffic(self.sources, self.period, Conventions(skill_tools=self.skill_tools), traces)


def write_source(
    folder: Path, sources: Sequence[str], period: Period, skill_tools: Mapping[str, str], changes: Changes
) -> None:
    places = [each if is_backend(each) else str(Path(each).resolve()) for each in sources]
    tools = [*(changes.tools or ()), *changes.added_tools]
    with replacing(folder / SOURCE_FILE) as file:
        file.writelines(as_document(Source("source/v1", places, period, dict(skill_tools), tools)))


def is_pairs(path: Path) -> bool:
    return (path / BEFORE_FILE).is_file()


@Parameter(name="*", group="Conversations")
@dataclass(frozen=True, kw_only=True)
class Content:
    queries: Path | None = None
    """The queries of two logs, as `replay` takes them."""
    recording: tuple[str, ...] = ()
    """A folder from `serve --record`, or a trace file. A folder from `shadow` knows its own."""
    tools: tuple[Path, ...] = ()
    """More tools to show, in a file as for `shadow`. It may be repeated."""
    skill_tools: dict[str, str] | None = None
    """A tool that loads a skill, and the argument that names it, as for `serve`."""

    def source(self, folder: Path | None = None) -> Source:
        known = Source()
        if folder is not None and (path := folder / SOURCE_FILE).is_file():
            try:
                known = msgspec.json.decode(path.read_bytes(), type=Source)
            except ValueError as error:
                raise BadInputError(f"{path} is not as `shadow` wrote it: {error}") from None
        return Source(
            sources=self.recording or known.sources,
            period=known.period if not self.recording else Period(),
            skill_tools=self.skill_tools or known.skill_tools,
            tools=[
                *known.tools,
                *read_changes(None, None, self.tools, None, None, needs_tools=False).added_tools,
            ],
        )

    def conversations(self, folder: Path | None) -> Conversations:
        source = self.source(folder)
        if self.queries is not None:
            return Queries(read_cases(self.queries), source.tools)
        if not source.sources:
            raise BadInputError(_NO_TEXT)
        for each in source.sources:
            if not (is_backend(each) or Path(each).exists()):
                raise BadInputError(f"{each} is not there: {_NO_TEXT}")
        return Recorded(source.read, source.tools)


@Parameter(name="*", group="Comparison, as for `gate`")
@dataclass(frozen=True, kw_only=True)
class Comparing:
    delta: float = 0.02
    """The largest rise in ε that may ship."""
    alpha: float = 0.05
    """One minus the confidence."""
    labels: tuple[Path, ...] = ()
    """Labels from elsewhere, whose queries are not asked again. It may be repeated."""
    renamed: tuple[str, ...] = ()
    """A tool that has a new name, as OLD=NEW. It may be repeated."""
    block_regressed_targets: bool = False
    """BLOCK when any one target got worse."""
    trust: tuple[str, ...] = ()
    """Overrule this kind of objection. It may be repeated."""
    selector: str | None = None
    """Only this selector."""
    baseline: str | None = None
    """The tag to compare with."""
    tag: str | None = None
    """The candidate's tag."""

    def pairs(self, before: Path, after: Path | None, also: Sequence[Path] = ()) -> LogPairs:
        """`also` are more files of labels, which come first."""
        if before.is_dir() and not is_pairs(before):
            raise BadInputError(
                f"{before} has no {BEFORE_FILE}, so it is not a folder from `pickwatch shadow`"
            )
        logs = [before / BEFORE_FILE, before / AFTER_FILE] if before.is_dir() else [before, after or before]
        labels = [*also, *self.labels]
        if missing := [each for each in (*logs, *labels) if not each.is_file()]:
            raise BadInputError(f"{missing[0]} is not a file")
        rules = Rules(
            delta=self.delta,
            alpha=self.alpha,
            paired=("*",),
            renamed=self.renamed,
            block_regressed_targets=self.block_regressed_targets,
            trust=tuple(f"*:{kind}" for kind in self.trust),
        )
        return LogPairs(partial(self._read, before, after, labels), [*logs, *labels], rules)

    def _read(self, before: Path, after: Path | None, labels: Sequence[Path]) -> tuple[Log, Log, Records]:
        logs = read_logs(before, after, selector=self.selector, baseline=self.baseline, current=self.tag)
        return *logs, read_labels(labels)
