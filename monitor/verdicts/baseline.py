"""Which tag a series is compared with, when the request names none."""

import math
from functools import cache, cached_property

import numpy as np

from pickwatch.events.model import UNTAGGED
from pickwatch.monitor.counts.all_series import AllSeries, Tags
from pickwatch.monitor.counts.changes import Promotion
from pickwatch.monitor.times import HOUR, MINUTE, tick_of

# How long the old version still answers once the new one is promoted.
_DRAIN = 10 * MINUTE
_FEW = 10
_SILENCE = 30 * MINUTE  # after which the alert rules too take a version to be out of service


class Baselines:
    """For the tags of one selector. `setting` is --baseline."""

    def __init__(self, tags: Tags, setting: str | None) -> None:
        self._tags = tags
        self.incumbent = cache(self._incumbent)
        promoted = [(each.marks.promotion, tag) for tag, each in tags.items() if each.marks.promotion]
        latest, tag = max(promoted, key=lambda pair: pair[0].at, default=(Promotion(0.0, setting), setting))
        self.promoted_at = latest.at
        self.named = tag if latest.over == setting else setting  # a setting that has changed since holds

    def of(self, tag: str) -> str | None:
        return self.named or self.incumbent(tag)

    def has_retired(self, tag: str) -> bool:
        """Whether the named baseline came after a tag, and has taken over all its traffic."""
        if self.named in (None, tag) or not {tag, self.named} <= self._tags.keys():
            return False
        (began, ended), (newer, latest) = self._tags[tag].span, self._tags[self.named or ""].span
        return began < newer < math.inf and ended <= max(self.promoted_at + _DRAIN, latest - _SILENCE)

    def _incumbent(self, tag: str) -> str | None:
        """The tag that made the most decisions in the last hour of traffic before this one's first.

        If that one was rolled back, it is the tag that came back.
        """
        own = self._tags.get(tag)
        if own is not None and own.marks.incumbent is not None:
            return own.marks.incumbent[0]
        if own is None or (start := own.span[0]) == math.inf:
            return None
        names, (began, last, totals) = self._rivals
        earlier, through = np.flatnonzero(began < start), own.bucket(tick_of(start))
        end = last[earlier].max(where=last[earlier] <= through, initial=0)
        for at in earlier[last[earlier] > through]:
            if (end := max(end, self._tags[names[at]].selections.last(through) or 0)) == through:
                break
        best: tuple[float, float, str] | None = None
        for at in earlier[last[earlier] > end - HOUR]:
            if best is not None and (-totals[at], began[at], names[at]) > best:
                break
            # A tie goes to the tag that has run the longest.
            score = -self._tags[names[at]].selections.between(end - HOUR, end), began[at], names[at]
            best = min(best or score, score)
        if best is None:
            return None
        stopped = self._tags[best[2]].selections.last() or 0
        if stopped > through:
            return best[2]
        older = earlier[(began[earlier] < best[1]) & (last[earlier] > stopped)]
        return self._rolled_back_to(best[2], stopped, [names[at] for at in older])

    def _rolled_back_to(self, tag: str, stopped: int, older: list[str]) -> str:
        """The older tag that took the traffic back when one stopped, or else that one."""
        sizes = [(self._tags[each].selections.between(stopped, stopped + _DRAIN), each) for each in older]
        taken, other = max(sizes, default=(0, tag))
        had = self._tags[tag].selections.between(stopped - _DRAIN)
        return other if taken >= max(had / 2, _FEW) else tag

    @cached_property
    def _rivals(self) -> tuple[list[str], np.ndarray]:
        """Their names, the busiest of all time first, and rows of their starts, ends and sizes."""
        rows = sorted(
            (-each.selections.total, each.span[0], tag, each.selections.last() or 0)
            for tag, each in self._tags.items()
            if tag != UNTAGGED
        )
        table = np.array([(began, last, -negated) for negated, began, _, last in rows], float)
        return [row[2] for row in rows], table.reshape(-1, 3).T


def with_settled_incumbents(counts: AllSeries, hours_through: int) -> AllSeries:
    """A tag keeps its incumbent once the hour before its start is about to become one bucket."""
    baselines = cache(lambda selector: Baselines(counts.tags(selector), None))
    settled = {
        (selector, tag): counters.marked(incumbent=(baselines(selector).incumbent(tag),))
        for (selector, tag), counters in counts
        if selector and counters.marks.incumbent is None and counters.span[0] <= hours_through + HOUR
    }
    return counts.replaced(settled)
