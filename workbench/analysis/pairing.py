"""Matches the queries of two replays: by `query_id`, else `event_id`, and by position only without any id."""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import count, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pickwatch.estimators.counts import Counts, Pairs
from pickwatch.estimators.sequential.betting import Indices
from pickwatch.events.errors import BadInputError
from pickwatch.workbench.analysis.sample import Entries, Sample


@dataclass(frozen=True)
class Pairing:
    """Each of `old_rows` in the entries of `before` is matched with one of `new_rows` in those of `after`."""

    before: Entries
    after: Entries
    old_rows: Indices
    new_rows: Indices

    @property
    def unmatched(self) -> int:
        """The queries with no partner, on either side."""
        return len(self.before) + len(self.after) - 2 * len(self.old_rows)

    @property
    def skipped(self) -> Counts:
        """The queries that the second replay passed over, as they went in the first."""
        # Those past the last match may simply not have been replayed yet.
        reached = self.before.wrong[: self.old_rows.max(initial=-1) + 1]
        return Counts.of(np.delete(reached, self.old_rows))

    @property
    def counts(self) -> tuple[Counts, Counts]:
        return Counts.of(self.before.wrong[self.old_rows]), Counts.of(self.after.wrong[self.new_rows])

    @property
    def pairs(self) -> Pairs:
        return Pairs(len(self.old_rows), *(int(flips.sum()) for flips in self._broken_and_fixed))

    @property
    def targets(self) -> dict[str, Pairs]:
        old, new = self.before.targets[self.old_rows], self.after.targets[self.new_rows]
        targets = np.where(new.astype(bool), new, old)
        broken, fixed = (Counter(targets[flips].tolist()) for flips in self._broken_and_fixed)
        pairs = cache(Pairs)  # most of a great many targets have the same few
        return {
            target: pairs(n, broken.get(target, 0), fixed.get(target, 0))
            for target, n in Counter(targets.tolist()).items()
            if target
        }

    @property
    def _broken_and_fixed(self) -> tuple[NDArray[np.bool], NDArray[np.bool]]:
        was_wrong, is_wrong = self.before.wrong[self.old_rows], self.after.wrong[self.new_rows]
        return is_wrong & ~was_wrong, was_wrong & ~is_wrong


def pair_up(before: Sample, after: Sample) -> tuple[Pairing, Pairing]:
    """The pairings of the gold labels and of the forced runs."""
    field = _matching_field(before, after)
    gold = _match(before.gold, after.gold, field)
    if before.gold and after.gold and not gold.pairs.n:
        raise BadInputError(f"{before.name} and {after.name} share no labelled {field}, so cannot be paired")
    if field == "position":
        _check_same_order(before, after, gold)
    return gold, _match(before.probes, after.probes, field)


def _matching_field(before: Sample, after: Sample) -> str:
    sides = (before.gold, after.gold) if before.gold or after.gold else (before.probes, after.probes)
    size = sum(map(len, sides))
    # The query comes first: it is the unit of evidence, and each replay gives its events new ids.
    missing = {
        field: sum(_column(side, field).tolist().count(None) for side in sides)
        for field in ("query_id", "event_id")
    }
    field = min(missing, key=missing.__getitem__)
    if not missing[field]:
        return field
    if missing[field] == size:
        return "position"
    raise BadInputError(
        f"{missing[field]:,} of the {size:,} labelled decisions have no {field}, so cannot be paired"
    )


def _column(entries: Entries, field: str) -> NDArray[Any]:
    return {"query_id": entries.query_ids, "event_id": entries.event_ids, "position": entries.positions}[
        field
    ]


def _match(before: Entries, after: Entries, field: str) -> Pairing:
    old_keys, new_keys = _keys(before, field), _keys(after, field)
    row_of = dict(zip(new_keys, count()))
    row_of.pop(None, None)
    partners = np.fromiter(map(row_of.get, old_keys, repeat(-1)), np.intp, len(old_keys))
    return Pairing(before, after, np.flatnonzero(partners >= 0), partners[partners >= 0])


def _keys(entries: Entries, field: str) -> list[object]:
    keys: list[object] = _column(entries, field).tolist()
    # A query is a unit, of which one entry was drawn, so only event ids can repeat.
    if field == "event_id" and len(set(keys) - {None}) < len(keys) - keys.count(None):
        raise BadInputError(f"one {field} is used in different queries or traces, so they cannot be paired")
    return keys


def _check_same_order(before: Sample, after: Sample, gold: Pairing) -> None:
    advice = "Give each decision a query_id"
    if before.size != after.size:
        raise BadInputError(
            f"without ids, pairing goes by position, but {before.name} has {before.size:,} decisions"
            f" and {after.name} has {after.size:,}. {advice}"
        )
    old, new = gold.before.targets[gold.old_rows], gold.after.targets[gold.new_rows]
    for at in np.flatnonzero(old.astype(bool) & new.astype(bool) & (old != new))[:1]:
        position = gold.before.positions[gold.old_rows[at]]
        raise BadInputError(
            f"without ids, pairing goes by position, but decision {position:,} has the target"
            f" {old[at]!r} in {before.name} and {new[at]!r} in {after.name}. {advice}"
        )
