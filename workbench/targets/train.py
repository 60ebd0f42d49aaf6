"""Trains a selector, and gates it against the heuristic, paired, on fixtures that it has not seen.

A choice is wrong if it breaks a rule, overspends, or loses more than the regret against the best measured set
that fits. ALLOW is withheld if the selector's mean utility is lower than the heuristic's, or if a set that
either would keep has not been run.
"""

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
from pickwatch.workbench.targets.measuring import Measurer
from pickwatch.workbench.targets.rows import Target
from pickwatch.workbench.targets.selector import StateSelector
from pickwatch.workbench.targets.trial import Outcome, Trial

POLICIES = ("heuristic", "selector")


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
class Record:
    """How one policy did over the held-out fixtures on which both were measured."""

    wrong: int
    mean_utility: float | None
    mean_tokens: float | None
    broke_invariants: int
    overspent: int


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """`unmeasured` lists, by fixture, the sets of groups that still need a run."""

    schema: str = "selector-evaluation/v2"
    decision: Verdict
    reason: str
    trained_on: int
    judged_on: int
    heuristic: Record
    selector: Record
    gate: GateResult
    notes: list[str]
    unmeasured: dict[str, list[list[str]]]


@dataclass(frozen=True)
class Training:
    """`logs` has the held-out decisions of the heuristic and of the selector, by those names."""

    selector: StateSelector
    evaluation: Evaluation
    logs: dict[str, list[Decision]]


def train(targets: Iterable[Target], judging: Judging, measurer: Measurer | None = None) -> Training:
    """`measurer` runs the choices that no run has measured yet."""
    fixtures = _by_fixture(targets)
    held_out = [rows for rows in fixtures if judging.holds_out(rows[0].family)]
    selector = fit(row for rows in fixtures if not judging.holds_out(rows[0].family) for row in rows)
    trials = [Trial(rows, selector) for rows in held_out if rows[0].heuristic_keeps is not None]
    if not trials:
        raise BadInputError(
            f"of {len(held_out):,} held-out fixtures none has a `heuristic`, so the selector cannot be judged"
        )
    if measurer:
        _measure(trials, measurer)
    outcomes = [each.outcomes(judging.regret) for each in trials]
    logs = {
        policy: [
            each.decision(policy, found.get(policy)) for each, found in zip(trials, outcomes, strict=True)
        ]
        for policy in POLICIES
    }
    # The targets are made from the picks, so a heuristic that always misses is no slip of spelling.
    result = gate(*logs.values(), paired=True, delta=judging.delta, alpha=judging.alpha, trust="baseline")
    before, after = (_record([each[policy] for each in outcomes if each]) for policy in POLICIES)
    unmeasured = {each.id: list(map(each.in_order, sets)) for each in trials if (sets := each.unmeasured)}
    decision, reason = result.decision, result.reason
    if unmeasured and decision is not Verdict.BLOCK:
        decision = Verdict.NEED_MORE_DATA
        reason = (
            f"On {len(unmeasured):,} of {len(trials):,} held-out fixtures, no run measured what the"
            " selector or the heuristic keeps. Pass --run, or add the sets under `unmeasured` in"
            " evaluation.json to the fixtures' `runs` and build again."
        )
    # Two policies that are wrong equally often can still be wrong by very different amounts.
    elif decision is Verdict.ALLOW and (after.mean_utility or 0) < (before.mean_utility or 0):
        decision = Verdict.NEED_MORE_DATA
        reason += " ALLOW is withheld: the selector's mean utility is below the heuristic's."
    notes = list(result.notes)
    if unjudged := len(held_out) - len(trials):
        notes.append(f"Held-out fixtures left out for lack of a `heuristic`: {unjudged:,}.")
    if crowded := sum(each.selection.over_budget for each in trials):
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
        unmeasured=unmeasured,
    )
    return Training(selector, evaluation, logs)


def _measure(trials: list[Trial], measurer: Measurer) -> None:
    """A new run is never set against an old one, since the agent may have changed in between."""
    wanted = [(each, kept) for each in trials if each.unmeasured for kept in each.compared]
    runs = measurer.measure((each.id, each.groups, kept) for each, kept in wanted)
    for (each, _), run in zip(wanted, runs, strict=True):
        each.add(run)


def _by_fixture(targets: Iterable[Target]) -> list[list[Target]]:
    fixtures = defaultdict(list)
    for row in targets:
        fixtures[row.fixture_id].append(row)
    if len({rows[0].token_price for rows in fixtures.values()}) > 1:
        raise BadInputError("these targets were built with different token prices: build them together")
    return list(fixtures.values())


def _record(outcomes: list[Outcome]) -> Record:
    return Record(
        wrong=sum(each.wrong for each in outcomes),
        mean_utility=fmean(each.utility for each in outcomes) if outcomes else None,
        mean_tokens=fmean(each.tokens for each in outcomes) if outcomes else None,
        broke_invariants=sum(each.breaks_invariant for each in outcomes),
        overspent=sum(each.overspends for each in outcomes),
    )
