"""The rows of targets_v2.jsonl and pairwise_targets.jsonl. What was not measured is None, never 0."""

from pathlib import Path
from typing import Annotated, TypeVar

from msgspec import Meta, Struct

from pickwatch.events.jsonl import read_lines
from pickwatch.events.model import Name, Score
from pickwatch.events.parsing import parse_object
from pickwatch.workbench.records import versioned
from pickwatch.workbench.targets.fixtures import Features, Granularity, Profile, Run, Tokens
from pickwatch.workbench.targets.invariants import Flag, Visibility

TARGET_SCHEMA, PAIR_SCHEMA = "target/v2", "pair/v1"


class Target(Struct, frozen=True, kw_only=True, gc=False):
    """One group of one fixture. A delta is what showing the group adds to all the others.

    A utility is quality + `safety_weight` × safety − `token_price` × tokens. `marginal_utility` is that of
    the deltas. `average_utility` is the mean over every two measured sets that differ only in this group, so
    it also shows the worth of two groups that can stand in for each other. Visibility, pairs and the selector
    go by it.

    The `_by_rule` and `_allowed` fields follow from the flags alone. Without a flag, `visibility_target` is
    `model_visible_include` for a utility above 0, `receipt_only` if the group helps but costs too much,
    `drop` if it does not help, and `unknown` if it was not measured. A policy disagrees if it shows what
    the target hides, or the reverse. That is a `high_information_example` if it breaks a rule, or the utility
    is at least --margin from 0.

    `best_profile` needs two profiles or more. Ties go to fewer tokens, then to `none`, `minimal`, `compact`.
    The `runs` belong to the whole fixture, so only its first row has them.
    """

    schema: str = TARGET_SCHEMA
    fixture_id: Name
    family: Name
    group_id: Name
    kind: Name
    features: Features
    flags: tuple[Flag, ...]
    budget: Tokens | None
    token_price: Annotated[float, Meta(ge=0, le=1)]
    target_granularity: Granularity

    is_hard_invariant: bool
    required_by_rule: bool
    forbidden_by_rule: bool
    hard_invariant_reason: str | None

    best_profile: Profile | None
    profile_utilities: dict[Profile, Score]
    profile_token_costs: dict[Profile, Tokens]

    marginal_quality_delta: Score | None
    marginal_token_delta: Tokens
    marginal_safety_delta: Score | None
    marginal_utility: Score | None
    value_per_token: Score | None

    visibility_target: Visibility
    visibility_target_reason: str
    model_visible_allowed: bool
    receipt_visible_allowed: bool
    raw_content_allowed_model_visible: bool

    heuristic_keeps: bool | None
    target_disagrees_with_heuristic: bool | None
    target_disagrees_with_selector_v0: bool | None
    high_information_example: bool

    average_utility: Score | None = None
    safety_weight: Annotated[float, Meta(ge=0, le=1e6)] = 1.0
    runs: tuple[Run, ...] = ()

    @property
    def worth(self) -> float | None:
        return self.marginal_utility if self.average_utility is None else self.average_utility


class Pair(Struct, frozen=True, kw_only=True, gc=False):
    """Two groups of one fixture, of which `preferred` has the greater utility by `utility_margin`.

    Both are optional and of one granularity, and their utilities differ by at least --margin.
    """

    schema: str = PAIR_SCHEMA
    fixture_id: Name
    preferred: Name
    other: Name
    utility_margin: Score
    target_granularity: Granularity


Row = TypeVar("Row", Target, Pair)


def read_rows(path: Path, row: type[Row], schema: str) -> tuple[list[Row], set[str]]:
    """The rows, and the keys on their lines that the schema does not have."""
    keys: set[str] = set()

    def parse(line: str) -> Row:
        fields = parse_object(line)
        keys.update(fields)
        return versioned(fields, row, schema)

    return [parsed for _, parsed in read_lines(path, parse)], keys.difference(row.__struct_fields__)
