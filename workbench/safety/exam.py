"""Stamps a rule from the gate's verdict on its decisions.

Each exam notes the units of evidence that it used, so that one unlucky log cannot flag a rule twice, and an
old good one cannot clear a flag.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path

from filelock import FileLock
from msgspec import Struct, structs

from pickwatch.estimators.counts import Verdict
from pickwatch.events.errors import BadInputError
from pickwatch.events.identity import hash_rank, unit_of
from pickwatch.events.model import Decision, Label
from pickwatch.monitor.verdicts.wording import names
from pickwatch.workbench import logs
from pickwatch.workbench.analysis.gate import GateResult, gate
from pickwatch.workbench.inputs import without_scores
from pickwatch.workbench.logs import Log, Records, as_log
from pickwatch.workbench.output_file import is_same_file
from pickwatch.workbench.records import versioned
from pickwatch.workbench.safety.archive import Archive, Exam, Rule, Stamp, refuse_unreadable
from pickwatch.workbench.safety.files import append_line, readable_lines

SCHEMA = "exam/v1"
MAX_FLAGS = 2


@dataclass(frozen=True, kw_only=True)
class ExamResult:
    """`exam` and `flags` are the rule's stamp now, and `was` its exam before."""

    rule: str
    was: Exam | None
    exam: Exam | None
    flags: int
    reason: str
    gate: GateResult


class _Sitting(Struct):
    rule: str
    units: list[str]


def examine(
    archive: str | Path,
    rule_id: str,
    before: Log | Records,
    after: Log | Records,
    *,
    max_flags: int = MAX_FLAGS,
    delta: float = 0.02,
    alpha: float = 0.05,
    paired: bool = False,
) -> ExamResult:
    """Gate the decisions made with a rule against those made without it, and stamp the rule."""
    if max_flags < 1:
        raise BadInputError(f"max_flags must be 1 or more, not {max_flags}")
    path, judge = (
        Path(archive),
        partial(_judged, delta=delta, alpha=alpha, paired=paired),
    )
    old, new = _in_memory(as_log(before), as_log(after))
    _refuse_shared_evidence(old, new)
    with _locked(path):
        store = Archive(path)
        rule, history = _rule_in(store, rule_id), _history_of(path)
        spent, result = _spent_units(history, rule_id), judge(old, new)

        def holds_afresh() -> bool:
            baseline = _without(old, spent) if paired else old
            return not spent or judge(baseline, _without(new, spent)).decision is result.decision

        exam, flags, why = _outcome(rule, result.decision, holds_afresh, max_flags)
        if result.decision is not Verdict.NEED_MORE_DATA and (units := _evidence_in(new) - spent):
            # First, so that a crash between the two writes cannot let this evidence count twice.
            sitting = {"rule": rule_id, "ts": time.time(), "decision": result.decision}
            append_line(history, {"schema": SCHEMA, **sitting, "units": sorted(units)})
        if (exam, flags) != (rule.exam, rule.exam_flags):
            store.stamp(rule_id, Stamp(exam=exam, exam_flags=flags, exam_note=result.reason))
    return ExamResult(rule=rule_id, was=rule.exam, exam=exam, flags=flags, reason=why, gate=result)


def _judged(before: Log, after: Log, *, delta: float, alpha: float, paired: bool) -> GateResult:
    """The gate's verdict, made stricter on single targets, since a rule often touches only one."""
    result = gate(before, after, delta=delta, alpha=alpha, paired=paired, block_regressed_targets=True)
    if result.decision is Verdict.ALLOW and (suspects := _suspect_targets(before, after, alpha)):
        why = f"ALLOW is withheld: {names(suspects)} looks worse. Label more, or replay with --paired."
        return structs.replace(result, decision=Verdict.NEED_MORE_DATA, reason=why)
    return result


def _suspect_targets(before: Log, after: Log, alpha: float) -> list[str]:
    """By Fisher's exact test. It holds for one look, which is enough to withhold a pass but not to flag."""
    from scipy.stats import hypergeom  # here, since it is slow to import

    old, new = (logs.count(log, "the log").arm.targets for log in (before, after))
    shared = old.keys() & new.keys()
    risen = [name for name in sorted(shared) if (new[name].rate or 0) > (old[name].rate or 0)]
    cells = [(new[k].wrong - 1, old[k].n + new[k].n, old[k].wrong + new[k].wrong, new[k].n) for k in risen]
    chances = hypergeom.sf(*zip(*cells, strict=True)) if cells else []
    return [repr(name) for name, chance in zip(risen, chances, strict=True) if chance * len(shared) < alpha]


