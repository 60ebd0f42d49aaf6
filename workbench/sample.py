"""One window of a log, reduced to its evidence by the same units and draw as the live monitor's."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec import Struct

from pickwatch.estimators.counts import JUDGE_LEVELS, Counts, Judged, judge_level
from pickwatch.events.errors import BadInputError
from pickwatch.events.identity import draw, unit_of
from pickwatch.events.model import DEFAULT_SELECTOR, UNTAGGED, Decision, acceptable, target_name
from pickwatch.monitor.status import Confusion
from pickwatch.monitor.wording import names

_CONFUSIONS_SHOWN = 5


class Entry(Struct, frozen=True, gc=False):
    """What one decision says. `wrong` is None without gold, and for a forced run means that it failed."""

    position: int
    event_id: str | None
    query_id: str | None
    ts: float
    target: str | None
    wrong: bool | None
    judge_wrong: float | None = None
    mistaken_for: str | None = None
    routed_ok: bool | None = None


@dataclass
class Draw:
    """One entry from each unit."""

    kept: dict[str | int, Entry] = field(default_factory=dict)
    offered: int = 0

    def offer(self, unit: str | int, entry: Entry) -> None:
        self.offered += 1
        holder = self.kept.setdefault(unit, entry)
        if holder is not entry and _displaces(entry, holder):
            self.kept[unit] = entry

    def entries(self) -> list[Entry]:
        return list(self.kept.values())


def _displaces(entry: Entry, holder: Entry) -> bool:
    if entry.event_id is not None and entry.event_id == holder.event_id:
        # One decision written twice: the later word holds, and in a tie the worse news.
        return (entry.ts, bool(entry.wrong)) >= (holder.ts, bool(holder.wrong))
    return draw(entry.event_id or str(entry.position)) < draw(holder.event_id or str(holder.position))


class Sample:
    """`name` says which window this is, in messages."""

    def __init__(self, decisions: Iterable[Decision], name: str) -> None:
        self.name = name
        self.size = 0
        self.tags: set[str] = set()
        self.candidates: set[str] = set()
        self._selectors: set[str] = set()
        self._feedback = 0
        self._gold, self._judged, self._probes = Draw(), Draw(), Draw()
        for decision in decisions:
            self._add(decision)
        if len(self._selectors) > 1:
            mixed = names(sorted(map(repr, self._selectors)))
            raise BadInputError(f"{name} mixes selectors ({mixed}): choose one with --selector")
        self.selector = min(self._selectors, default=None)
        self.gold, self.probes = self._gold.entries(), self._probes.entries()
        self.judge_only = [entry for unit, entry in self._judged.kept.items() if unit not in self._gold.kept]

    def _add(self, decision: Decision) -> None:
        self.size += 1
        self._selectors.add(decision.selector or DEFAULT_SELECTOR)
        self.tags.add(decision.tag or UNTAGGED)
        self.candidates.update(decision.picks)
        is_feedback = decision.label_source == "feedback"
        self._feedback += is_feedback
        unit = unit_of(decision) or (f"event:{decision.event_id}" if decision.event_id else self.size)
        identity = self.size, decision.event_id, decision.query_id, decision.ts or 0.0
        wrong, target = decision.gold_wrong, _target_of(decision)
        if target is not None:
            self.candidates.add(target)
        if wrong is not None:
            mistake = _mistake(decision) if wrong else None
            self._gold.offer(
                unit, Entry(*identity, target, wrong, decision.judge_wrong, mistake, decision.routed_ok)
            )
        elif decision.judge_wrong is not None and not decision.forced:
            self._judged.offer(unit, Entry(*identity, None, None, decision.judge_wrong))
        if decision.forced_ok is not None and not is_feedback:
            self._probes.offer(unit, Entry(*identity, target, not decision.forced_ok))

    @property
    def counts(self) -> Counts:
        return counts_of(self.gold)

    @property
    def judged(self) -> Judged:
        cells = Counter(
            (entry.wrong, judge_level(entry.judge_wrong))
            for entry in self.gold + self.judge_only
            if entry.judge_wrong is not None
        )
        return Judged(*(tuple(cells[side, at] for at in range(JUDGE_LEVELS)) for side in (False, True, None)))

    @property
    def targets(self) -> dict[str, Counts]:
        by_target = defaultdict(list)
        for entry in self.gold:
            if entry.target is not None:
                by_target[entry.target].append(entry)
        return {target: counts_of(entries) for target, entries in by_target.items()}

    @property
    def confusions(self) -> tuple[Confusion, ...]:
        tally = Counter((e.target, e.mistaken_for) for e in self.gold if e.target and e.mistaken_for)
        commonest = sorted(tally.items(), key=lambda item: (-item[1], item[0]))[:_CONFUSIONS_SHOWN]
        return tuple(Confusion(target, chosen, count) for (target, chosen), count in commonest)

    def notes(self) -> list[str]:
        """What was pooled or set aside, so that nothing is in silence."""
        notes = []
        if len(self.tags) > 1:
            notes.append(f"In {self.name}, the tags {names(sorted(map(repr, self.tags)))} are pooled.")
        if repeats := sum(each.offered - len(each.kept) for each in (self._gold, self._judged, self._probes)):
            notes.append(
                f"In {self.name}, {repeats:,} labels repeat an event, query, conversation or trace."
                " One of each counts."
            )
        if self._feedback:
            notes.append(f"In {self.name}, {self._feedback:,} labels are feedback, which does not count.")
        return notes


def counts_of(entries: list[Entry]) -> Counts:
    return Counts(len(entries), sum(1 for entry in entries if entry.wrong))


def _target_of(decision: Decision) -> str | None:
    if decision.forced:
        return target_name(decision.picks)
    if decision.target is not None:
        return target_name(decision.target)
    return target_name(decision.picks) if decision.gold_wrong is False else None


def _mistake(decision: Decision) -> str | None:
    if decision.target is None:
        return None
    return next((name for name in decision.picks if name not in acceptable(decision.target)), target_name(()))
