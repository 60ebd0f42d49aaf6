"""The queries that are put to an agent, and how its answers are graded."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import read_lines
from pickwatch.events.model import Target
from pickwatch.events.parsing import decision_from, parse_object
from pickwatch.workbench.replay.steps import Match, Steps


@dataclass(frozen=True)
class Case:
    """`input` goes to the agent. `fields` is the whole line of the file, for a grader's own use."""

    query_id: str
    input: Any
    target: Target | None = None
    expected: Any = None
    tag: str | None = None
    selector: str | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)
    steps: Steps | None = None


Grader = Callable[[Any, Case], Any]


def read_cases(path: str | Path, match: Match | None = None) -> dict[str, Case]:
    """The queries of a JSONL file, by `query_id`. Their `steps` are read only if `match` is given."""
    cases: dict[str, Case] = {}

    def parse(line: str) -> Case:
        fields = parse_object(line)
        ids = decision_from({"chosen": None} | {name: fields.get(name) for name in ("query_id", "target")})
        if ids.query_id is None or "input" not in fields:
            raise BadInputError("a query needs `query_id` and `input`")
        if ids.query_id in cases:
            raise BadInputError(f"`query_id` {ids.query_id!r} is used twice")
        if match and fields.get("steps") is not None:
            fields["match"] = fields.get("match") or match  # so that --resume notices a change
            steps = Steps(fields["steps"], fields["match"])
            return Case(
                ids.query_id, fields["input"], None, fields.get("expected"), fields=fields, steps=steps
            )
        return Case(ids.query_id, fields["input"], ids.target, fields.get("expected"), fields=fields)

    for _, case in read_lines(path, parse):
        cases[case.query_id] = case
    if not cases:
        raise BadInputError(f"{path} holds no queries")
    return cases


def matches_expected(output: Any, case: Case) -> bool | None:
    """The default grader. Text is trimmed and case-folded, and a case with no `expected` is ungraded."""
    if case.expected is None:
        return None
    return bool(_comparable(output) == _comparable(case.expected) or output == case.expected)


def _comparable(value: Any) -> Any:
    """A file may spell an answer as 27 where the agent says "27"."""
    return str(value).strip().casefold() if isinstance(value, str | int | float) else value
