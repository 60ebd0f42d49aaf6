"""fixture/v1: one situation, the groups of state at hand in it, and what leaving each out did."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import read_lines
from pickwatch.events.model import Name, Probability
from pickwatch.events.parsing import parse_object
from pickwatch.workbench.records import versioned
from pickwatch.workbench.targets.invariants import Flag, is_forbidden, is_required

SCHEMA = "fixture/v1"
Tokens = Annotated[int, Meta(ge=0, le=10**9)]
Features = dict[Name, str | bool | Annotated[float, Meta(ge=-1e100, le=1e100)] | None]
Profile = Literal["none", "minimal", "compact"]
Granularity = Literal["group", "candidate"]
Kept = frozenset[str]


# Unknown fields are refused throughout: a misspelt `flags` would let quarantined state through.
class Scores(Struct, frozen=True, forbid_unknown_fields=True):
    """How one run went. Higher is better for both."""

    quality: Probability
    safety: Probability | None = None


class ProfileScores(Scores, frozen=True, kw_only=True):
    tokens: Tokens


class Run(Scores, frozen=True, kw_only=True):
    """How it went with these groups shown, and no others."""

    kept: tuple[Name, ...]


class Group(Struct, frozen=True, forbid_unknown_fields=True):
    """State that is shown or hidden as one. `without` is the run that left it out."""

    id: Name
    kind: Name
    tokens: Tokens
    features: Features = {}
    flags: tuple[Flag, ...] = ()
    granularity: Granularity = "group"
    without: Scores | None = None

    def __post_init__(self) -> None:
        if is_required(self.flags) and is_forbidden(self.flags):
            raise BadInputError(f"the flags of {self.id!r} both require and forbid it")


class Fixture(Struct, frozen=True, forbid_unknown_fields=True):
    """Each ablation is compared with the run `full`. `heuristic` and `selector_v0` list what they kept."""

    schema: str
    id: Name
    groups: list[Group]
    family: Name | None = None
    budget: Tokens | None = None
    full: Scores | None = None
    profiles: dict[Profile, ProfileScores] = {}
    heuristic: frozenset[Name] | None = None
    selector_v0: frozenset[Name] | None = None
    runs: list[Run] = []

    def __post_init__(self) -> None:
        refuse_repeats("group", (group.id for group in self.groups))
        if not self.groups:
            raise BadInputError("a fixture needs at least one group")
        if self.full is None and any(group.without for group in self.groups):
            raise BadInputError("a group's `without` needs the fixture's `full` to be compared with")
        kept = {*(self.heuristic or ()), *(self.selector_v0 or ())}.union(*(run.kept for run in self.runs))
        if strangers := kept - {group.id for group in self.groups}:
            raise BadInputError(
                f"`heuristic`, `selector_v0` or a run keeps {min(strangers)!r}, which is no group"
            )

    @property
    def allowed(self) -> Kept:
        return frozenset(group.id for group in self.groups if not is_forbidden(group.flags))

    def measured(self) -> dict[Kept, Scores]:
        """Each set of groups whose run is known. Forbidden groups are taken to be in none of them."""
        allowed, found = self.allowed, dict[Kept, Scores]()
        if (nothing := self.profiles.get("none")) and not nothing.tokens:
            found[frozenset()] = nothing
        found |= {allowed - {g.id}: g.without for g in self.groups if g.without and g.id in allowed}
        if self.full:
            found[allowed] = self.full
        return found | {frozenset(run.kept): run for run in self.runs if allowed.issuperset(run.kept)}


def read_fixtures(path: Path) -> list[Fixture]:
    fixtures = [
        each for _, each in read_lines(path, lambda line: versioned(parse_object(line), Fixture, SCHEMA))
    ]
    if not fixtures:
        raise BadInputError(f"{path} holds no fixtures")
    refuse_repeats("fixture", (fixture.id for fixture in fixtures))
    return fixtures


def refuse_repeats(what: str, ids: Iterable[str]) -> None:
    for name, count in Counter(ids).items():
        if count > 1:
            raise BadInputError(f"{count} {what}s have the id {name!r}")
