"""Puts the matched queries in an order that no outcome affects, and counts first parts of it.

The user's own random sample comes first, if there is one, so that it decides as it would alone. The rest go
by the hour in which they arrived, and then by hash.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from pickwatch.estimators.counts import Counts, Pairs
from pickwatch.estimators.fixed_sample.homogeneity import mixes_differ, surprise
from pickwatch.estimators.sequential.disagreements import promising_ends
from pickwatch.events.identity import span_of
from pickwatch.events.model import DEFERRED, Disagreement, target_name
from pickwatch.monitor.times import HOUR
from pickwatch.monitor.verdicts.evidence import EXAMPLES_SHOWN, Example, FirstPart, Pairing
from pickwatch.monitor.verdicts.evidence.answers import settle
from pickwatch.monitor.verdicts.evidence.lost_tools import tools_at_risk
from pickwatch.monitor.verdicts.evidence.pairing import (
    NEW_LABELLED,
    OLD_LABELLED,
    SKIPPED,
    WAS_WRONG,
    Matcher,
    Pair,
    Picks,
)
from pickwatch.monitor.verdicts.evidence.trajectories import changes_among

Flags = NDArray[np.bool_]
_LEAST_SAMPLE = 20  # fewer labels cannot be told from ones that someone chose
_CHOSEN = 3.0  # a surprise of about 2.5 standard errors


class _Columns:
    """A row for each query of the baseline."""

    def __init__(self, matcher: Matcher, delta: float, defer_cost: float) -> None:
        states = np.array(matcher.states, np.uint8)
        self.ranks, self.received = np.array(matcher.ranks, np.uint64), np.array(matcher.received)
        self.paired, self.was_wrong = states & SKIPPED == 0, states & WAS_WRONG > 0
        self.has_a_label = states & (OLD_LABELLED | NEW_LABELLED) > 0
        self.labelled = (states & OLD_LABELLED > 0) & (states & (NEW_LABELLED | SKIPPED) > 0)
        # A replay goes in the order of the ranks, so those past its last query may just be yet to come.
        self.skipped = ~self.paired & (self.ranks < self.ranks.max(where=self.paired, initial=0))
        self.differs, self.open, self.broken, self.fixed, self.defers = np.zeros((5, len(states)), bool)
        self.deferring, self.harms = (
            np.zeros(len(states)),
            np.zeros((3 * bool(matcher.wrong_runs), len(states))),
        )
        for at, changes in changes_among(matcher.wrong_runs, matcher.picked[0] | matcher.picked[1]):
            self.harms[:, at] = changes
        for pair in matcher.differing:
            self.deferring[pair.at] = defer_cost * ((DEFERRED in pair.after) - (DEFERRED in pair.before))
            self.defers[pair.at] = DEFERRED in pair.after and DEFERRED not in pair.before
            self.differs[pair.at], self.open[pair.at] = pair.before != pair.after, pair.wrong is None
            if pair.wrong is not None:
                was, now = pair.wrong
                self.was_wrong[pair.at], self.broken[pair.at], self.fixed[pair.at] = was, now > was, now < was
        # Labels may be about more than the pick, such as its arguments. Then picking alike shows nothing.
        alike = self.paired & ~self.differs
        worse = int(self.broken[alike].sum()) - int(self.fixed[alike].sum())
        self.unsure = alike & ~self.labelled & (worse > max(delta / 2 * self.labelled[alike].sum(), 1))
        self.open |= self.unsure
        self.costs = self.deferring + self.broken - self.fixed

    def looks_chosen(self) -> bool:
        """Whether the pairs with both labels disagree more often than the rest, or less."""
        own, rest = (Counts.of(self.differs[self.paired & side]) for side in (self.labelled, ~self.labelled))
        return bool(own.n and rest.n) and surprise(own, rest) >= _CHOSEN

    def sample(self, *, may_be_random: bool) -> Flags | None:
        """The queries whose decisions have gold labels, if they are all of them or seem drawn at random."""
        own = self.paired & self.labelled
        if self.paired.any() and self.has_a_label[self.paired].all() and not self.open.any():
            return self.has_a_label
        # With no label that says wrong, perhaps only right picks were confirmed.
        has_errors = (self.was_wrong | self.broken)[own].any()
        return self.labelled if may_be_random and has_errors and own.sum() >= _LEAST_SAMPLE else None

    def order(self, sample: Flags | None) -> NDArray[np.intp]:
        is_later = np.ones_like(self.paired) if sample is None else ~sample
        start = self.received.min(where=self.paired, initial=self.received.max(initial=0))
        hours = np.maximum(self.received - start, 0) // HOUR * is_later
        # Where the first hours are unlike the later ones, they cannot speak for them.
        sides = (
            Counter(hours[self.paired & is_later & side].tolist()) for side in (self.differs, ~self.differs)
        )
        if hours.any() and mixes_differ(*sides, is_ordered=True):
            hours[:] = 0
        return np.lexsort((self.ranks, hours, is_later))

    def part(self, rows: NDArray[np.intp], *, relies_on_sample: bool) -> FirstPart:
        def total(flags: Flags) -> int:
            return int(flags[rows].sum())

        def parts(changes: NDArray[np.float64]) -> Pairs:
            """Log-wealth is concave, so fractions that are added up to whole flips only lower it."""
            own = changes[rows] * ~self.open[rows]
            return Pairs(total(self.paired), round(own[own > 0].sum()), round(-own[own < 0].sum()))

        return FirstPart(
            Pairs(total(self.paired), total(self.broken), total(self.fixed)),
            total(self.open),
            Counts(total(self.skipped), total(self.skipped & self.was_wrong)),
            relies_on_sample,
            parts(self.costs),
            tuple(map(parts, self.harms)),
        )


def pairing_of(
    matcher: Matcher,
    delta: float,
    defer_cost: float,
    *,
    is_biased: bool,
    trusts_sample: bool,
    trusts_names: bool,
    unmatched: int | None,
) -> Pairing:
    """`unmatched` counts the candidate's queries that show no decision. With None, those do not matter."""
    set_aside = settle(matcher, trusts_names=trusts_names)
    columns = _Columns(matcher, delta, defer_cost)
    looks_chosen = not trusts_sample and columns.looks_chosen()
    sample = columns.sample(may_be_random=trusts_sample or not (is_biased or looks_chosen))
    order, size = columns.order(sample), 0 if sample is None else int(sample.sum())
    # A first part ends with the sample, or just before an open disagreement, or else holds everything.
    ends = np.flatnonzero(columns.open[order])
    tried = {size} if size else set()
    if len(ends):
        counted = columns.paired, columns.broken, columns.fixed, columns.open
        n, broken, fixed, open_ = (np.append(0.0, flags[order].cumsum())[ends] for flags in counted)
        tried |= {int(ends[at]) for at in promising_ends(n, broken, fixed, open_, delta)}
    whole = columns.part(order, relies_on_sample=False)
    parts = [columns.part(order[:end], relies_on_sample=size > 0) for end in sorted(tried)]
    in_sample = columns.part(order[:size], relies_on_sample=True)
    settled = order[:size][(columns.paired & ~columns.open)[order[:size]]]
    place = order.argsort()
    differing = sorted(matcher.differing, key=lambda pair: place[pair.at])
    return Pairing(
        Pairs(len(settled), in_sample.pairs.broken, in_sample.pairs.fixed),
        Counts.of(columns.was_wrong[settled]),
        _by_target(matcher, sample),
        matcher.probes,
        whole,
        tuple(part for part in parts if part.pairs.n),
        sample=None if sample is None else in_sample,
        answered=columns.part(order[: ends[0]], relies_on_sample=False).pairs if len(ends) else whole.pairs,
        disagreements=int(columns.differs.sum()),
        unsure=int(columns.unsure.sum()),
        looks_chosen=looks_chosen,
        alike=Counts(matcher.alike_missed.total(), matcher.alike_missed[True]),
        deferred=Counts.of(columns.was_wrong[columns.defers & ~columns.open]),
        has_picks=any(matcher.picked),
        confusions=Counter(
            _confusion(pair) for pair in differing if pair.wrong == (False, True) and pair.target
        ),
        examples=tuple(_examples(differing)),
        slices=_by_slice(differing),
        open=tuple(_disagreement(pair) for pair in differing if pair.wrong is None),
        at_risk=tools_at_risk(differing, matcher.alike, _missing(matcher, columns, unmatched)),
        set_aside=Counter(set_aside),
    )


