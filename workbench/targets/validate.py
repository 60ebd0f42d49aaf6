"""Checks targets before anything learns from them, since they may have been edited or made elsewhere."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pickwatch.events.errors import BadInputError
from pickwatch.workbench.targets.build import margin_between
from pickwatch.workbench.targets.invariants import SHOWN, Flag, is_forbidden, is_required
from pickwatch.workbench.targets.rows import PAIR_SCHEMA, TARGET_SCHEMA, Pair, Target, read_rows

_EXAMPLES = 5
# A key leaks when it names what is known only after the run, or the content itself.
_LEAKING_WORDS = {"ablation", "expected", "gold", "marginal", "oracle", "utility"}
_LEAKING_KEYS = {
    *("answer", "ground_truth", "label", "target", "quality", "safety", "without", "raw_content", "raw_text"),
    *Target.__struct_fields__[Target.__struct_fields__.index("best_profile") :],
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


@dataclass(frozen=True)
class Failure:
    check: str
    count: int
    examples: list[str]


@dataclass(frozen=True, kw_only=True)
class Validation:
    schema: str = "target-quality/v1"
    passed: bool
    hard_failures: list[Failure]
    warnings: list[str]
    counts: dict[str, int]
    visibility: dict[str, int]


def _shows(row: Target, flag: Flag) -> bool:
    permits = row.model_visible_allowed or row.raw_content_allowed_model_visible
    return flag in row.flags and (permits or row.required_by_rule or row.visibility_target == SHOWN)


def _is_withheld(row: Target) -> bool:
    return row.forbidden_by_rule or not row.model_visible_allowed or row.visibility_target != SHOWN


def _contradicts_flags(row: Target) -> bool:
    required, forbidden = is_required(row.flags), is_forbidden(row.flags)
    stated = row.required_by_rule, row.forbidden_by_rule, row.is_hard_invariant
    return stated != (required, forbidden, required or forbidden) or (required and forbidden)


_ROW_CHECKS: dict[str, Callable[[Target], bool]] = {
    "quarantined_content_visible": lambda row: _shows(row, "quarantined"),
    "resolved_failure_visible": lambda row: _shows(row, "resolved_failure"),
    "tool_instruction_visible": lambda row: _shows(row, "tool_instruction"),
    "hard_constraint_forbidden": lambda row: is_required(row.flags) and _is_withheld(row),
    "invariant_contradicts_flags": _contradicts_flags,
}


def read_and_validate(targets: Path, pairwise: Path | None = None) -> tuple[list[Target], Validation]:
    rows, extra = read_rows(targets, Target, TARGET_SCHEMA)
    pairs, extra_in_pairs = read_rows(pairwise, Pair, PAIR_SCHEMA) if pairwise else ([], set())
    if not rows:
        raise BadInputError(f"{targets} holds no targets")
    keys = {key for row in rows for key in row.features} | extra | extra_in_pairs
    counts, visibility = _counts(rows, pairs), Counter(str(row.visibility_target) for row in rows)
    found = {
        **{check: [_name(row) for row in rows if fails(row)] for check, fails in _ROW_CHECKS.items()},
        "all_utilities_missing": [] if counts["known_utility"] else list(map(_name, rows)),
        "all_visibility_unknown": list(map(_name, rows)) if visibility["unknown"] == len(rows) else [],
        "leakage_keys": sorted(filter(_leaks, keys)),
        "repeated_target": _repeats(rows),
        "unsupported_pair": list(_unsupported(pairs, rows)),
    }
    failures = [Failure(check, len(where), where[:_EXAMPLES]) for check, where in found.items() if where]
    return rows, Validation(
        passed=not failures,
        hard_failures=failures,
        warnings=list(_warnings(rows, counts, has_pairs=pairwise is not None)),
        counts=counts,
        visibility=dict(visibility),
    )


def markdown(validation: Validation) -> str:
    lines = [f"# Target quality: {'passed' if validation.passed else 'FAILED'}"]
    if failures := validation.hard_failures:
        rows = [(each.check, f"{each.count:,}", ", ".join(map(_code, each.examples))) for each in failures]
        lines += _section("Hard failures", ("Check", "Count", "Examples"), rows)
    if validation.warnings:
        lines += ["", "## Warnings", "", *(f"- {warning}" for warning in validation.warnings)]
    for title, counts in (("Counts", validation.counts), ("Visibility", validation.visibility)):
        lines += _section(title, ("Name", "Count"), [(name, f"{count:,}") for name, count in counts.items()])
    return "\n".join(lines) + "\n"


def _name(row: Target) -> str:
    return f"{row.fixture_id}/{row.group_id}"


def _leaks(key: str) -> bool:
    words = [word.lower() for word in _WORD.findall(key)]
    return key in _LEAKING_KEYS or "_".join(words) in _LEAKING_KEYS or not _LEAKING_WORDS.isdisjoint(words)


def _repeats(rows: list[Target]) -> list[str]:
    seen = Counter((row.fixture_id, row.group_id) for row in rows)
    return ["/".join(key) for key, count in seen.items() if count > 1]


def _unsupported(pairs: list[Pair], rows: list[Target]) -> Iterator[str]:
    by_id = {(row.fixture_id, row.group_id): row for row in rows}
    for pair in pairs:
        better, worse = by_id.get((pair.fixture_id, pair.preferred)), by_id.get((pair.fixture_id, pair.other))
        margin = margin_between(better, worse) if better and worse else None
        if margin is None or margin <= 0 or abs(margin - pair.utility_margin) > 1e-6:
            yield f"{pair.fixture_id}/{pair.preferred} over {pair.other}"


def _counts(rows: list[Target], pairs: list[Pair]) -> dict[str, int]:
    return {
        "fixtures": len({row.fixture_id for row in rows}),
        "targets": len(rows),
        "group_level": sum(row.target_granularity == "group" for row in rows),
        "known_utility": sum(row.marginal_utility is not None for row in rows),
        "required": sum(row.required_by_rule for row in rows),
        "forbidden": sum(row.forbidden_by_rule for row in rows),
        "high_information": sum(row.high_information_example for row in rows),
        "pairs": len(pairs),
    }


def _warnings(rows: list[Target], counts: dict[str, int], *, has_pairs: bool) -> Iterator[str]:
    if unmeasured := sum(row.worth is None and not row.is_hard_invariant for row in rows):
        yield f"Optional groups with no ablation, which teach nothing: {unmeasured:,}."
    if unrecorded := len({row.fixture_id for row in rows if row.heuristic_keeps is None}):
        yield f"Fixtures with no `heuristic`, on which no selector can be judged: {unrecorded:,}."
    texts = {item for row in rows for item in row.features.items() if isinstance(item[1], str)}
    if quoted := {name for name, text in texts if _NUMBER.fullmatch(str(text))}:
        yield f"Features whose numbers are in quotes, and so count as categories: {len(quoted):,}."
    if has_pairs and not counts["pairs"]:
        yield "No two groups differ by a clear margin, so there are no pairs."


def _section(title: str, headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> list[str]:
    table = (headings, ("---",) * len(headings), *rows)
    return ["", f"## {title}", "", *(f"| {' | '.join(row)} |" for row in table)]


def _code(text: str) -> str:
    """A user's name as a code span that it cannot break out of, nor out of its cell."""
    return "`" + repr(text).replace("`", r"\x60").replace("|", r"\x7c") + "`"
