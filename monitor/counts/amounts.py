"""Counts on their way into a timeline. They need no numpy, which the span processor must not load."""

from collections.abc import Iterable
from typing import Any

Amounts = dict[int, int]  # by the end of a second, or under 0 for a count that has no time


def add_amounts(counts: dict[Any, Amounts], key: object, amounts: Amounts) -> None:
    """The amounts that were passed are left as they are."""
    if (known := counts.get(key)) is None:
        counts[key] = dict(amounts)
        return
    for tick, n in amounts.items():
        known[tick] = known.get(tick, 0) + n


def by_family(entries: Iterable[tuple[Any, Amounts]]) -> dict[type, dict[Any, Amounts]]:
    """The amounts of each key added up, by the key's type."""
    families: dict[type, dict[Any, Amounts]] = {}
    for key, amounts in entries:
        if (kind := type(key)) not in families:
            families[kind] = {}
        add_amounts(families[kind], key, amounts)
    return families
