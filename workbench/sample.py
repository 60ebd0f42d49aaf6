"""One window of a log, reduced to its evidence by the same units and draw as the live monitor's."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from operator import attrgetter

from msgspec import Struct

from pickwatch.estimators.counts import JUDGE_LEVELS, Counts, Judged, judge_level
from pickwatch.events.model import Decision
from pickwatch.monitor.status import Confusion
from pickwatch.workbench.thinning import Outcome, Thinning, Ticket


class Entry(Struct, frozen=True, gc=False):
    """What one decision says. `wrong` is None without gold, and for a forced run means that it failed."""

    position: int
    event_id: str | None
    query_id: str | None
    target: str | None
    wrong: bool | None
    judge_wrong: float | None


class Cell(Struct, frozen=True, gc=False):
    """An outcome, how often it is in the log, and how often it counts as gold and as a forced run."""

    outcome: Outcome
    total: int
    gold: int
    probes: int


class Sample:
    """`name` says which window this is, in messages. With `by_tag`, each tag has units of its own.

    `cells` are counts. `gold`, `judge_only` and `probes` list what was counted, unless `counts_only` is set.
    """

    def __init__(
        self, decisions: Iterable[Decision], name: str, *, by_tag: bool = False, counts_only: bool = False
    ) -> None:
        self._thinning = thinning = Thinning(decisions, name, by_tag=by_tag, spill=counts_only)
        self.name, self.size, self.selector = name, thinning.size, thinning.selector
        self.gold: list[Entry] = []
        self.judge_only: list[Entry] = []
        self.probes: list[Entry] = []
        gold, probes = Counter[int](), Counter[int]()
        self._judged = Counter[tuple[bool | None, int]]()
        outcomes = thinning.outcomes
        for drawn in thinning.draws():
            gold.update(map(attrgetter("outcome"), drawn.gold))
            probes.update(map(attrgetter("outcome"), drawn.probes))
            self._judged.update(
                (outcomes[each.outcome].wrong, judge_level(each.judge_wrong))
                for each in drawn.gold + drawn.judge_only
                if each.judge_wrong is not None
            )
            if not counts_only:
                self.gold += self._entries(drawn.gold)
                self.judge_only += self._entries(drawn.judge_only)
                self.probes += self._entries(drawn.probes, forced=True)
        for entries in (self.gold, self.judge_only, self.probes):
            entries.sort(key=attrgetter("position"))
        self.cells = [
            Cell(each, thinning.totals[at], gold[at], probes[at]) for at, each in enumerate(outcomes)
        ]

    def _entries(self, tickets: list[Ticket], *, forced: bool = False) -> list[Entry]:
        entries, outcomes = [], self._thinning.outcomes
        for each in tickets:
            outcome = outcomes[each.outcome]
            wrong = outcome.failed if forced else outcome.wrong
            entries.append(
                Entry(each.position, each.event_id, each.query_id, outcome.target, wrong, each.judge_wrong)
            )
        return entries

    @property
    def counts(self) -> Counts:
        return gold_counts(self.cells)

    @property
    def violations(self) -> int:
        return sum(cell.total for cell in self.cells if cell.outcome.violates)

    @property
    def unmatched(self) -> int:
        return sum(cell.total for cell in self.cells if cell.outcome.unmatched)

    @property
    def thinning(self) -> float:
        """The share of labelled decisions that speak for their unit."""
        return self.counts.n / max(
            sum(cell.total for cell in self.cells if cell.outcome.wrong is not None), 1
        )

    @property
    def is_crowded(self) -> bool:
        """Whether the judge's scores were left out of some units."""
        return self._thinning.crowded > 0

    @property
    def has_probes(self) -> bool:
        return any(cell.probes for cell in self.cells)

    @property
    def candidates(self) -> set[str | None]:
        """What was picked or wanted. None is among them if a forced run names no target."""
        picks: set[str | None] = {name for cell in self.cells for name in cell.outcome.picks}
        return picks | {cell.outcome.target for cell in self.cells if cell.outcome.target or cell.probes}

    @property
    def judged(self) -> Judged:
        levels = range(JUDGE_LEVELS)
        return Judged(*(tuple(self._judged[side, at] for at in levels) for side in (False, True, None)))

    @property
    def targets(self) -> dict[str, Counts]:
        n, wrong = defaultdict[str, int](int), defaultdict[str, int](int)
        for cell in self.cells:
            if cell.gold and (target := cell.outcome.target) is not None:
                n[target] += cell.gold
                wrong[target] += cell.gold if cell.outcome.wrong else 0
        return {target: Counts(n[target], wrong[target]) for target in n}

    def confusions(self, shown: int = 5) -> tuple[Confusion, ...]:
        tally = Counter[tuple[str, str]]()
        for cell in self.cells:
            if cell.gold and cell.outcome.target and cell.outcome.mistaken_for:
                tally[cell.outcome.target, cell.outcome.mistaken_for] += cell.gold
        commonest = sorted(tally.items(), key=lambda item: (-item[1], item[0]))[:shown]
        return tuple(Confusion(target, chosen, count) for (target, chosen), count in commonest)

    def notes(self) -> list[str]:
        return self._thinning.notes()


def gold_counts(cells: list[Cell]) -> Counts:
    return Counts(sum(cell.gold for cell in cells), sum(cell.gold for cell in cells if cell.outcome.wrong))


def probe_counts(cells: list[Cell]) -> Counts:
    """Forced runs, with their failures as `wrong`."""
    return Counts(
        sum(cell.probes for cell in cells), sum(cell.probes for cell in cells if cell.outcome.failed)
    )


def routed_counts(cells: list[Cell]) -> Counts:
    """Unforced runs, with their failures as `wrong`. One with no gold label counts as it stands."""
    runs = [
        (cell.outcome.routed_ok, cell.total if cell.outcome.wrong is None else cell.gold)
        for cell in cells
        if cell.outcome.routed_ok is not None and not (cell.outcome.forced or cell.outcome.is_feedback)
    ]
    return Counts(sum(n for _, n in runs), sum(n for is_ok, n in runs if not is_ok))
