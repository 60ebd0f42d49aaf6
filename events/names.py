"""Tells when a target names a pick, though it is written another way."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache

# A separator between two digits stays, since 1.23 is not 12.3.
_IGNORED = re.compile(r"[\s_.\-]+(?!\d)|(?<![\d\s_.\-])[\s_.\-]+")
_QUOTES = " \t\"'`“”‘’"  # noqa: RUF001
_AFTER_PREFIX = re.compile(r"__|[./:]")


@lru_cache(maxsize=8192)
def plain(name: str) -> str:
    """A name without its case, separators and quotes."""
    return _IGNORED.sub("", name.strip(_QUOTES)).casefold() or name


@lru_cache(maxsize=8192)
def unprefixed(name: str) -> frozenset[str]:
    """The plain names that are left when an MCP server's prefix is taken off."""
    name = name.strip(_QUOTES)
    joints = re.finditer("_", name) if name.lower().startswith("mcp_") else _AFTER_PREFIX.finditer(name)
    return frozenset(plain(rest) for joint in joints if (rest := name[joint.end() :])[:1].isalpha())


def is_spelling_of(target: str, pick: str) -> bool:
    one, other = plain(target), plain(pick)
    return one == other or one in unprefixed(pick) or other in unprefixed(target)


class Spellings:
    """Finds what `is_spelling_of` would among many picks, without trying each."""

    def __init__(self, picks: Iterable[str]) -> None:
        self._picks = picks

    def of(self, target: str) -> set[str]:
        """The plain names of the picks that it fits."""
        by_ending = self._by_ending
        unprefixing = {each for each in unprefixed(target) if each in by_ending.get(each, ())}
        return unprefixing.union(by_ending.get(plain(target), ()))

    @cached_property
    def _by_ending(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for pick in self._picks:
            for ending in (plain(pick), *unprefixed(pick)):
                found[ending].add(plain(pick))
        return found


def respelt(names: tuple[str, ...], picks: tuple[str, ...]) -> tuple[str, ...]:
    """A target's names, with each that is another spelling of a pick replaced by that pick."""
    return tuple(
        name if name in picks else next((pick for pick in picks if is_spelling_of(name, pick)), name)
        for name in names
    )
