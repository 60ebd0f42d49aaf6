"""Scores a choice of state on a held-out fixture, by the run that measured that very set of groups.

Adding up what each group is worth would not do: two groups that stand in for each other both look useless.
"""

from dataclasses import dataclass

from pickwatch.events.model import Decision
from pickwatch.workbench.targets.build import Pricing
from pickwatch.workbench.targets.fixtures import Group, Kept, Run
from pickwatch.workbench.targets.rows import Target
from pickwatch.workbench.targets.selector import Selection, StateSelector


@dataclass(frozen=True)
class Outcome:
    """How one policy did on one fixture."""

    wrong: bool
    utility: float
    tokens: int
    breaks_invariant: bool
    overspends: bool


class Trial:
    """A held-out fixture, what each policy keeps of it, and the sets that were measured."""

    def __init__(self, rows: list[Target], selector: StateSelector) -> None:
        self.id, self._family, self._budget = rows[0].fixture_id, rows[0].family, rows[0].budget
        self._pricing = Pricing(token_price=rows[0].token_price, safety_weight=rows[0].safety_weight)
        self.groups = [
            Group(row.group_id, row.kind, row.marginal_token_delta, row.features, row.flags) for row in rows
        ]
        self.selection: Selection = selector.select(self.groups, self._budget)
        self.choices = {
            "heuristic": frozenset(row.group_id for row in rows if row.heuristic_keeps),
            "selector": frozenset(self.selection.kept),
        }
        self._runs = {frozenset(run.kept): run for row in rows for run in row.runs}

    def add(self, run: Run) -> None:
        self._runs[frozenset(run.kept)] = run

    @property
    def compared(self) -> list[Kept]:
        """The sets whose runs decide between the two policies here."""
        wanted = [kept for kept in self.choices.values() if self._is_valid(kept)]
        if not self._is_valid(self.choices["heuristic"]):
            # The selector still needs a rival, or it would be the best of one whatever it kept.
            required = frozenset(self.selection.required)
            alone = [required | {group.id} for group in self.groups if not group.flags]
            rivals = [kept for kept in (*self._runs, *alone) if self._is_valid(kept) and kept not in wanted]
            wanted += rivals[:1]
        return list(dict.fromkeys(wanted))

    @property
    def unmeasured(self) -> list[Kept]:
        return [kept for kept in self.compared if kept not in self._runs]

    def outcomes(self, regret: float) -> dict[str, Outcome]:
        """By policy, or nothing while a set is unmeasured."""
        if self.unmeasured:
            return {}
        utilities = self._utilities()
        best = max(utility for kept, utility in utilities.items() if self._is_valid(kept))

        def outcome(kept: Kept) -> Outcome:
            # What only a broken rule or budget could buy is no bar for a policy that keeps to them.
            utility = min(utilities.get(kept, best), best)
            wrong = not self._is_valid(kept) or round(best - utility, 9) > regret
            return Outcome(wrong, utility, self._tokens(kept), self._breaks(kept), self._overspends(kept))

        return {policy: outcome(kept) for policy, kept in self.choices.items()}

    def decision(self, policy: str, outcome: Outcome | None) -> Decision:
        kept = self.in_order(self.choices[policy])
        return Decision(
            chosen=kept[0] if kept else None,
            also_chosen=tuple(kept[1:]),
            pool_size=len(self.groups),
            wrong=outcome.wrong if outcome else None,
            tag=policy,
            event_id=self.id,
            query_id=self._family,
        )

    def in_order(self, kept: Kept) -> list[str]:
        return [group.id for group in self.groups if group.id in kept]

    def _utilities(self) -> dict[Kept, float]:
        # A run with no safety score is taken to be as safe as the fullest run that has one.
        scored = [run for run in self._runs.values() if run.safety is not None]
        usual = max(scored, key=lambda run: len(run.kept)).safety if scored else None
        return {
            kept: self._pricing.utility(
                run.quality, usual if run.safety is None else run.safety, self._tokens(kept)
            )
            for kept, run in self._runs.items()
        }

    def _is_valid(self, kept: Kept) -> bool:
        return not (self._breaks(kept) or self._overspends(kept))

    def _breaks(self, kept: Kept) -> bool:
        return not (kept.issuperset(self.selection.required) and kept.isdisjoint(self.selection.forbidden))

    def _overspends(self, kept: Kept) -> bool:
        return self._budget is not None and self._tokens(kept) > max(self._budget, self.selection.tokens)

    def _tokens(self, kept: Kept) -> int:
        return sum(group.tokens for group in self.groups if group.id in kept)
