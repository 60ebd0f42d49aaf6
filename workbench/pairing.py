"""Matches the queries of two replays: by `query_id`, else `event_id`, and by position only without any id."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter, countOf

from pickwatch.estimators.counts import Counts, Pairs
from pickwatch.events.errors import BadInputError
from pickwatch.workbench.sample import Entry, Sample

Match = tuple[Entry, Entry]


@dataclass(frozen=True)
class Pairing:
    """`skipped` are queries that the second replay passed over. `unmatched` counts all with no partner."""

    matches: list[Match]
    skipped: list[Entry]
    unmatched: int

    @cached_property
    def _tally(self) -> Counter[tuple[str | None, bool, bool]]:
        """The matches by target, and by whether each side was wrong."""
        return Counter(
            (new.target or old.target, bool(old.wrong), bool(new.wrong)) for old, new in self.matches
        )

    @property
    def counts(self) -> tuple[Counts, Counts]:
        before = sum(n for (_, was_wrong, _), n in self._tally.items() if was_wrong)
        after = sum(n for (_, _, is_wrong), n in self._tally.items() if is_wrong)
        return Counts(len(self.matches), before), Counts(len(self.matches), after)

    @property
    def pairs(self) -> Pairs:
        return sum(self._by_target.values(), Pairs())

    @property
    def targets(self) -> dict[str, Pairs]:
        return {target: pairs for target, pairs in self._by_target.items() if target}

    @cached_property
    def _by_target(self) -> dict[str | None, Pairs]:
        by_target: dict[str | None, Pairs] = defaultdict(Pairs)
        for (target, was_wrong, is_wrong), n in self._tally.items():
            by_target[target] += Pairs(n, broken=n * (is_wrong > was_wrong), fixed=n * (was_wrong > is_wrong))
        return by_target


def pair_up(before: Sample, after: Sample) -> tuple[Pairing, Pairing]:
    """The pairings of the gold labels and of the forced runs."""
    field = _matching_field(before, after)
    gold = _match(before.gold, after.gold, field)
    if before.gold and after.gold and not gold.matches:
        raise BadInputError(f"{before.name} and {after.name} share no labelled {field}, so cannot be paired")
    if field == "position":
        _check_same_order(before, after, gold.matches)
    return gold, _match(before.probes, after.probes, field)


def _matching_field(before: Sample, after: Sample) -> str:
    entries = [*before.gold, *after.gold] or [*before.probes, *after.probes]
    # The query comes first: it is the unit of evidence, and each replay gives its events new ids.
    missing = {field: countOf(map(attrgetter(field), entries), None) for field in ("query_id", "event_id")}
    field = min(missing, key=missing.__getitem__)
    if not missing[field]:
        return field
    if missing[field] == len(entries):
        return "position"
    raise BadInputError(
        f"{missing[field]:,} of the {len(entries):,} labelled decisions have no {field}, so cannot be paired"
    )


def _match(before: list[Entry], after: list[Entry], field: str) -> Pairing:
    old_keys, new_keys = _keys(before, field), _keys(after, field)
    partners = dict(zip(new_keys, after, strict=True))
    partners.pop(None, None)
    partnered = list(map(partners.get, old_keys))
    matches = [(old, new) for old, new in zip(before, partnered, strict=True) if new is not None]
    # Queries past the last match may simply not have been replayed yet.
    reached = matches[-1][0].position if matches else 0
    skipped = [
        old for old, new in zip(before, partnered, strict=True) if new is None and old.position < reached
    ]
    return Pairing(matches, skipped, len(before) + len(after) - 2 * len(matches))


def _keys(entries: list[Entry], field: str) -> list[object]:
    keys = list(map(attrgetter(field), entries))
    # A query is a unit, of which one entry was drawn, so only event ids can repeat.
    if field == "event_id" and len(set(keys) - {None}) < len(keys) - keys.count(None):
        raise BadInputError(f"one {field} is used in different queries or traces, so they cannot be paired")
    return keys


def _check_same_order(before: Sample, after: Sample, matches: list[Match]) -> None:
    advice = "Give each decision a query_id"
    if before.size != after.size:
        raise BadInputError(
            f"without ids, pairing goes by position, but {before.name} has {before.size:,} decisions"
            f" and {after.name} has {after.size:,}. {advice}"
        )
    for old, new in matches:
        if old.target and new.target and old.target != new.target:
            raise BadInputError(
                f"without ids, pairing goes by position, but decision {old.position:,} has the target"
                f" {old.target!r} in {before.name} and {new.target!r} in {after.name}. {advice}"
            )
