"""Runs probes against an agent, and writes their results onto a log."""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import read_lines
from pickwatch.events.model import DEFAULT_SELECTOR, UNTAGGED, Decision, Target, acceptable, target_name
from pickwatch.events.parsing import decision_from
from pickwatch.workbench.inputs import without_scores
from pickwatch.workbench.output import write_lines
from pickwatch.workbench.replay.cases import Case, Grader, matches_expected
from pickwatch.workbench.replay.harness import Agent, Attempt, attempts, mark_forced
from pickwatch.workbench.replay.hooks import Run

Status = Literal["ok", "pin_unused", "ungraded", "error"]
Line = tuple[str, Decision]


@dataclass(frozen=True)
class ProbeResult:
    """Only a probe whose status is `ok` has a `forced_ok`, which may be true or false."""

    query_id: str
    target: Target
    status: Status
    forced_ok: bool | None = None
    error: str | None = None
    tag: str | None = None
    selector: str | None = None

    def as_decision(self) -> Decision:
        """A forced pick that carries the result, so a sidecar needs no earlier decision to join it to."""
        chosen, *others = acceptable(self.target)
        return Decision(
            chosen,
            also_chosen=tuple(others),
            forced=True,
            forced_ok=self.forced_ok,
            query_id=self.query_id,
            event_id=f"probe:{self.query_id}",
            tag=self.tag,
            selector=self.selector,
        )


def run_probes(
    cases: Iterable[Case],
    agent: Agent,
    grade: Grader | None = None,
    *,
    workers: int = 1,
    selector: str | None = None,
) -> list[ProbeResult]:
    """Run each case with its target pinned: in every hook, or in those that are named `selector`."""
    return list(probe_each(cases, agent, grade, workers=workers, selector=selector))


def probe_each(
    cases: Iterable[Case], agent: Agent, grade: Grader | None, *, workers: int, selector: str | None
) -> Generator[ProbeResult]:
    jobs = [(case, Run(_pin_of(case), selector, mark_forced)) for case in cases]
    return (_result(each) for each in attempts(jobs, agent, grade or matches_expected, workers=workers))


def merge_results(decisions: Iterable[Decision], results: Iterable[ProbeResult]) -> list[Decision]:
    """The same decisions, with `forced_ok` on those that were probed."""
    outcome_of = _matcher(results)
    return [each if (ok := outcome_of(each)) is None else replace(each, forced_ok=ok) for each in decisions]


def merge_file(log: str | Path, results: Iterable[ProbeResult], out: str | Path) -> None:
    """`merge_results` from one file to another, or to the same one. Every other field stays as written."""
    write_lines(out, merged_lines(log_lines(log), results))


def log_lines(path: str | Path) -> Iterator[Line]:
    return (line for _, line in read_lines(path, lambda text: (text, without_scores(decision_from(text)))))


def merged_lines(lines: Iterable[Line], results: Iterable[ProbeResult]) -> Iterator[bytes]:
    outcome_of = _matcher(results)
    for text, decision in lines:
        if (ok := outcome_of(decision)) is None:
            yield text.rstrip().encode() + b"\n"
        else:
            fields = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
            yield msgspec.json.encode({**fields, "forced_ok": ok}) + b"\n"


def _pin_of(case: Case) -> str:
    if not case.target:
        raise BadInputError(f"query {case.query_id!r} has no target to pin")
    return acceptable(case.target)[0]


def _result(attempt: Attempt) -> ProbeResult:
    case = attempt.case
    status: Status = "ungraded" if attempt.ok is None else "ok"
    if attempt.error or not attempt.run.pinned:
        status = "error" if attempt.error else "pin_unused"
    ok = attempt.ok if status == "ok" else None
    return ProbeResult(case.query_id, case.target or (), status, ok, attempt.error, case.tag, case.selector)


def _matcher(results: Iterable[ProbeResult]) -> Callable[[Decision], bool | None]:
    by_query: dict[str | None, list[ProbeResult]] = {}
    for result in results:
        if result.forced_ok is not None:
            by_query.setdefault(result.query_id, []).append(result)

    def outcome_of(decision: Decision) -> bool | None:
        # A query recurs across tags, and what one version did says nothing of another.
        for result in by_query.get(decision.query_id, ()):
            if (
                target_name(result.target) == target_name(decision.target or ())
                and result.tag in (None, decision.tag or UNTAGGED)
                and result.selector in (None, decision.selector or DEFAULT_SELECTOR)
            ):
                return result.forced_ok
        return None

    return outcome_of
