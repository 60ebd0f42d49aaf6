"""Which tag each new one took over from, within one selector."""

import math
from typing import NamedTuple

from pickwatch.events.model import UNTAGGED
from pickwatch.monitor.counts.buckets import Timeline
from pickwatch.monitor.counts.counters import HOUR, Counters
from pickwatch.monitor.times import tick_of


class _Rival(NamedTuple):
    tag: str
    began: float
    last: int
    selections: Timeline


class Incumbents:
    def __init__(self, tags: dict[str, Counters]) -> None:
        self._tags = tags
        self._known: dict[str, str | None] = {}
        self._starts: dict[str, float] = {}
        self._rivals: list[_Rival] = []  # the busiest of all time first
        self._changed_from = -math.inf

    def note_change(self, earliest: float) -> None:
        """Decisions were added or taken away, at this time or later."""
        self._changed_from = min(self._changed_from, earliest)

    def of(self, tag: str) -> str | None:
        """The tag that made the most decisions in the last hour of traffic before this one's first."""
        if self._changed_from < math.inf:
            self._refresh()
        if tag not in self._known:
            self._known[tag] = self._busiest_before(tag) if tag in self._starts else None
        return self._known[tag]

    def _refresh(self) -> None:
        starts = {tag: start for tag, tally in self._tags.items() if (start := tally.began()) < math.inf}
        moved = {start for _, start in starts.items() ^ self._starts.items()}
        earliest = min([self._changed_from, *moved])
        # Only what is dated before a tag began can change whom it took over from.
        self._known = {
            tag: known
            for tag, known in self._known.items()
            if tag in starts and self._first_bucket(tag, starts) < earliest
        }
        self._starts, self._changed_from = starts, math.inf
        timelines = ((tag, self._tags[tag].timeline("selections")) for tag in starts if tag != UNTAGGED)
        rivals = (_Rival(tag, starts[tag], line.last() or 0, line) for tag, line in timelines)
        self._rivals = sorted(rivals, key=lambda rival: (-rival.selections.total, rival.began, rival.tag))

    def _first_bucket(self, tag: str, starts: dict[str, float]) -> int:
        return self._tags[tag].bucket(tick_of(starts[tag]))

    def _busiest_before(self, tag: str) -> str | None:
        start, through = self._starts[tag], self._first_bucket(tag, self._starts)
        earlier = [rival for rival in self._rivals if rival.began < start]
        end = 0
        for rival in earlier:
            if rival.last > end:
                end = max(end, rival.last if rival.last <= through else rival.selections.last(through) or 0)
        # A tie goes to the tag that has run the longest.
        best: tuple[int, float, str] | None = None
        for rival in earlier:
            if best is not None and (-rival.selections.total, rival.began, rival.tag) > best:
                break
            if rival.last > end - HOUR:
                score = -rival.selections.between(end - HOUR, end), rival.began, rival.tag
                best = min(best or score, score)
        return best[2] if best else None
