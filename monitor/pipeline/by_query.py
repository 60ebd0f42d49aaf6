"""Targets are kept by query, apart from any tag, so that one answer serves every later release.

They are chosen by where versions disagree, and are no sample of the traffic. So they reach no counter, and
only the pairing reads them.
"""

from collections.abc import Iterable
from hashlib import blake2b

from msgspec.structs import replace

from pickwatch.events.identity import QUERY_UNIT
from pickwatch.events.model import Label, Target, acceptable
from pickwatch.monitor.pipeline.by_unit import series_key
from pickwatch.monitor.pipeline.outcome import Outcome, Series
from pickwatch.monitor.times import clamped

# Their records are in the table of queries, under a series that no decision has.
TARGETS: Series = ("", "")
REVIEW_ORIGIN = "review:"  # begins the `origin` of an answer that was chosen from a list of real tools


def target_key(query_id: str) -> bytes:
    return series_key(TARGETS) + blake2b(query_id.encode(), digest_size=12).digest()


def is_by_query(label: Label) -> bool:
    return label.query_id is not None and label.event_id is label.trace_id is label.response_id is None


def carried_over(outcome: Outcome) -> Label | None:
    """What the first pick for a query says of its target, if anything. Only such a label has a `tag`."""
    pick, labels = outcome.pick, outcome.labels
    if not (pick.is_first and pick.unit and pick.unit.startswith(QUERY_UNIT)):
        return None
    target = labels.stated if labels and labels.gold else None
    return Label(query_id=pick.unit[len(QUERY_UNIT) :], selector=pick.selector, tag=pick.tag, target=target)


def with_targets(kept: list[Label], arrivals: Iterable[Label], now: float) -> list[Label]:
    """The latest answer for each selector, and the latest target that was carried over from a decision."""
    latest = {(each.selector, each.tag is None): each for each in kept}
    for label in arrivals:
        when, known = clamped(label.ts, now), latest.get(slot := (label.selector, label.tag is None))
        if label.target is None:
            # It was withdrawn, or the decision that it came from has lost it.
            if known is not None and (known.tag, known.origin) == (label.tag, label.origin):
                del latest[slot]
        elif known is None or label.ts is None or (known.ts or 0.0) <= when:
            latest[slot] = replace(label, ts=when)
    return list(latest.values())


class QueryTargets:
    """The targets that one selector's queries have. A later label replaces an earlier one."""

    def __init__(self, labels: Iterable[Label] = (), selector: str | None = None) -> None:
        self.answers: dict[str, Target] = {}
        self.carried: dict[str, Target] = {}
        self.offered = set[str]()  # names that are no slips, even if nothing ever picked them
        for label in labels:
            if label.query_id and label.target is not None and label.selector in (None, selector):
                (self.answers if label.tag is None else self.carried)[label.query_id] = label.target
                if label.origin and label.origin.startswith(REVIEW_ORIGIN):
                    self.offered.update(acceptable(label.target))
