"""Judges one log against another as the sidecar judges two tags, but with no clock."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import msgspec

from pickwatch.estimators.sequential.gate import check_gate
from pickwatch.estimators.verdict import Mode
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Decision, Label
from pickwatch.monitor.config import Rules
from pickwatch.monitor.pipeline.by_unit import as_pair
from pickwatch.monitor.pipeline.outcome import Outcome
from pickwatch.monitor.storage.spool import Spool
from pickwatch.monitor.verdicts.evidence import Pairing
from pickwatch.monitor.verdicts.evidence.pairing import Matcher, QueryResult, name_of, result_of
from pickwatch.monitor.verdicts.evidence.question import Question, Source
from pickwatch.monitor.verdicts.verdict import VerdictResult, decide_each
from pickwatch.workbench import logs
from pickwatch.workbench.inputs import as_bad_input
from pickwatch.workbench.logs import CountedLog, Log, Records

_NAMES = ("the baseline", "the candidate")
_POSITION = "#"  # begins the id that a decision with none is paired by
_ADVICE = "Give each decision a query_id"


class Compared(NamedTuple):
    question: Question
    result: VerdictResult
    notes: list[str]


class _Queries:
    """The results of one log, on their way to being paired."""

    def __init__(self) -> None:
        self.results = Spool[QueryResult](list[QueryResult])
        self.labelled = self.by_position = 0

    def observe(self, outcome: Outcome, is_probe: bool) -> None:
        if (pair := as_pair(outcome, is_probe)) and (result := result_of(pair, is_probe)):
            self.results.add(result.unit, result)
            is_gold = not is_probe and result.is_drawn
            self.labelled += is_gold
            self.by_position += is_gold and pair is not outcome and name_of(result.unit)[0] == _POSITION


def compare(before: Log | Records, after: Log | Records, rules: Rules, mode: Mode) -> Compared:
    with as_bad_input():
        check_gate(delta=rules.delta, alpha=rules.alpha, mode=mode)
    queries = (_Queries(), _Queries()) if rules.paired else None
    old, new = _count_both(logs.as_log(before), logs.as_log(after), queries)
    notes = [*old.notes, *new.notes]
    if old.selector and new.selector and old.selector != new.selector:
        notes.append(f"The selectors differ: {old.selector!r} and {new.selector!r}.")
    question = Question(
        rules, new.selector or "", Source(_NAMES[1], new.counters), Source(_NAMES[0], old.counters), mode
    )
    matcher = Matcher(first_picks=question.first_picks)
    pairing = _pairing(matcher, *queries, old, new, notes) if queries else None
    (result,) = decide_each([question.evidence(pairing)])
    return Compared(question, result, notes)


def _count_both(before: Log, after: Log, queries: tuple[_Queries, _Queries] | None) -> list[CountedLog]:
    both = list(
        zip(
            (before, after),
            _NAMES,
            [each.observe for each in queries] if queries else [None] * 2,
            strict=True,
        )
    )
    prepared = _with_positions if queries else iter
    if before.records is not after.records or None in (before.tag, after.tag):
        return [
            logs.count(replace(log, records=prepared(log.records)), name, observe)
            for log, name, observe in both
        ]
    observers = [each for log, _, observe in both if (each := logs.wanted(log, observe))]

    def observe_both(outcome: Outcome, is_probe: bool) -> None:
        for observe in observers:
            observe(outcome, is_probe)

    done = logs.run(prepared(before.records), "the log", observe_both if queries else None)
    return [logs.part_of(done, log, name) for log, name, _ in both]


def _with_positions(records: Records) -> Iterator[Decision | Label]:
    positions = Counter[object]()
    for record in records:
        if isinstance(record, Decision) and record.event_id is record.query_id is None:
            positions[series := (record.selector, record.tag)] += 1
            yield msgspec.structs.replace(record, event_id=f"{_POSITION}{positions[series]}")
        else:
            yield record


def _pairing(
    matcher: Matcher, before: _Queries, after: _Queries, old: CountedLog, new: CountedLog, notes: list[str]
) -> Pairing:
    for parts in zip(before.results.partitions(), after.results.partitions(), strict=True):
        matcher.add(*parts)
    pairing, labelled = matcher.pairing(), before.labelled + after.labelled
    if by_position := before.by_position + after.by_position:
        if by_position < labelled:
            raise BadInputError(
                f"{by_position:,} of the {labelled:,} labelled decisions have no query_id,"
                " so cannot be paired"
            )
        _check_same_order(matcher, *(each.counters.selections.total for each in (old, new)))
    if old.arm.gold.n and new.arm.gold.n and not pairing.gold.n:
        raise BadInputError("the two logs share no labelled query_id or event_id, so cannot be paired")
    if (alone := old.arm.gold.n + new.arm.gold.n - 2 * pairing.gold.n) > 0:
        notes.append(f"{alone:,} labelled queries are in one log only.")
    return pairing


def _check_same_order(matcher: Matcher, before: int, after: int) -> None:
    why = "without ids, pairing goes by position, but"
    if before != after:
        raise BadInputError(
            f"{why} the baseline has {before:,} decisions and the candidate has {after:,}. {_ADVICE}"
        )
    if matcher.other_targets is not None:
        position, old, new = matcher.other_targets
        raise BadInputError(
            f"{why} decision {position} has the target {old!r} in the baseline and {new!r} in the candidate."
            f" {_ADVICE}"
        )