def _outcome(
    rule: Rule, verdict: Verdict, holds_afresh: Callable[[], bool], max_flags: int
) -> tuple[Exam | None, int, str]:
    """The rule's next exam and count of flags, and why."""
    if rule.exam == "demoted":
        return rule.exam, rule.exam_flags, "A demoted rule stays demoted."
    if verdict is Verdict.NEED_MORE_DATA:
        return rule.exam, rule.exam_flags, "With no verdict, the stamp stays as it was."
    if rule.exam == "flagged" and not holds_afresh():
        return rule.exam, rule.exam_flags, f"The {verdict} rests on evidence that an earlier exam used."
    if verdict is Verdict.ALLOW:
        return "passed", 0, "ALLOW passes the rule."
    flags = max(rule.exam_flags, 1) + 1 if rule.exam == "flagged" else 1
    return "demoted" if flags >= max_flags else "flagged", flags, f"This is flag {flags} of {max_flags}."


def _rule_in(store: Archive, rule_id: str) -> Rule:
    refuse_unreadable(store.unreadable)
    if rule_id not in store.rules:
        held = names(list(map(repr, store.rules))) or "none"
        raise BadInputError(f"{store.path} has no rule {rule_id!r}. Its rules: {held}")
    return store.rules[rule_id]


def _history_of(archive: Path) -> Path:
    return archive / "exams.jsonl" if archive.is_dir() else archive.with_name(f"{archive.name}.exams")


def _spent_units(history: Path, rule_id: str) -> set[str]:
    if not history.exists():
        return set()
    unreadable: list[str] = []
    sittings = readable_lines(history, lambda fields: versioned(fields, _Sitting, SCHEMA), unreadable)
    spent = {unit for sitting in sittings if sitting.rule == rule_id for unit in sitting.units}
    refuse_unreadable(unreadable)
    return spent


def _in_memory(before: Log, after: Log) -> tuple[Log, Log]:
    """The logs are read more than once, and both may be one stream."""

    def held(records: Records) -> list[Decision | Label]:
        return [without_scores(each) if isinstance(each, Decision) else each for each in records]

    old = replace(before, records=held(before.records))
    return old, replace(
        after, records=old.records if after.records is before.records else held(after.records)
    )


def _refuse_shared_evidence(before: Log, after: Log) -> None:
    """Decisions that are compared with themselves always pass."""
    old, new = (
        [each for each in log.records if isinstance(each, Decision) and log.wants(each.selector, each.tag)]
        for log in (before, after)
    )
    is_one_log = before.records is after.records or (
        before.path and after.path and is_same_file(before.path, after.path)
    )
    overlaps = is_one_log and any(before.wants(each.selector, each.tag) for each in new)
    # Two replays may agree line for line, but then they differ in their tags, or have none.
    is_copy = old == new and any(each.tag for each in new)
    traced = {(each.tag, each.trace_id, each.event_id) for each in old if each.trace_id}
    if overlaps or is_copy or any((each.tag, each.trace_id, each.event_id) in traced for each in new):
        raise BadInputError(
            "the same decisions are on both sides, which says nothing of the rule: give a log or a tag of"
            " decisions made without it, and another of those made with it"
        )


def _identified(log: Log) -> Iterator[tuple[set[str], Decision | Label]]:
    """Each record, with the hashes by which a later log may show it again if it is a wanted decision."""
    positions = count()
    for record in log.records:
        if isinstance(record, Label) or not log.wants(record.selector, record.tag):
            yield set(), record
            continue
        # A replay with no query ids has new traces, but is paired by its event ids.
        ids, position = {unit_of(record), None if record.query_id else record.event_id}, next(positions)
        # With no id, only its place tells it apart: a log that has grown is then fresh past its old end.
        yield {hash_rank(each).hex() for each in ids if each} or {f"line:{position}"}, record


def _evidence_in(log: Log) -> set[str]:
    """The hashes of the decisions that can sway a verdict, by their own labels or by others in the log."""
    named = {each.event_id or each.trace_id for each in log.records if isinstance(each, Label)}
    return {
        unit
        for units, each in _identified(log)
        if isinstance(each, Decision) and (_is_labelled(each) or {each.event_id, each.trace_id} & named)
        for unit in units
    }


def _is_labelled(decision: Decision) -> bool:
    labels = decision.gold_wrong, decision.judge_wrong, decision.forced_ok
    return decision.violates or labels != (None, None, None)


def _without(log: Log, spent: set[str]) -> Log:
    return Log([each for units, each in _identified(log) if spent.isdisjoint(units)], log.selector, log.tag)


def _locked(archive: Path) -> AbstractContextManager[object]:
    """Exams of one archive take turns, or one would overwrite another's flag."""
    if archive.suffix == ".gz":
        raise BadInputError(f"{archive} is compressed, so it cannot be stamped")
    return FileLock(f"{_history_of(archive.resolve(strict=True))}.lock")
