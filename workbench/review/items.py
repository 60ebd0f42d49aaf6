"""What a reviewer is asked about, and what the answers so far come to."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from pickwatch.estimators.counts import Interval, Verdict
from pickwatch.events.identity import hash_rank, span_of
from pickwatch.events.model import DEFERRED, SHORTLIST, Disagreement, Label

MARKS = frozenset((DEFERRED, SHORTLIST))  # among the names of a pick, these are no tools
Picks = tuple[str, ...]
Opinion = Sequence[float | None]  # a judge's chance that each of an item's picks is wrong


class Pick(Struct, frozen=True):
    tag: str
    names: Picks

    @property
    def is_plain(self) -> bool:
        return MARKS.isdisjoint(self.names)


class Item(Struct, frozen=True):
    """A query with the baseline's pick and the candidate's, or else one decision with its own."""

    picks: tuple[Pick, ...]
    query_id: str | None = None
    event_id: str | None = None
    trace_id: str | None = None
    selector: str | None = None

    @classmethod
    def of(cls, each: Disagreement, baseline: str, candidate: str) -> "Item":
        span = span_of(each.query_id) or span_of(each.event_id)
        picks = Pick(baseline, each.before), Pick(candidate, each.after)
        return cls(picks, each.query_id, each.event_id, span[0] if span else each.trace_id, each.selector)

    @property
    def subject(self) -> Label:
        """What a label must name to be about it."""
        if self.query_id is not None:
            return Label(query_id=self.query_id, selector=self.selector)
        return Label(event_id=self.event_id, selector=self.selector, tag=self.picks[0].tag)

    @property
    def key(self) -> str:
        """A name that gives nothing away, as an event's id might its tag."""
        return hash_rank(repr((self.selector, self.query_id or (self.event_id, self.picks[0].tag)))).hex()

    @property
    def choices(self) -> list[Picks]:
        """In an order that is the same after a reload, and does not depend on who picked what.

        A deferral is no answer, and nor is a whole shortlist, whose first names fill any free places.
        """
        plain = [pick.names for pick in self.picks if pick.is_plain]
        listed = [
            (name,) for pick in self.picks if not pick.is_plain for name in pick.names if name not in MARKS
        ]
        choices = list(dict.fromkeys(plain + listed))[:2]
        return sorted(choices, key=lambda names: hash_rank(repr((self.query_id, names))))


class Mistake(Struct, frozen=True):
    """The candidate's pick was wrong, and the baseline's, if it made one, was right."""

    target: str
    item: Item


class Assessment(Struct, frozen=True, kw_only=True):
    """`open` is in the order to answer. `names` are all that either version ever picked."""

    baseline: str | None
    candidate: str
    verdict: Verdict
    reason: str
    open: Sequence[Item]
    labels_needed: int | None
    change: Interval | None  # in ε
    delta: float
    regressed: Sequence[str]
    mistakes: Sequence[Mistake]
    names: Collection[str]
    pairs: int | None = None
    disagreements: int | None = None
    unanswered: int | None = None
