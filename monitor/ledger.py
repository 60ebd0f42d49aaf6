"""What each outcome adds to the tallies. A correction takes back the old entries and adds the new."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from msgspec import Struct, field

from pickwatch.estimators.counts import judge_level
from pickwatch.monitor.outcome import Gold, Grade, Outcome, Pick, Series, Stray
from pickwatch.monitor.timeline import tick_of

Key = tuple[Any, ...]
Family = Literal[
    "selections",  # ()
    "unlabelled",  # ()
    "picks",  # (name,)
    "margins",  # (level,)
    "sampling",  # (threshold,)
    "shown",  # (what,): the displayed counts, which include everything and have no time
    "confusions",  # (target, pick), with no time
    "heard",  # (): gold labels, by when they were received
    "delays",  # (delay level, wrong, corrected)
    "counted",  # one a unit: (wrong or None, gold came apart, judge level or None, judge came apart, crowded)
    "targets",  # (target, wrong, came apart): likewise
    "probes",  # (target or UNNAMED, failed, came apart): likewise, for forced runs
    "unmatched",  # (selector or None, service or None, kind or None), under ANY_SELECTOR
    "diverted",  # likewise
    "pickless",  # (): unmatched runs that were reported as events
    "strays",  # (state,), under NO_SERIES or ANY_SELECTOR
]

# No real name is empty.
ANY_SELECTOR = UNNAMED = ""
NO_SERIES: Series = ("", "")
JUDGE_SCALE = 1_000_000  # scores are summed as integers, which cancel exactly
_DELAY_LEVELS_PER_DOUBLING = 8


class Promotion(Struct, frozen=True, array_like=True, gc=False):
    at: float
    over: str | None  # the baseline setting that it replaced


class Change(Struct, array_like=True, gc=False):
    """What one transaction did to one series."""

    counts: dict[tuple[Family, Key, int], int] = field(default_factory=lambda: defaultdict(int))
    first: float = math.inf
    last: float = 0.0
    touched: float = 0.0
    epoch: float = 0.0  # a later one than the tally's empties it first, and an earlier one is void
    promotion: Promotion | None = None


Changes = dict[Series, Change]


class Ledger:
    def __init__(self) -> None:
        self.changes: Changes = defaultdict(Change)

    def restart(self, series: Series) -> None:
        self.changes[series] = Change()

    def closed(self, now: float, epochs: Mapping[Series, float]) -> Changes:
        for series, change in self.changes.items():
            change.counts = {entry: count for entry, count in change.counts.items() if count}
            change.touched, change.epoch = now, epochs.get(series, 0.0)
        return dict(self.changes)

    def show(self, outcome: Outcome, sign: int) -> None:
        """Enter a decision in the displayed counts, or with a sign of -1 take it out."""
        pick, grade = outcome.pick, outcome.grade
        change = self.changes[pick.selector, pick.tag]
        counts, when = change.counts, pick.when
        tick = tick_of(when)
        if pick.unmatched:
            counts["pickless", (), tick] += sign
            return
        counts["selections", (), tick] += sign
        if when < change.first:
            change.first = when
        if when > change.last:
            change.last = when
        if grade is not None:
            for what, amount in _shown(pick, grade):
                counts["shown", (what,), 0] += sign * amount
        if pick.forced:
            counts["shown", ("forced",), 0] += sign
            return
        if pick.violates:
            counts["shown", ("violations",), 0] += sign
        for name in pick.names[:1]:
            counts["picks", (name,), tick] += sign
        if pick.margin is not None:
            counts["margins", (pick.margin,), tick] += sign
        if pick.sampling is not None:
            counts["sampling", (pick.sampling,), tick] += sign
        if grade is None or grade.gold is None:
            counts["unlabelled", (), tick] += sign
        else:
            _enter_gold(change, grade.gold, tick, sign)

    def count(self, outcome: Outcome, sign: int, *, crowded: bool = False) -> None:
        """Enter the decision that speaks for its unit in the evidence on ε."""
        pick, grade = outcome.pick, outcome.grade
        assert grade is not None
        counts, tick, gold = self.changes[pick.selector, pick.tag].counts, tick_of(pick.when), grade.gold
        level = None if grade.judge is None else judge_level(grade.judge)
        wrong, apart = (None, False) if gold is None else (gold.wrong, gold.apart)
        counts["counted", (wrong, apart, level, grade.judge_apart, crowded), tick] += sign
        if gold is not None and gold.target is not None:
            counts["targets", (gold.target, wrong, apart), tick] += sign

    def count_probe(self, outcome: Outcome, sign: int) -> None:
        """Enter the decision that speaks for its unit in the evidence on forced accuracy."""
        pick, grade = outcome.pick, outcome.grade
        assert grade is not None
        key = (grade.forced_target or UNNAMED, not grade.forced_ok, grade.forced_apart)
        self.changes[pick.selector, pick.tag].counts["probes", key, tick_of(pick.when)] += sign

    def stray(self, stray: Stray, home: Series, sign: int) -> None:
        counts = self.changes[home].counts
        counts["strays", (stray.state,), tick_of(stray.received)] += sign
        if stray.state == "unmatched" or stray.state == "diverted":
            counts[stray.state, (stray.selector, stray.service, stray.kind), int(stray.settles)] += sign


def delay_level(seconds: float) -> int:
    """Level 0 holds the delays just over an hour, the default wait, and each level is 9% longer."""
    return math.ceil(math.log2(max(seconds, 0.001) / 3600) * _DELAY_LEVELS_PER_DOUBLING) - 1


def longest_delay(level: int) -> float:
    return float(3600 * 2 ** ((level + 1) / _DELAY_LEVELS_PER_DOUBLING))


def _enter_gold(change: Change, gold: Gold, tick: int, sign: int) -> None:
    change.counts["delays", (delay_level(gold.delay), gold.wrong, gold.corrected), tick] += sign
    if gold.mistaken_for is not None:
        change.counts["confusions", (gold.target, gold.mistaken_for), 0] += sign
    change.counts["heard", (), tick_of(gold.received)] += sign


def _shown(pick: Pick, grade: Grade) -> Iterable[tuple[str, int]]:
    yield "joined", grade.joined - grade.replaced
    if grade.replaced:
        yield "replaced", grade.replaced
    if pick.forced:
        return
    if grade.gold is not None:
        yield "wrong" if grade.gold.wrong else "right", 1
    if grade.feedback_wrong is not None:
        yield "feedback_wrong" if grade.feedback_wrong else "feedback_right", 1
    if grade.judge is not None:
        yield "judged", 1
        yield "judge_sum", round(grade.judge * JUDGE_SCALE)
    if grade.routed_ok is not None:
        yield "routed_ok" if grade.routed_ok else "routed_failed", 1
        if grade.gold is not None and grade.gold.wrong:
            yield "wrong_pick_ok" if grade.routed_ok else "wrong_pick_failed", 1
