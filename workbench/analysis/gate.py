"""The gate on logs and on lists of flags."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import field
from msgspec.structs import replace
from numpy.typing import ArrayLike

from pickwatch.estimators.counts import Counts, Pairs, Verdict
from pickwatch.estimators.sequential.gate import check_gate
from pickwatch.estimators.verdict import Mode
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Disagreement
from pickwatch.events.records import read_records
from pickwatch.monitor.config import Rules
from pickwatch.monitor.verdicts.checks.disagreements import has_enough_pairs, to_answer
from pickwatch.monitor.verdicts.describing import confusions_in, pair_counts, unpacked
from pickwatch.monitor.verdicts.details import details_of
from pickwatch.monitor.verdicts.evidence import Arm, FirstPart, Pairing, VerdictInput
from pickwatch.monitor.verdicts.status import Details
from pickwatch.monitor.verdicts.verdict import VerdictResult, decide_each
from pickwatch.workbench.analysis.compare import compare
from pickwatch.workbench.display import percent_or_dash
from pickwatch.workbench.inputs import as_bad_input, flags
from pickwatch.workbench.logs import Log, Records


class GateResult(Details, frozen=True):
    """`d_eps` is the rise in ε, and `d_forced` the rise in forced accuracy. What is unknown is None.

    `enough_pairs` says that there is a verdict, or that answers are now a better way to one than more pairs.
    """

    decision: Verdict
    reason: str
    labels_needed: int | None
    baseline_labels_needed: int | None
    d_eps: float | None
    d_eps_lo: float | None
    d_eps_hi: float | None
    eps_before: float | None
    eps_after: float | None
    n_before: int
    n_after: int
    method: str
    mode: Mode
    delta: float
    alpha: float
    d_forced: float | None = None
    d_forced_lo: float | None = None
    d_forced_hi: float | None = None
    regressed_targets: list[str] = field(default_factory=list)
    withheld: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)
    pairs: int | None = None
    disagreements: int | None = None
    unanswered: int | None = None
    enough_pairs: bool | None = None
    coverage_before: float | None = None
    coverage_after: float | None = None
    shortlist_recall_before: float | None = None
    shortlist_recall_after: float | None = None

    def table(self, baseline: str = "Baseline", candidate: str = "Candidate") -> list[tuple[str, str, str]]:
        """The figures to show above the reason. Labels on disagreements alone do not measure ε."""
        method = f"{self.method}, {self.mode}"
        if self.pairs and not self.n_after:
            counts = {"Pairs": self.pairs, "Disagreements": self.disagreements, "Unanswered": self.unanswered}
            shares = ((what, f"{n:,}", percent_or_dash((n or 0) / self.pairs)) for what, n in counts.items())
            return [(method, "Queries", "Share"), *shares]
        return [
            (method, "Labels", "ε"),
            (baseline, f"{self.n_before:,}", percent_or_dash(self.eps_before)),
            (candidate, f"{self.n_after:,}", percent_or_dash(self.eps_after)),
        ]


def gate_eps(
    before_flags: ArrayLike,
    after_flags: ArrayLike,
    *,
    delta: float = 0.02,
    alpha: float = 0.05,
    mode: Mode = "anytime",
    paired: bool = False,
) -> GateResult:
    """The verdict from one flag for each decision, true where it was wrong. Pairs go by position."""
    before, after = flags("before_flags", before_flags), flags("after_flags", after_flags)
    if paired and len(before) != len(after):
        raise BadInputError(f"paired flags must be equally many, not {len(before):,} and {len(after):,}")
    with as_bad_input():
        check_gate(delta=delta, alpha=alpha, mode=mode)
    old, new, pairing = Arm("the baseline", Counts.of(before)), Arm("the candidate", Counts.of(after)), None
    if paired:
        pairs = Pairs(len(after), broken=int((after > before).sum()), fixed=int((after < before).sum()))
        whole, flips = FirstPart(pairs), pairs.broken + pairs.fixed
        pairing = Pairing(pairs, old.gold, whole=whole, sample=whole, answered=pairs, disagreements=flips)
    return _shown(
        *decide_each(
            [
                VerdictInput(
                    rules=Rules(delta=delta, alpha=alpha),
                    own=new,
                    candidate=new,
                    baseline=old,
                    mode=mode,
                    pairing=pairing,
                )
            ]
        )
    )


def gate(
    before: Log | Records,
    after: Log | Records,
    *,
    delta: float = 0.02,
    alpha: float = 0.05,
    mode: Mode = "anytime",
    paired: bool = False,
    forced_tol: float = 0.02,
    min_coverage: float = 0.5,
    defer_cost: float = 0.2,
    block_regressed_targets: bool = False,
    trust: Iterable[str] = (),
    tolerance: Iterable[str] = (),
    link: str | None = None,
    labels: Records | str | Path = (),
    renamed: Iterable[str] = (),
) -> GateResult:
    """The sidecar's verdict on two logs, each of decisions and perhaps of labels.

    `labels` are further labels, or a file of them. `renamed` has OLD=NEW for each tool that has a new name.
    """
    rules = Rules(
        delta=delta,
        alpha=alpha,
        forced_tol=forced_tol,
        min_coverage=min_coverage,
        defer_cost=defer_cost,
        paired=("*",) * paired,
        renamed=_listed(renamed),
        block_regressed_targets=block_regressed_targets,
        tolerance=_listed(tolerance),
        link=link,
        trust=tuple(kind if ":" in kind else f"*:{kind}" for kind in _listed(trust)),
    )
    if rules.renamed and not paired:
        raise BadInputError("--renamed needs --paired")
    question, result, notes = compare(before, after, rules, mode, _records(labels))
    given = result.given
    if result.found.forced is None and (given.candidate.probes or given.probes[0].n):
        notes.append(
            "Forgetting is not checked: that needs `forced_ok` on the baseline's candidates in both logs."
        )
    details = details_of(question.candidate.counters, result, confusions_in(question, given))
    return replace(_shown(result), notes=notes, **details)


def disagreements(
    before: Log | Records,
    after: Log | Records,
    *,
    delta: float = 0.02,
    labels: Records | str | Path = (),
    renamed: Iterable[str] = (),
) -> list[Disagreement]:
    """The queries on which two logs differ and that have no answer yet, in the order to answer."""
    rules = Rules(delta=delta, paired=("*",), renamed=_listed(renamed))
    result = compare(before, after, rules, "anytime", _records(labels)).result
    return to_answer(result.given, result.found)


def _listed(values: Iterable[str]) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(values)


def _records(labels: Records | str | Path) -> Records:
    return read_records(labels) if isinstance(labels, str | Path) else labels


def _shown(result: VerdictResult) -> GateResult:
    given, found = result.given, result.found
    (before, after), forced = given.compared, found.forced.change if found.forced else None
    d_eps, d_eps_lo, d_eps_hi = unpacked(found.change.change if found.change else None)
    d_forced, d_forced_lo, d_forced_hi = unpacked(forced.negated() if forced else None)
    pairs, differing, unanswered = pair_counts(given)
    old, new = (given.baseline or given.candidate).deferrals, given.candidate.deferrals
    if given.baseline and after.n and (old.units.wrong or new.units.wrong):
        before, after = given.baseline.gold, given.candidate.gold  # the pairs include deferrals
    is_decided = result.verdict is not Verdict.NEED_MORE_DATA
    return GateResult(
        decision=result.verdict,
        reason=result.reason,
        labels_needed=result.labels_needed,
        baseline_labels_needed=result.baseline_labels_needed,
        d_eps=d_eps,
        d_eps_lo=d_eps_lo,
        d_eps_hi=d_eps_hi,
        eps_before=before.rate,
        eps_after=after.rate,
        n_before=before.n,
        n_after=after.n,
        withheld=result.withheld,
        method=found.method,
        mode=given.mode,
        delta=given.rules.delta,
        alpha=given.rules.alpha,
        d_forced=d_forced,
        d_forced_lo=d_forced_lo,
        d_forced_hi=d_forced_hi,
        regressed_targets=list(found.regressed),
        coverage_before=old.coverage,
        coverage_after=new.coverage,
        shortlist_recall_before=old.recall,
        shortlist_recall_after=new.recall,
        pairs=pairs,
        disagreements=differing,
        unanswered=unanswered,
        enough_pairs=None if pairs is None else is_decided or has_enough_pairs(given, found),
    )