def _missing(matcher: Matcher, columns: _Columns, unmatched: int | None) -> list[Picks]:
    """The baseline's picks where the candidate has no decision, and none is yet to come."""
    if unmatched is None:
        return []
    is_missing = columns.skipped[~columns.paired] | (unmatched >= len(matcher.unpaired))
    return list(map(matcher.rename, compress(matcher.unpaired, is_missing)))


def _by_target(matcher: Matcher, sample: Flags | None) -> dict[str, Pairs]:
    """For each target its pairs in all, or those in the sample if they show a rise more clearly."""
    whole = _target_pairs(matcher, None)
    sampled = {} if sample is None else _target_pairs(matcher, sample)

    def clarity(pairs: Pairs) -> float:
        return (pairs.broken - pairs.fixed) / float(np.sqrt(pairs.broken + pairs.fixed + 1))

    return {name: max(pairs, sampled.get(name, pairs), key=clarity) for name, pairs in whole.items()}


def _target_pairs(matcher: Matcher, within: Flags | None) -> dict[str, Pairs]:
    """Where both picked a tool and nobody said more, the query is taken to be that tool's.

    Someone may have answered only the queries that a target lost. So an open one that it gained is fixed.
    """
    found = defaultdict[str, Pairs](Pairs)
    gained = defaultdict[str, Counter[Picks]](Counter)  # the candidate's open picks, by their first name
    for pair in matcher.differing:
        if within is not None and not within[pair.at]:
            continue
        if pair.wrong is None:
            picks = pair.after or (target_name(()),)
            gained[picks[0]][picks] += 1
        elif pair.target is not None:
            found[pair.target] += Pairs(1, pair.wrong == (False, True), pair.wrong == (True, False))
    for name in found:
        acceptable = set(name.split(" | "))
        n = sum(n for each in acceptable for picks, n in gained[each].items() if acceptable.issuperset(picks))
        found[name] += Pairs(n, 0, n)
    for (picks, target, is_labelled), n in matcher.alike.items():
        if (within is None or is_labelled) and (name := target or target_name(picks)) in found:
            found[name] += Pairs(n)
    return found


def _examples(differing: list[Pair]) -> Iterator[Example]:
    seen = Counter[tuple[str, str]]()
    for pair in differing:
        if pair.wrong == (False, True) and pair.target:
            target, chosen, _ = _confusion(pair)
            seen[target, chosen] += 1
            if seen[target, chosen] <= EXAMPLES_SHOWN:
                # A query of `shadow` is named after the call that it was made from.
                trace_id = (span_of(pair.query_id) or [pair.candidate.trace_id])[0]
                yield Example(target, chosen, trace_id=trace_id, query_id=pair.query_id)


def _by_slice(differing: list[Pair]) -> dict[str, Pairs]:
    flips = defaultdict[str, Pairs](Pairs)
    for pair in differing:
        for name in pair.candidate.slices if pair.wrong is not None else ():
            flips[name] += Pairs(1, pair.wrong == (False, True), pair.wrong == (True, False))
    return dict(flips)


def _confusion(pair: Pair) -> tuple[str, str, int]:
    return pair.target or "", target_name(pair.after), pair.step and pair.step + 1


def _disagreement(pair: Pair) -> Disagreement:
    return Disagreement(
        pair.query_id, pair.before, pair.after, pair.candidate.event_id, pair.candidate.trace_id
    )
