"""Finds the spans that describe one and the same model response, tool run or ranking.

A framework, a provider's SDK and an instrumentor may each write a span for it. They are nested, share an
id, or at least run at the same time. One library never describes it twice side by side.
"""

from collections.abc import Iterator
from typing import Final

from pickwatch.monitor.traces.facts import CONTENT_HASH, Role, SpanFact
from pickwatch.monitor.traces.naming import FactKey, is_prefixed, key_of
from pickwatch.monitor.traces.span_tree import SpanTree

# How many of the latest selections are tried for a span that has no id and no parent in common with them.
_OVERLAP_WINDOW: Final = 16
# More wrappers around one call than any stack of libraries has. It ends a cycle of parents.
_MAX_WRAPPERS: Final = 16


class Selection:
    """What may become one decision."""

    def __init__(self, fact: SpanFact) -> None:
        self.facts = [fact]  # the outermost first
        self.shown = fact  # the one that says the most about the picks
        self.runs: list[Selection] = []  # the tool runs that a model response led to

    def add(self, fact: SpanFact) -> None:
        self.facts.append(fact)
        if _authority(fact) > _authority(self.shown):
            self.shown = fact

    def describing(self) -> list[SpanFact]:
        return self.facts + [fact for run in self.runs for fact in run.facts] if self.runs else self.facts

    def failed(self) -> bool:
        """Whether no span of it succeeded. One that did is a retry, or the part before a later error."""
        for fact in self.facts:
            if fact.ending != "failed" and (not fact.carrier or fact is self.facts[0]):
                return False
        return True


def selections(facts: list[SpanFact], tree: SpanTree) -> list[Selection]:
    """Group facts of like roles, which are given in order of time. The groups come in that order too."""
    if len(facts) == 1 or _are_plainly_apart(facts, tree):
        return [Selection(fact) for fact in facts]
    roles = {fact.role for fact in facts}
    outer = {key_of(fact): _outer(fact, roles, tree) for fact in facts}
    groups: list[Selection] = []
    known: dict[object, Selection] = {}  # the latest group with each span, call id and response id
    # Outer spans go first, whatever their clocks say.
    for fact in sorted(facts, key=lambda fact: _depth(fact, outer)):
        around = outer[key_of(fact)]
        group = known.get((around.span_id, fact.choice)) if around else None
        if group is None or not _is_within(fact, group, tree):
            group = next((each for each in _beside(fact, groups, known) if _is_beside(fact, each)), None)
        if group is None:
            groups.append(group := Selection(fact))
        else:
            group.add(fact)
        known.update(dict.fromkeys(((fact.span_id, fact.choice), *_ids(fact)), group))
    return sorted(groups, key=lambda group: group.facts[0].start)


def _are_plainly_apart(facts: list[SpanFact], tree: SpanTree) -> bool:
    library = facts[0].library
    for fact in facts:
        holder = tree.holder(fact.span_id)
        if fact.library != library or fact.carrier or (holder is not None and holder.role != "agent"):
            return False
    return True


def _outer(fact: SpanFact, roles: set[Role], tree: SpanTree) -> SpanFact | None:
    """The span that a log record is about, or the like span that a span is directly beneath."""
    outer = tree.own.get(fact.span_id) if fact.carrier else tree.holder(fact.span_id)
    return outer if outer is not None and outer.role in roles else None


def _depth(fact: SpanFact, outer: dict[FactKey, SpanFact | None]) -> int:
    depth, around = 0, outer[key_of(fact)]
    while around is not None and depth < _MAX_WRAPPERS:
        depth, around = depth + 1, outer.get(key_of(around))
    return depth


def _ids(fact: SpanFact) -> list[object]:
    return [*fact.call_ids, *([(fact.response_id, fact.choice)] if fact.response_id else ())]


def _beside(fact: SpanFact, groups: list[Selection], known: dict[object, Selection]) -> Iterator[Selection]:
    yield from (known[key] for key in ((fact.span_id, fact.choice), *_ids(fact)) if key in known)
    for group in reversed(groups[-_OVERLAP_WINDOW:]):
        first = group.facts[0]
        contains = first.start <= fact.start and fact.end <= first.end and fact.start < fact.end
        if contains and first.role == fact.role != "stated" and not _have_other_ids(fact, group):
            yield group


def _have_other_ids(fact: SpanFact, group: Selection) -> bool:
    if fact.response_id and any(each.response_id not in (None, fact.response_id) for each in group.facts):
        return True
    return bool(fact.call_ids and group.shown.call_ids and fact.call_ids[0] not in group.shown.call_ids)


def _is_within(fact: SpanFact, group: Selection, tree: SpanTree) -> bool:
    """Whether a fact repeats the selection whose span it is about, or is directly beneath."""
    first = group.facts[0]
    if fact.carrier:
        return True
    if fact.role == "stated" or (first.role == "stated" and fact.picks != first.picks):
        return False
    if fact.role != "model":
        # A framework's retriever and the store beneath it may give one document two names.
        return _agree(fact, group.shown) or (fact.role != "tool" and fact.library != first.library)
    # A span that wraps several attempts or steps is the same response as one of them only.
    ancestors = tree.ancestors(fact.span_id)
    has_sibling = any(
        each.library == fact.library and each.span_id not in ancestors and each.ending != "failed"
        for each in group.facts
        if not each.carrier
    )
    return not has_sibling and (_agree(fact, group.shown) or _share_a_call(fact, group.shown))


def _is_beside(fact: SpanFact, group: Selection) -> bool:
    if fact.choice != group.facts[0].choice:
        return False
    if any(each.span_id == fact.span_id for each in group.facts):
        return True
    if any(each.library == fact.library for each in group.facts):
        return False
    return _agree(fact, group.shown) or _share_a_call(fact, group.shown)


def _agree(one: SpanFact, other: SpanFact) -> bool:
    if one.picks is None or other.picks is None or one.picks == other.picks:
        return True
    if one.role == "tool" and one.picks and other.picks:
        return is_prefixed(other.picks[0], one.picks[0])
    return False


def _share_a_call(one: SpanFact, other: SpanFact) -> bool:
    """Whether two lists of calls overlap, as when one of them lost its end to a limit."""
    return not set(zip(one.call_ids, one.picks or (), strict=False)).isdisjoint(
        zip(other.call_ids, other.picks or (), strict=False)
    )


def _authority(fact: SpanFact) -> tuple[bool, int, bool]:
    states_pick = fact.statement is not None and fact.statement.has_pick
    has_id = bool(fact.picks and not fact.picks[0].startswith(CONTENT_HASH))
    return states_pick, -1 if fact.picks is None else len(fact.picks), has_id
