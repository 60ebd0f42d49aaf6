"""Judges one log against another as the sidecar judges two tags, but with no clock."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count
from typing import NamedTuple

import msgspec

from pickwatch.estimators.sequential.gate import check_gate
from pickwatch.estimators.verdict import Mode
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Decision, Label
from pickwatch.monitor.config import Rules
from pickwatch.monitor.pipeline.by_query import QueryTargets, carried_over
from pickwatch.monitor.pipeline.by_unit import as_pair
from pickwatch.monitor.pipeline.outcome import Outcome
from pickwatch.monitor.storage.spool import Spool
from pickwatch.monitor.verdicts.evidence import Pairing
from pickwatch.monitor.verdicts.evidence.pairing import Matcher, QueryResult, name_of, result_of
from pickwatch.monitor.verdicts.evidence.question import Question, Source
from pickwatch.monitor.verdicts.verdict import VerdictResult, decide_each
from pickwatch.workbench import logs
from pickwatch.workbench.analysis.label_files import ExtraLabels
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
        self.count = self.by_position = 0

    def observe(self, outcome: Outcome, is_probe: bool) -> None:
        if (pair := as_pair(outcome, is_probe)) and (result := result_of(pair, is_probe)):
            self.results.add(result.unit, result)
            if result.is_drawn and not is_probe:
                self.count += 1
                self.by_position += pair is not outcome and result.event_id[0] == _POSITION


def compare(
    before: Log | Records, after: Log | Records, rules: Rules, mode: Mode, labels: Records = ()
) -> Compared:
    """`labels` may be about either log. A decision among them only lends its target to its query."""
    return Comparison(before, after, rules, mode, labels).decide()[0]


class Comparison:
    """Two logs, counted once. With `repeatable`, their disagreements can be judged again and again."""

    def __init__(
        self,
        before: Log | Records,
        after: Log | Records,
        rules: Rules,
        mode: Mode,
        labels: Records = (),
        *,
        repeatable: bool = False,
    ) -> None:
        with as_bad_input():
            check_gate(delta=rules.delta, alpha=rules.alpha, mode=mode)
        queries = self._queries = (_Queries(), _Queries()) if rules.paired else None
        extra = ExtraLabels(labels)
        old, new = self._counted = _count_both(logs.as_log(before), logs.as_log(after), queries, extra)
        notes = self._notes = [*old.notes, *new.notes]
        if not queries and (by_query := len({each.query_id for each in extra.in_logs + extra.by_query})):
            notes.append(f"{by_query:,} labels name only a query_id. They count only with --paired.")
        if old.selector and new.selector and old.selector != new.selector:
            notes.append(f"The selectors differ: {old.selector!r} and {new.selector!r}.")
        self._question = Question(
            rules, new.selector or "", Source(_NAMES[1], new.counters), Source(_NAMES[0], old.counters), mode
        )
        self._targets = [*extra.in_logs, *extra.by_query]
        self._repeatable = repeatable
        self._agreed: Matcher | None = None  # has the queries that no answer is expected for
        self._rest: tuple[list[QueryResult], list[QueryResult]] = [], []
        self._expected = set[str | None]()

    @property
    def tags(self) -> tuple[str, str]:
        old, new = (next(iter(log.tags), name) for log, name in zip(self._counted, _NAMES, strict=True))
        return old, new

    def decide(self, answers: Iterable[Label] = ()) -> tuple[Compared, Matcher | None]:
        """`answers` are further labels by query."""
        question, (old, new) = self._question, self._counted
        if self._queries is None:
            return Compared(question, decide_each([question.evidence(None)])[0], self._notes), None
        matcher = self._matched(list(answers))
        _check_ids(matcher, *self._queries, old, new)
        (result,) = decide_each([question.evidence(lambda _: matcher)])
        notes = self._notes + _unpaired(result.given.pairing, *self._queries)
        return Compared(question, result, notes), matcher

    def _matched(self, answers: list[Label]) -> Matcher:
        question, asked = self._question, {each.query_id for each in answers}
        targets = QueryTargets([*self._targets, *answers], self._counted[1].selector)
        if self._agreed is None or not asked <= self._expected:
            self._agreed = Matcher(targets, question.rules.new_names, first_picks=question.first_picks)
            self._rest, self._expected = ([], []), asked
            spools = (each.results.partitions(keep=self._repeatable) for each in self._queries or ())
            for parts in zip(*spools, strict=True):
                self._agreed.add(*(self._set_aside(parts) if self._repeatable else parts))
        matcher = self._agreed.fork(targets)
        matcher.add(*self._rest)
        self._expected.update(pair.query_id for pair in matcher.differing if self._repeatable)
        return matcher

    def _set_aside(self, parts: Sequence[list[QueryResult]]) -> Iterator[list[QueryResult]]:
        """Each side's results, less those of the queries that differ or have an answer."""
        steps = {each.unit: each.steps for each in parts[0]}
        units = {each.unit for each in chain(*parts) if steps.get(each.unit, each.steps) != each.steps}
        units.update(unit for unit in steps if name_of(unit) in self._expected)
        for results, rest in zip(parts, self._rest, strict=True):
            rest += [each for each in results if each.unit in units]
            yield [each for each in results if each.unit not in units]


def _count_both(
    before: Log, after: Log, queries: tuple[_Queries, _Queries] | None, extra: ExtraLabels
) -> list[CountedLog]:
    both = list(
        zip(
            (before, after),
            _NAMES,
            [each.observe for each in queries] if queries else [None] * 2,
            strict=True,
        )
    )

    def prepared(records: Records) -> Records:
        return extra.joined_to(_with_positions(records) if queries else records)

    if before.records is not after.records or None in (before.tag, after.tag):
        return [
            logs.count(replace(log, records=prepared(log.records)), name, observe)
            for log, name, observe in both
        ]
    observers = [each for log, _, observe in both if (each := logs.wanted(log, observe))]

    def observe_both(outcome: Outcome, is_probe: bool) -> None:
        for observe in observers:
            observe(outcome, is_probe)
        if outcome.pick.tag not in (before.tag, after.tag) and (carried := carried_over(outcome)):
            extra.in_logs.append(carried)

    done = logs.run(prepared(before.records), "the log", observe_both if queries else None)
    return [logs.part_of(done, log, name) for log, name, _ in both]


def _with_positions(records: Records) -> Iterator[Decision | Label]:
    positions = defaultdict[object, Iterator[int]](lambda: count(1))
    for record in records:
        if isinstance(record, Decision) and record.event_id is record.query_id is None:
            position = next(positions[record.selector, record.tag])
            yield msgspec.structs.replace(record, event_id=f"{_POSITION}{position}")
        else:
            yield record


def _check_ids(matcher: Matcher, before: _Queries, after: _Queries, old: CountedLog, new: CountedLog) -> None:
    if by_position := before.by_position + after.by_position:
        if by_position < (count := before.count + after.count):
            raise BadInputError(
                f"{by_position:,} of the {count:,} decisions have no query_id, so cannot be paired"
            )
        _check_same_order(matcher, *(each.counters.selections.total for each in (old, new)))


def _unpaired(pairing: Pairing | None, before: _Queries, after: _Queries) -> list[str]:
    pairs = pairing.whole.pairs.n if pairing else 0
    if before.count and after.count and not pairs:
        raise BadInputError("the two logs share no query_id or event_id, so cannot be paired")
    alone = before.count + after.count - 2 * pairs
    return [f"{alone:,} queries are in one log only."] if alone > 0 else []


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
