"""The log of a replay. Each line says which agent and query it came of, so that a run can be resumed."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import decision_line, read_lines
from pickwatch.events.model import Decision
from pickwatch.events.parsing import decision_from, parse_object
from pickwatch.workbench.replay.cases import Case
from pickwatch.workbench.replay.loading import digest
from pickwatch.workbench.replay.probing import probed_query

_AGENT, _QUERY = "agent_digest", "query_digest"


class ReplayLog:
    """`agent` is the fingerprint of the agent and its grader."""

    def __init__(self, cases: Mapping[str, Case], agent: str) -> None:
        self._cases, self._agent = cases, agent
        self._order: dict[str | None, int] = {query_id: at for at, query_id in enumerate(cases)}
        self._lines: dict[str | None, bytes] = {}
        self._others: list[bytes] = []
        self._written = 0

    def resume(self, path: Path, tag: str, *, force: bool) -> list[Decision]:
        """Take in an earlier log, and give the decisions that stand: those whose query has not changed."""
        if not path.exists():
            return []
        kept = []
        for _, (decision, fields) in read_lines(path, lambda line: (decision_from(line), parse_object(line))):
            if decision.tag != tag:
                raise BadInputError(f"{path} has decisions of a tag other than {tag!r}, so cannot be resumed")
            if probed_query(decision):
                self._others.append(msgspec.json.encode(fields) + b"\n")
                continue
            if decision.query_id is None or decision.query_id in self._lines:
                raise BadInputError(f"{path} is no replay, which has one line for each query_id")
            if fields.get(_AGENT) != self._agent and not (force or decision.unmatched):
                raise BadInputError(
                    f"{path} is not known to come from this agent and grader, as their code is now. Give a"
                    " new version its own --tag and --out, or add --force if it is the same version"
                )
            self._lines[decision.query_id] = msgspec.json.encode(fields | {_AGENT: self._agent}) + b"\n"
            if not decision.unmatched and self._is_current(decision, fields.get(_QUERY)):
                kept.append(decision)
        return kept

    def lines_with(self, fresh: list[Decision]) -> Iterable[bytes]:
        """The whole log, in the order of the queries. `fresh` is all that this run has given so far."""
        for decision in fresh[self._written :]:
            stamps = {_AGENT: self._agent, _QUERY: digest(self._cases[str(decision.query_id)].fields)}
            self._lines[decision.query_id] = decision_line(decision, **stamps)
        # Until a pick is seen, the selector of an unmatched line may still change.
        self._written = len(fresh) if any(not each.unmatched for each in fresh) else 0
        in_order = sorted(self._lines, key=lambda query_id: self._order.get(query_id, -1))
        return [*map(self._lines.__getitem__, in_order), *self._others]

    def _is_current(self, decision: Decision, asked: object) -> bool:
        case = self._cases.get(str(decision.query_id))
        return case is None or (decision.target == case.target and asked in (None, digest(case.fields)))
