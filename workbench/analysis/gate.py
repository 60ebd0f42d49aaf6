"""The gate on logs and on lists of flags."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from numpy.typing import ArrayLike

from pickwatch.estimators.counts import Counts, Pairs, Verdict
from pickwatch.estimators.sequential.gate import check_gate
from pickwatch.estimators.verdict import Mode
from pickwatch.events.errors import BadInputError
from pickwatch.monitor.config import Rules
from pickwatch.monitor.verdicts.describing import confusions, unpacked
from pickwatch.monitor.verdicts.evidence import Arm, Pairing, VerdictInput
from pickwatch.monitor.verdicts.status import Confusion
from pickwatch.monitor.verdicts.verdict import VerdictResult, decide_each
from pickwatch.workbench.analysis.compare import compare
from pickwatch.workbench.inputs import as_bad_input, flags
from pickwatch.workbench.logs import Log, Records


@dataclass(frozen=True, kw_only=True)
class GateResult:
    """`d_eps` is the rise in ε, and `d_forced` the rise in forced accuracy. What is unknown is None."""

    decision: Verdict
    reason: str
    labels_needed: int | None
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
    confusions: tuple[Confusion, ...] = ()
    withheld: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)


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
        pairing = Pairing(pairs, old.gold)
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
    block_regressed_targets: bool = False,
    trust: Iterable[str] = (),
) -> GateResult:
    """The sidecar's verdict on two logs, each of decisions and perhaps of labels."""
    rules = Rules(
        delta=delta,
        alpha=alpha,
        forced_tol=forced_tol,
        paired=("*",) * paired,
        block_regressed_targets=block_regressed_targets,
        trust=tuple(
            kind if ":" in kind else f"*:{kind}" for kind in ([trust] if isinstance(trust, str) else trust)
        ),
    )
    question, result, notes = compare(before, after, rules, mode)
    given = result.given
    if result.found.forced is None and (given.candidate.probes or given.probes[0].n):
        notes.append(
            "Forgetting is not checked: that needs `forced_ok` on the baseline's candidates in both logs."
        )
    return replace(_shown(result), confusions=confusions([question.candidate.counters]), notes=notes)


def _shown(result: VerdictResult) -> GateResult:
    given, found = result.given, result.found
    (before, after), forced = given.compared, found.forced.change if found.forced else None
    d_eps, d_eps_lo, d_eps_hi = unpacked(found.change.change if found.change else None)
    d_forced, d_forced_lo, d_forced_hi = unpacked(forced.negated() if forced else None)
    return GateResult(
        decision=result.verdict,
        reason=result.reason,
        labels_needed=result.labels_needed,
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
    )
