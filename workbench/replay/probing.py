"""Runs probes against an agent, and writes their results onto a log."""

import time
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from pickwatch.events.atomic import append_lines
from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import decision_line, read_lines
from pickwatch.events.model import (
    DEFAULT_SELECTOR,
    UNTAGGED,
    Decision,
    Label,
    Target,
    acceptable,
    target_name,
)
from pickwatch.events.records import Answer, parse_record
from pickwatch.workbench.inputs import without_scores
from pickwatch.workbench.output import write_lines
from pickwatch.workbench.output_file import is_same_file
from pickwatch.workbench.replay.calling import TIMEOUT
from pickwatch.workbench.replay.cases import Case, Grader
from pickwatch.workbench.replay.harness import Agent, Attempt, attempts, mark_forced
from pickwatch.workbench.replay.hooks import Run

Status = Literal["ok", "pin_unused", "ungraded", "error"]
Line = tuple[str, Decision | Label | None]
_PROBE = "probe:"


@dataclass(frozen=True)
class ProbeResult:
    """`forced_ok` is the grade if the status is `ok`, false if it is `error`, and otherwise None."""

    query_id: str
    target: Target
    status: Status
    forced_ok: bool | None = None
    error: str | None = None
    tag: str | None = None
    selector: str | None = None

    def as_decision(self) -> Decision:
        """A forced pick that carries the result, so it needs no earlier line to be joined to.

        A probe with no result is `unmatched`, so that ALLOW cannot rest on leaving it out.
        """
        probe = Decision(None, event_id=f"{_PROBE}{self.query_id}", tag=self.tag, selector=self.selector)
        if self.forced_ok is None:
            # Dated, so that it yields to the undated line of a later run, whose time is when it is read.
            return replace(probe, target=self.target, unmatched=True, ts=time.time())
        chosen, *others = acceptable(self.target)
        pick = replace(probe, chosen=chosen, also_chosen=tuple(others), query_id=self.query_id)
        return replace(pick, forced=True, forced_ok=self.forced_ok)


def run_probes(
    cases: Iterable[Case],
    agent: Agent,
    grade: Grader | None = None,
    *,
    workers: int = 1,
    timeout: float = TIMEOUT,
    selector: str | None = None,
) -> list[ProbeResult]:
    """Run each case with its target pinned: in every hook, or in those that are named `selector`."""
    return list(probe_each(cases, agent, grade, workers=workers, timeout=timeout, selector=selector))


def probe_each(
    cases: Iterable[Case],
    agent: Agent,
    grade: Grader | None,
    *,
    workers: int,
    timeout: float,
    selector: str | None,
) -> Generator[ProbeResult]:
    jobs = [(case, Run(_pin_of(case), selector, mark_forced)) for case in cases]
    return (_result(each) for each in attempts(jobs, agent, grade, workers=workers, timeout=timeout))


def merge_results(decisions: Iterable[Decision], results: Iterable[ProbeResult]) -> list[Decision]:
    """The decisions, with `forced_ok` on those that were probed, and then a line for each other probe."""
    merger = _Merger(results)
    kept = [each for each in decisions if not merger.supersedes(each)]
    merged = [each if (ok := merger.place(each)) is None else replace(each, forced_ok=ok) for each in kept]
    return merged + merger.unplaced()


def merge_file(log: str | Path, results: Iterable[ProbeResult], out: str | Path) -> None:
    """`merge_results` from one file to another. If they are one file, the results are appended to it."""
    if is_same_file(Path(log), Path(out)):
        append_results(Path(log), results)
    else:
        write_lines(out, merged_lines(log_lines(log), results))


def append_results(log: Path, results: Iterable[ProbeResult]) -> None:
    """A log is never rewritten, since an agent may be adding to it."""
    if lines := b"".join(decision_line(each.as_decision()) for each in results):
        append_lines(log, lines)


def probed_query(decision: Decision) -> str | None:
    """The query of a line that `as_decision` made."""
    event_id = decision.event_id or ""
    return event_id.removeprefix(_PROBE) if event_id.startswith(_PROBE) else None


def log_lines(path: str | Path) -> Iterator[Line]:
    """Each line as it was written, with its decision or label. A worksheet's blank row has neither."""

    def parse(text: str) -> Line:
        record = parse_record(text)
        if isinstance(record, Decision):
            return text, without_scores(record)
        return text, record.label if isinstance(record, Answer) else record

    return (line for _, line in read_lines(path, parse))


def merged_lines(lines: Iterable[Line], results: Iterable[ProbeResult]) -> Iterator[bytes]:
    """Every field but `forced_ok` stays as it was written."""
    merger = _Merger(results)
    for text, record in lines:
        if isinstance(record, Decision) and merger.supersedes(record):
            continue
        if isinstance(record, Decision) and (ok := merger.place(record)) is not None:
            fields = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
            yield msgspec.json.encode({**fields, "forced_ok": ok}) + b"\n"
        else:
            yield text.rstrip().encode() + b"\n"
    yield from map(decision_line, merger.unplaced())


def _pin_of(case: Case) -> str:
    if not case.target:
        raise BadInputError(f"query {case.query_id!r} has no target to pin")
    return acceptable(case.target)[0]


def _result(attempt: Attempt) -> ProbeResult:
    case, ok = attempt.case, attempt.ok
    status: Status = "ungraded" if ok is None else "ok"
    if attempt.error and ok is False:
        status = "error"
    elif not attempt.run.pinned:
        status, ok = "pin_unused", None
    return ProbeResult(case.query_id, case.target or (), status, ok, attempt.error, case.tag, case.selector)


class _Merger:
    """Finds the results that belong to a line of a log."""

    def __init__(self, results: Iterable[ProbeResult]) -> None:
        self._by_query: dict[str | None, list[ProbeResult]] = {}
        self._placed: set[ProbeResult] = set()
        for result in results:
            self._by_query.setdefault(result.query_id, []).append(result)

    def place(self, decision: Decision) -> bool | None:
        """The `forced_ok` that goes on this line."""
        result = self._result_for(decision.query_id, decision)
        if result is None or result.forced_ok is None:
            return None
        self._placed.add(result)
        return result.forced_ok

    def unplaced(self) -> list[Decision]:
        """A line of its own for each other result, such as one whose target came in a label."""
        return [each.as_decision() for each in chain(*self._by_query.values()) if each not in self._placed]

    def supersedes(self, decision: Decision) -> bool:
        """Whether the line stands for an earlier probe that had no result, and has now been run again."""
        return decision.unmatched and self._result_for(probed_query(decision), decision) is not None

    def _result_for(self, query_id: str | None, decision: Decision) -> ProbeResult | None:
        # A query recurs across tags, and what one version did says nothing of another.
        for result in self._by_query.get(query_id, ()):
            if (
                target_name(result.target) == target_name(decision.target or ())
                and result.tag in (None, decision.tag or UNTAGGED)
                and result.selector in (None, decision.selector or DEFAULT_SELECTOR)
            ):
                return result
        return None
