"""Trains a selector, and gates it against the heuristic, paired, on fixtures that it has not seen."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from pickwatch.estimators.counts import Verdict
from pickwatch.events.errors import BadInputError
from pickwatch.events.identity import hash_rank
from pickwatch.events.model import Decision
from pickwatch.workbench.analysis.gate import GateResult, gate
from pickwatch.workbench.targets.fit import fit
from pickwatch.workbench.targets.fixtures import Group
from pickwatch.workbench.targets.rows import Target
from pickwatch.workbench.targets.selector import StateSelector, best_selection


@dataclass(frozen=True, kw_only=True)
class Judging:
    held_out: float = 0.3
    """The share of families kept back to judge on."""
    regret: float = 0.05
    """How much utility a selection may lose to the best one and still be right."""
    delta: float = 0.02
    """The largest rise in ε over the heuristic that may be promoted."""
    alpha: float = 0.05
    """One minus the confidence."""

    def __post_init__(self) -> None:
        if not (0 < self.held_out < 1 and self.regret >= 0):
            raise BadInputError("--held-out must be above 0 and below 1, and --regret 0 or more")

    def holds_out(self, family: str) -> bool:
        # By hash, so that a family stays on its side as more are added.
        return int.from_bytes(hash_rank(f"held-out:{family}")) < self.held_out * 2**64


@dataclass(frozen=True)
class Trial:
    """How one selection did. `utility` is the sum over the optional groups that it kept."""

    decision: Decision
    utility: float
    tokens: int
    breaks_invariant: bool
    overspends: bool


@dataclass(frozen=True)
class Record:
    """How one policy did over the held-out fixtures."""

    wrong: int
    mean_utility: float
    mean_tokens: float
    broke_invariants: int
    overspent: int


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    schema: str = "selector-evaluation/v1"
    decision: Verdict
    reason: str
    trained_on: int
    judged_on: int
    heuristic: Record
    selector: Record
    gate: GateResult
    notes: list[str]


@dataclass(frozen=True)
class Training:
    """`logs` has the held-out decisions of the heuristic and of the selector, by those names."""

    selector: StateSelector
    evaluation: Evaluation
    logs: dict[str, list[Decision]]


class _Trial:
    """A held-out fixture, and the best that could be done on it."""

    def __init__(self, rows: list[Target]) -> None:
        self._first = rows[0]
        self.budget = rows[0].budget
        self.groups = [
            Group(row.group_id, row.kind, row.marginal_token_delta, row.features, row.flags) for row in rows
        ]
        self.heuristic = [row.group_id for row in rows if row.heuristic_keeps]
        self._worth = {row.group_id: 0.0 if row.flags else row.marginal_utility or 0.0 for row in rows}
        self.best = best_selection(self.groups, list(self._worth.values()), self.budget)

    def trial(self, tag: str, kept: list[str], regret: float) -> Trial:
        best, shown = self.best, set(kept)
        utility, most = self._utility(kept), self._utility(best.kept)
        tokens = sum(group.tokens for group in self.groups if group.id in shown)
        breaks = not shown.issuperset(best.required) or not shown.isdisjoint(best.forbidden)
        overspends = self.budget is not None and tokens > max(self.budget, best.tokens)
        decision = Decision(
            chosen=kept[0] if kept else None,
            also_chosen=tuple(kept[1:]),
            pool_size=len(self.groups),
            wrong=breaks or overspends or round(most - utility, 9) > regret,
            tag=tag,
            event_id=self._first.fixture_id,
            query_id=self._first.family,
        )
        # What only overspending could buy is no bar for a policy that keeps to the budget.
        return Trial(decision, min(utility, most), tokens, breaks, overspends)

    def _utility(self, kept: list[str]) -> float:
        return sum(self._worth[group_id] for group_id in kept)


def train(targets: Iterable[Target], judging: Judging) -> Training:
    fixtures = _by_fixture(targets)
    held_out = [rows for rows in fixtures if judging.holds_out(rows[0].family)]
    selector = fit(row for rows in fixtures if not judging.holds_out(rows[0].family) for row in rows)
    trials = [_Trial(rows) for rows in held_out if _can_judge(rows)]
    if not trials:
        raise BadInputError(
            f"of {len(held_out):,} held-out fixtures, none has a `heuristic` and an ablation of each optional"
            " group, so the selector cannot be judged"
        )
    old = [each.trial("heuristic", each.heuristic, judging.regret) for each in trials]
    new = [
        each.trial("selector", selector.select(each.groups, each.budget).kept, judging.regret)
        for each in trials
    ]
    logs = {"heuristic": [each.decision for each in old], "selector": [each.decision for each in new]}
    result = gate(*logs.values(), paired=True, delta=judging.delta, alpha=judging.alpha)
    before, after = _record(old), _record(new)
    decision, reason = result.decision, result.reason
    # Two policies that are wrong equally often can still be wrong by very different amounts.
    if decision is Verdict.ALLOW and after.mean_utility < before.mean_utility:
        decision = Verdict.NEED_MORE_DATA
        reason += " ALLOW is withheld: the selector's mean utility is below the heuristic's."
    notes = list(result.notes)
    if unjudged := len(held_out) - len(trials):
        notes.append(f"Held-out fixtures left out for lack of a `heuristic` or an ablation: {unjudged:,}.")
    if crowded := sum(each.best.over_budget for each in trials):
        notes.append(f"Held-out fixtures whose required state alone is over budget: {crowded:,}.")
    evaluation = Evaluation(
        decision=decision,
        reason=reason,
        trained_on=len(fixtures) - len(held_out),
        judged_on=len(trials),
        heuristic=before,
        selector=after,
        gate=result,
        notes=notes,
    )
    return Training(selector, evaluation, logs)


def _by_fixture(targets: Iterable[Target]) -> list[list[Target]]:
    fixtures = defaultdict(list)
    for row in targets:
        fixtures[row.fixture_id].append(row)
    if len({rows[0].token_price for rows in fixtures.values()}) > 1:
        raise BadInputError("these targets were built with different token prices: build them together")
    return list(fixtures.values())


def _can_judge(rows: list[Target]) -> bool:
    """This looks at neither policy's picks, so what it leaves out favours neither."""
    return all(
        row.heuristic_keeps is not None and (row.is_hard_invariant or row.marginal_utility is not None)
        for row in rows
    )


def _record(trials: list[Trial]) -> Record:
    return Record(
        wrong=sum(bool(each.decision.wrong) for each in trials),
        mean_utility=fmean(each.utility for each in trials),
        mean_tokens=fmean(each.tokens for each in trials),
        broke_invariants=sum(each.breaks_invariant for each in trials),
        overspent=sum(each.overspends for each in trials),
    )
