"""Which tools were added, removed or reworded, and how much of a rise went to each."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec.structs import replace

from pickwatch.events.names import is_spelling_of
from pickwatch.monitor.counts import keys
from pickwatch.monitor.counts.buckets import Timeline
from pickwatch.monitor.counts.counters import Counters
from pickwatch.monitor.verdicts.evidence import Pairing, ToolChange

# A tool of a seldom used agent is absent from most lists, so its absence must be this unlikely to be news.
_BY_CHANCE = 0.01
_ALWAYS = 0.9
_MOST_SHOWN = 20
Change = Literal["added", "removed", "reworded"]
Mistakes = Mapping[tuple[str, str], float]  # by target and pick


class _Listed:
    """The lists of tools that one tag's decisions gave."""

    def __init__(self, counters: Counters) -> None:
        self.lists = counters[keys.Listings()]
        self.tools = {key.name: line for key, line in counters.family(keys.Offered)}
        self.wordings = defaultdict[str, dict[str, Timeline]](dict)
        worded = counters.family(keys.Worded)
        for key, line in worded if len(worded) < keys.MAX_NAMES else ():
            digest, _, tool = key.name.partition(" ")
            self.wordings[tool][digest] = line
        self.is_known = 0 < len(self.tools) < keys.MAX_NAMES

    def began(self, line: Timeline) -> float | None:
        """When something was first listed, if that was clearly after the tag began."""
        first = line.first() or 0
        before, since = self.lists.between(0, first - 1), self.lists.between(first - 1)
        return first - 1.0 if _is_missed(line.total, since, before) else None

    def ended(self, line: Timeline) -> float | None:
        last = line.last() or 0
        is_gone = _is_missed(line.total, self.lists.between(0, last), self.lists.between(last))
        return (self.lists.first(after=last) or 0) - 1.0 if is_gone else None


def tool_changes(before: Counters | None, after: Counters, pairing: Pairing | None) -> tuple[ToolChange, ...]:
    """Those that cost the most come first."""
    if not after[keys.Listings()].total or not (new := _Listed(after)).is_known:
        return ()
    changes = list(_within(new))
    if before is not None and (old := _Listed(before)).is_known:
        seen = {(each.tool, each.change) for each in changes}
        changes += [ToolChange(*each) for each in _between(old, new) if each not in seen]
    if not changes:
        return ()
    wrong, rises = _mistakes(before, after, pairing)
    blamed = (_blamed(each, wrong, rises) for each in changes)
    return tuple(sorted(blamed, key=lambda each: (-each.took - each.lost, each.tool))[:_MOST_SHOWN])


def _is_missed(listed: int, among: int, others: int) -> bool:
    """Whether what was in `listed` of `among` lists would have been in one of `others` too."""
    share = min(listed / max(among, 1), 1.0)
    return bool(others) and (
        (share >= _ALWAYS and listed > 1)
        or among == listed == others == 1
        or (listed > 1 and math.pow(1 - share, others) < _BY_CHANCE)
    )


def _within(new: _Listed) -> Iterator[ToolChange]:
    for tool, line in new.tools.items():
        if (since := new.began(line)) is not None:
            yield ToolChange(tool, "added", since)
        elif (since := new.ended(line)) is not None:
            yield ToolChange(tool, "removed", since)
        elif since := max((new.began(each) or 0 for each in new.wordings[tool].values()), default=0):
            yield ToolChange(tool, "reworded", since)


def _between(old: _Listed, new: _Listed) -> Iterator[tuple[str, Change]]:
    for tool in new.tools:
        if tool not in old.tools or old.ended(old.tools[tool]) is not None:
            yield tool, "added"
        elif _is_reworded(old.wordings[tool], new.wordings[tool]):
            yield tool, "reworded"
    for tool, line in old.tools.items():
        is_usual = line.total >= _ALWAYS * old.lists.total or _is_missed(
            line.total, old.lists.total, new.lists.total
        )
        if tool not in new.tools and is_usual and old.ended(line) is None:
            yield tool, "removed"


def _is_reworded(was: dict[str, Timeline], now: dict[str, Timeline]) -> bool:
    """One that is worded anew for each request says nothing of the version."""
    is_steady = len(was) == 1 or any(line.total > 1 for line in was.values())
    return is_steady and bool(now) and was.keys().isdisjoint(now)


def _mistakes(before: Counters | None, after: Counters, pairing: Pairing | None) -> tuple[Mistakes, Mistakes]:
    """The candidate's wrong picks, and by how much each is commoner than in the baseline."""
    if pairing is not None and pairing.confusions:
        broken = Counter[tuple[str, str]]()
        for (target, chosen, _), n in pairing.confusions.items():
            broken[target, chosen] += n
        return broken, broken
    wrong = _confused(after)
    if before is None or not (labelled := before.total("right", "wrong")):
        return wrong, {}
    scale, old = after.total("right", "wrong") / labelled, _confused(before)
    return wrong, {pair: wrong[pair] - scale * old[pair] for pair in {*wrong, *old}}


def _confused(counters: Counters) -> Counter[tuple[str, str]]:
    found = Counter[tuple[str, str]]()
    for key, line in counters.family(keys.Confused):
        found[key.target, key.chosen] += line.total
    return found


def _blamed(change: ToolChange, wrong: Mistakes, rises: Mistakes) -> ToolChange:
    tool = change.tool
    took = {target: round(n) for (target, chosen), n in sorted(wrong.items()) if chosen == tool}
    # The baseline could not have served a new tool's own queries either.
    own = {pair for pair in {*wrong, *rises} if change.change != "added" and is_spelling_of(pair[0], tool)}
    victim = max(took, key=took.__getitem__, default=None)
    rise, whole = (
        math.fsum(n for pair, n in rises.items() if pair[1] == tool or pair in own),
        math.fsum(rises.values()),
    )
    return replace(
        change,
        took=sum(took.values()),
        took_from=victim,
        took_most=took.get(victim or "", 0),
        lost=round(sum(wrong.get(pair, 0) for pair in own)),
        share_of_rise=min(max(rise / whole, 0.0), 1.0) if whole > 0 else None,
    )
