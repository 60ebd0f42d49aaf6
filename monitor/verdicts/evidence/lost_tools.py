"""The tools that lost many of their picks between two versions, and that the answers have not cleared."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import takewhile

from pickwatch.events.model import target_name
from pickwatch.monitor.verdicts.evidence import LARGE_RISE, LostTool
from pickwatch.monitor.verdicts.evidence.pairing import Pair, Picks
from pickwatch.monitor.verdicts.evidence.targets import LOST_PICKS, LOST_SHARE

_CLEARED_AT = 0.025
_FURTHEST = 20  # answers to plan ahead
_NO_PICK = (target_name(()),)  # a version can lose the sense to call no tool, too
_BROKEN, _FIXED = (False, True), (True, False)


def tools_at_risk(
    differing: Sequence[Pair], alike: Mapping[tuple[Picks, str | None, bool], int], missing: Sequence[Picks]
) -> dict[str, LostTool]:
    """`differing` is in the order to answer. The tool that lost most comes first.

    `missing` has the baseline's picks where the candidate shows no decision. They count as broken.
    """
    picks, fixed, lost = Counter[str](), Counter[str](), defaultdict[str, list[Pair]](list)
    for (names, _, _), n in alike.items():
        picks.update(dict.fromkeys(names or _NO_PICK, n))
    for pair in differing:
        before, after = set(pair.before or _NO_PICK), set(pair.after or _NO_PICK)
        picks.update(before)
        for name in before - after:
            lost[name].append(pair)
        if pair.wrong == _FIXED:
            fixed.update(after - before)
    gone, found = Counter(name for names in missing for name in names or _NO_PICK), {}
    picks.update(gone)
    for name in sorted({*lost, *gone}, key=lambda name: (-len(lost[name]) - gone[name], name)):
        pairs, too_many = lost[name], LARGE_RISE * picks[name] + fixed[name] - gone[name]
        is_lost = len(pairs) + gone[name] >= max(LOST_PICKS, LOST_SHARE * picks[name])
        if is_lost and (needed := _to_clear(pairs, too_many) if too_many > 0 else len(pairs) + 1):
            open_ = tuple(pair.query_id for pair in pairs if pair.wrong is None)
            found[name] = LostTool(picks[name], len(pairs) + gone[name], open_, needed, gone[name])
    return found


def _to_clear(lost: list[Pair], too_many: float) -> int:
    """How many more answers it takes to show that fewer than `too_many` of the lost picks are broken.

    Either too few are left open, or the first answers, which are a random sample, are too seldom broken.
    """
    by_count = max(math.floor(sum(pair.wrong in (None, _BROKEN) for pair in lost) - too_many) + 1, 0)
    first = [pair.wrong == _BROKEN for pair in takewhile(lambda pair: pair.wrong is not None, lost)]
    broken, least = sum(first), math.ceil(too_many)
    for more in range(min(by_count, _FURTHEST, len(lost) - len(first) + 1)):
        if _chance_of_so_few(broken, len(first) + more, least, len(lost)) < _CLEARED_AT:
            return more
    return by_count


def _chance_of_so_few(seen: int, drawn: int, broken: int, size: int) -> float:
    """The hypergeometric tail: of `size` picks, `broken` are, and at most `seen` of those drawn."""
    possible = range(max(drawn - (size - broken), 0), min(seen, broken) + 1)
    ways = _log_ways(size, drawn)
    return sum(math.exp(_log_ways(broken, k) + _log_ways(size - broken, drawn - k) - ways) for k in possible)


def _log_ways(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
