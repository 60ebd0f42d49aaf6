"""Keeps one label from each unit, by the live monitor's draw, in memory that does not grow with the log.

A log has few distinct outcomes, so a decision is reduced to its ids and the number of its outcome. These
tickets are dealt into buckets by unit, and wait on disk. Each bucket is then small, and holds whole units.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from operator import attrgetter
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pickwatch.events.errors import BadInputError
from pickwatch.events.identity import draw, unit_of
from pickwatch.events.model import DEFAULT_SELECTOR, UNTAGGED, Decision, acceptable, target_name
from pickwatch.monitor.wording import names

_BATCH = 1_024  # few enough decisions to stay in the processor's cache
_BUCKETS = 256
_TICKETS_HELD = 65_536
_SPOOL_BYTES = 8 * 2**20
_TELLING_FIELDS = (
    *("selector", "tag", "pool_size", "chosen", "also_chosen", "forced", "required", "forbidden"),
    *("target", "wrong", "label_source", "routed_ok", "forced_ok", "unmatched"),
)


class Outcome(Struct, frozen=True, gc=False):
    """What a decision says, whichever it is. `wrong` is None without gold, `failed` without a forced run."""

    selector: str
    tag: str
    pool_size: int | None
    picks: tuple[str, ...]
    forced: bool
    is_feedback: bool
    target: str | None
    wrong: bool | None
    mistaken_for: str | None
    routed_ok: bool | None
    failed: bool | None
    violates: bool
    unmatched: bool


class Ticket(Struct, frozen=True, array_like=True, gc=False):
    """One decision. `outcome` is a place in `Thinning.outcomes`, and `position` counts from 1."""

    unit: str | None
    position: int
    outcome: int
    event_id: str | None
    query_id: str | None
    ts: float | None
    judge_wrong: float | None


class Drawn(NamedTuple):
    """The tickets that count, from some of the units."""

    gold: list[Ticket]
    judge_only: list[Ticket]
    probes: list[Ticket]


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Ticket]).decode


class Thinning:
    """Reads every decision, and then gives its `draws` once. With `by_tag`, each tag has its own units.

    Without `spill` there is one bucket, in memory, which is faster for a caller that keeps every ticket.
    """

    def __init__(self, decisions: Iterable[Decision], name: str, *, by_tag: bool, spill: bool) -> None:
        self.name = name
        self.size = self.crowded = self._repeats = 0
        self._by_tag, self._spill = by_tag, spill
        self._spool = SpooledTemporaryFile(_SPOOL_BYTES)  # noqa: SIM115 (`draws` closes it)
        self._buckets: list[list[Ticket]] = [[] for _ in range(_BUCKETS if spill else 1)]
        self._extents: list[list[tuple[int, int]]] = [[] for _ in self._buckets]
        self._numbers: dict[tuple[object, ...], int] = defaultdict(count().__next__)
        self.totals: Counter[int] = Counter()
        try:
            for batch in in_batches(decisions):
                self._deal(batch)
            self.outcomes = [_outcome(telling) for telling in self._numbers]
            self.selector = only_selector({outcome.selector for outcome in self.outcomes}, name)
        except BaseException:
            self._spool.close()
            raise
        self._is_gold = [outcome.wrong is not None for outcome in self.outcomes]
        self._is_probe = [outcome.failed is not None for outcome in self.outcomes]

    def draws(self) -> Iterator[Drawn]:
        identities, tags = array("q"), [outcome.tag for outcome in self.outcomes]
        with self._spool:
            while self._buckets:
                tickets, held = [], self._buckets.pop()
                for start, size in self._extents.pop():
                    self._spool.seek(start)
                    tickets += _decode(self._spool.read(size))
                drawn = self._draw(tickets + held)
                identities.extend(hash((tags[t.outcome], t.event_id)) for t in drawn.gold if t.event_id)
                yield drawn
        if (np.diff(np.sort(np.frombuffer(identities, np.int64))) == 0).any():
            raise BadInputError(
                f"{self.name} uses one event_id in different queries, conversations or traces. It names one"
                " decision: give repeats of a query its query_id, and each an event_id of its own"
            )

    def notes(self) -> list[str]:
        """What was pooled or set aside, so that nothing is in silence. It is complete after `draws`."""
        notes = []
        tags = sorted({repr(outcome.tag) for outcome in self.outcomes})
        if len(tags) > 1 and not self._by_tag:
            notes.append(f"In {self.name}, the tags {names(tags)} are pooled.")
        if self._repeats:
            notes.append(
                f"In {self.name}, {self._repeats:,} labels repeat an event, query, conversation or trace."
                " One of each counts."
            )
        if self.crowded:
            notes.append(
                f"In {self.name}, the judge is left out of {self.crowded:,} queries, conversations or traces,"
                " since it scored several decisions of each."
            )
        if unmatched := sum(n for number, n in self.totals.items() if self.outcomes[number].unmatched):
            notes.append(f"In {self.name}, {unmatched:,} runs with a target show no decision.")
        if feedback := sum(n for number, n in self.totals.items() if self.outcomes[number].is_feedback):
            notes.append(f"In {self.name}, {feedback:,} labels are feedback, which does not count.")
        return notes

    def _deal(self, batch: list[Decision]) -> None:
        numbers = list(map(self._numbers.__getitem__, map(attrgetter(*_TELLING_FIELDS), batch)))
        self.totals.update(numbers)
        buckets, spread = self._buckets, len(self._buckets)
        for position, decision, number in zip(count(self.size + 1), batch, numbers):
            event_id = decision.event_id
            unit = unit_of(decision) or (event_id and f"event:{event_id}")
            if unit and self._by_tag:
                unit = f"{decision.tag or UNTAGGED}\0{unit}"
            ticket = Ticket(
                unit, position, number, event_id, decision.query_id, decision.ts, decision.judge_wrong
            )
            buckets[hash(unit or position) % spread].append(ticket)
        self.size += len(batch)
        if self._spill and sum(map(len, buckets)) >= _TICKETS_HELD:
            for extents, bucket in zip(self._extents, buckets, strict=True):
                extents.append((self._spool.tell(), self._spool.write(_encode(bucket))))
                bucket.clear()

    def _draw(self, tickets: list[Ticket]) -> Drawn:
        is_gold, is_probe, outcomes = self._is_gold, self._is_probe, self.outcomes
        gold = [ticket for ticket in tickets if is_gold[ticket.outcome]]
        probes = [ticket for ticket in tickets if is_probe[ticket.outcome]]
        judged = [
            ticket
            for ticket in tickets
            if ticket.judge_wrong is not None
            and not (is_gold[ticket.outcome] or outcomes[ticket.outcome].forced)
        ]
        if len({ticket.unit or ticket.position for ticket in tickets}) == len(tickets):
            return Drawn(gold, judged, probes)
        # A unit with more scores is likelier to have gold, so that gold is no fair sample of the scores.
        scored = {
            (t.unit, t.event_id or t.position)
            for t in (*gold, *judged)
            if t.unit and t.judge_wrong is not None
        }
        crowded = {unit for unit, n in Counter(unit for unit, _ in scored).items() if n > 1}
        self.crowded += len(crowded)
        with_gold = self._one_each(gold, "wrong")
        alone = self._one_each(judged, "wrong").items()
        return Drawn(
            [
                replace(each, judge_wrong=None) if unit in crowded else each
                for unit, each in with_gold.items()
            ],
            [each for unit, each in alone if unit not in with_gold and unit not in crowded],
            list(self._one_each(probes, "failed").values()),
        )

    def _one_each(self, tickets: list[Ticket], bad_news: str) -> dict[object, Ticket]:
        kept: dict[object, Ticket] = {}
        lots: dict[object, bytes] = {}
        for ticket in tickets:
            unit = ticket.unit or ticket.position
            holder = kept.setdefault(unit, ticket)
            if holder is ticket:
                continue
            if ticket.event_id is not None and ticket.event_id == holder.event_id:
                # One decision written twice: the later word holds, and in a tie the worse news.
                kept[unit] = max(ticket, holder, key=lambda each: self._standing(each, bad_news))
                continue
            held, lot = lots.get(unit) or _lot(holder), _lot(ticket)
            kept[unit], lots[unit] = (ticket, lot) if lot < held else (holder, held)
        self._repeats += len(tickets) - len(kept)
        return kept

    def _standing(self, ticket: Ticket, bad_news: str) -> tuple[float, bool]:
        return ticket.ts or 0.0, bool(getattr(self.outcomes[ticket.outcome], bad_news))


def in_batches(decisions: Iterable[Decision]) -> Iterator[list[Decision]]:
    stream = iter(decisions)
    return iter(lambda: list(islice(stream, _BATCH)), [])


def only_selector(selectors: set[str], name: str) -> str | None:
    if len(selectors) > 1:
        mixed = names(sorted(map(repr, selectors)))
        raise BadInputError(f"{name} mixes selectors ({mixed}): choose one with --selector")
    return min(selectors, default=None)


def _lot(ticket: Ticket) -> bytes:
    return draw(ticket.event_id or str(ticket.position))


def _outcome(telling: Sequence[object]) -> Outcome:
    decision = Decision(**dict(zip(_TELLING_FIELDS, telling, strict=True)))  # type: ignore[arg-type]
    is_feedback, wrong = decision.label_source == "feedback", decision.gold_wrong
    return Outcome(
        selector=decision.selector or DEFAULT_SELECTOR,
        tag=decision.tag or UNTAGGED,
        pool_size=decision.pool_size,
        picks=decision.picks,
        forced=decision.forced,
        is_feedback=is_feedback,
        target=_target_of(decision),
        wrong=wrong,
        mistaken_for=_mistake(decision) if wrong else None,
        routed_ok=decision.routed_ok,
        failed=None if is_feedback or decision.forced_ok is None else not decision.forced_ok,
        violates=decision.violates,
        unmatched=decision.unmatched,
    )


def _target_of(decision: Decision) -> str | None:
    if decision.forced:
        return target_name(decision.picks)
    if decision.target is not None:
        return decision.target if isinstance(decision.target, str) else target_name(decision.target)
    return target_name(decision.picks) if decision.gold_wrong is False else None


def _mistake(decision: Decision) -> str | None:
    if decision.target is None:
        return None
    return next((name for name in decision.picks if name not in acceptable(decision.target)), target_name(()))
