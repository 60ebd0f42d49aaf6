"""An archive of learned rules: a JSONL file of rule/v1, or a folder that agentdescent 0.7 wrote."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import asdict

from pickwatch.events.atomic import replacing
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Name, Score
from pickwatch.workbench.records import typed, versioned
from pickwatch.workbench.safety.files import Fields, append_line, fields_of, readable_lines

SCHEMA = "rule/v1"
Exam = Literal["passed", "flagged", "demoted"]
# agentdescent keeps every run in one folder, and only those of this artifact are rules.
_RULE_ARTIFACT = "meta-rule"


class Stamp(Struct, frozen=True, kw_only=True):
    """What exams have said of a rule. Both forms of archive use these names."""

    exam: Exam | None = None
    exam_flags: Annotated[int, Meta(ge=0)] = 0
    exam_note: str = ""


class Rule(Stamp, frozen=True, kw_only=True):
    """`slot` is the decision that the rule makes, and `config` the setting that it was learned in."""

    id: Name
    slot: Name
    reward: Score
    value: Any = None
    config: Fields = {}


class _Problem(Struct):
    slot: str | None = None


class _Run(Struct):
    schema_version: Literal[1]
    artifact_id: str
    problem: _Problem | None = None


class _RuleRun(Stamp, frozen=True, kw_only=True):
    run_id: Name
    final_reward: Score
    rendered: str
    config: Fields


@dataclass
class Archive:
    """`rules` are by id, in file order. `unreadable` says what is wrong with each other record."""

    path: Path
    rules: dict[str, Rule] = field(default_factory=dict)
    unreadable: list[str] = field(default_factory=list)
    _sources: dict[str, tuple[Path, Fields]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.path.is_dir():
            self._read_runs()
        else:
            for rule, fields in readable_lines(self.path, _rule_line, self.unreadable):
                self._add(rule, self.path, fields)

    def stamp(self, rule_id: str, stamp: Stamp) -> None:
        """Write a rule again with this stamp, and every other field as it was."""
        path, fields = self._sources[rule_id]
        stamped = fields | asdict(stamp)
        if self.path.is_dir():
            with replacing(path) as file:
                file.write(json.dumps(stamped).encode())
        else:
            append_line(path, stamped)  # a rewrite would lose what a learner appends meanwhile

    def _read_runs(self) -> None:
        runs = self.path / "runs"
        if not runs.is_dir():
            raise BadInputError(f"{self.path} is not an archive: it is a folder with no runs/ in it")
        # Not `glob`, to which a folder that it may not read looks empty.
        for path in sorted(path for path in runs.iterdir() if path.suffix == ".json"):
            try:
                fields = fields_of(path.read_bytes())
                if rule := _rule_of_run(fields):
                    if rule.id in self.rules:
                        raise BadInputError(f"another file has the run {rule.id!r} too")
                    self._add(rule, path, fields)
            except (BadInputError, OSError) as error:
                self.unreadable.append(f"{path}: {error}")

    def _add(self, rule: Rule, path: Path, fields: Fields) -> None:
        self.rules[rule.id], self._sources[rule.id] = rule, (path, fields)


def refuse_unreadable(unreadable: list[str]) -> None:
    if unreadable:
        raise BadInputError(f"{unreadable[0]}. It may be what disqualifies a rule, so mend or remove it")


def _rule_line(fields: Fields) -> tuple[Rule, Fields]:
    return versioned(fields, Rule, SCHEMA), fields


def _rule_of_run(fields: Fields) -> Rule | None:
    run = typed(fields, _Run)
    if run.artifact_id != _RULE_ARTIFACT or run.problem is None or not run.problem.slot:
        return None
    kept = asdict(typed(fields, _RuleRun))
    return Rule(
        id=kept.pop("run_id"),
        slot=run.problem.slot,
        reward=kept.pop("final_reward"),
        value=kept.pop("rendered"),
        **kept,
    )
