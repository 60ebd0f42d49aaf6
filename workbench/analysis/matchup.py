"""Two windows of decisions, and the estimators that suit them."""

from collections.abc import Iterable

from pickwatch.estimators.counts import Counts, Judged, Pairs, Verdict, check_share
from pickwatch.estimators.forgetting import forced_check, forced_check_paired
from pickwatch.estimators.sequential.gate import Comparison, check_gate, compare_paired, compare_unpaired
from pickwatch.estimators.sequential.judge import compare_judged, gold_looks_random
from pickwatch.estimators.sequential.targets import regressed_targets, regressed_targets_paired
from pickwatch.estimators.verdict import Mode
from pickwatch.events.model import Decision
from pickwatch.workbench.analysis.pairing import Pairing, pair_up
from pickwatch.workbench.analysis.sample import Sample, probe_counts
from pickwatch.workbench.inputs import as_bad_input

_NO_JUDGE = Judged()


class Matchup:
    def __init__(
        self,
        before: Iterable[Decision],
        after: Iterable[Decision],
        *,
        delta: float,
        forced_tol: float,
        alpha: float,
        mode: Mode,
        paired: bool,
    ) -> None:
        with as_bad_input():
            check_gate(delta=delta, alpha=alpha, mode=mode)
            check_share("forced_tol", forced_tol)
        self._delta, self._forced_tol, self._alpha, self._mode = delta, forced_tol, alpha, mode
        self.before = Sample(before, "the baseline", counts_only=not paired)
        self.after = Sample(after, "the candidate", counts_only=not paired)
        self.notes = [*self.before.notes(), *self.after.notes()]
        if self.before.size and self.after.size and self.before.selector != self.after.selector:
            self.notes.append(f"The selectors differ: {self.before.selector!r} and {self.after.selector!r}.")
        self._gold: Pairing | None = None
        self._probes: Pairing | None = None
        if paired:
            self._gold, self._probes = pair_up(self.before, self.after)
        if self._gold is not None and self._gold.unmatched:
            self.notes.append(
                f"{self._gold.unmatched:,} labelled queries are in one log only, and are left out."
            )
        uses_judge = mode == "anytime" and not paired
        self._judged = [self._usable(each) if uses_judge else _NO_JUDGE for each in (self.before, self.after)]

    def _usable(self, sample: Sample) -> Judged:
        judged = sample.judged
        if gold_looks_random(judged, alpha=self._alpha):
            return judged
        self.notes.append(
            f"The gold labels of {sample.name} are not a random sample of what the judge scored. The judge is"
            " left out, and ε is biased unless they are a random sample of all decisions."
        )
        return _NO_JUDGE

    @property
    def method(self) -> str:
        if self._gold is not None:
            return "paired"
        return "judge-assisted" if any(judged.gold.n for judged in self._judged) else "unpaired"

    @property
    def counts(self) -> tuple[Counts, Counts]:
        """The gold labels that are compared."""
        return (self.before.counts, self.after.counts) if self._gold is None else self._gold.counts

    @property
    def forced_counts(self) -> tuple[Counts, Counts]:
        """Forced runs, and their failures, on the candidates that existed at baseline."""
        on_old = self.after.probes_on(self.before.candidates) if self.after.has_probes else Counts()
        return probe_counts(self.before.cells), on_old

    def eps(self) -> Comparison:
        delta, alpha, mode = self._delta, self._alpha, self._mode
        if self._gold is not None:
            return compare_paired(self._gold.pairs, delta=delta, alpha=alpha, mode=mode)
        before, after = self.counts
        if self._judged == [_NO_JUDGE, _NO_JUDGE]:
            return compare_unpaired(before, after, delta=delta, alpha=alpha, mode=mode)
        return compare_judged(before, self._judged[0], after, self._judged[1], delta=delta, alpha=alpha)

    def forced(self) -> Comparison | None:
        tolerance, alpha, mode = self._forced_tol, self._alpha, self._mode
        if self._probes is not None and self._probes.pairs.n:
            return forced_check_paired(self._probes.pairs, tolerance=tolerance, alpha=alpha, mode=mode)
        return forced_check(*self.forced_counts, tolerance=tolerance, alpha=alpha, mode=mode)

    def regressed(self) -> list[str]:
        if self._gold is not None:
            return regressed_targets_paired(self._gold.targets, alpha=self._alpha)
        return regressed_targets(self.before.targets, self.after.targets, alpha=self._alpha)

    def skipped_that_matter(self) -> int:
        """How many runs of the candidate show no decision, if ALLOW fails with those counted as wrong."""
        delta, alpha, mode = self._delta, self._alpha, self._mode
        skipped = self._gold.skipped if self._gold else Counts()
        if not (missing := max(self.after.unmatched, skipped.n)):
            return 0
        # In full, the baseline's could excuse the candidate's.
        excused = int(self.before.unmatched * self.before.thinning)
        if self._gold is None:
            before, after = (
                self.before.counts + Counts(excused, excused),
                self.after.counts + Counts(missing, missing),
            )
            worst = compare_unpaired(before, after, delta=delta, alpha=alpha, mode=mode)
        else:
            broken = missing - skipped.wrong
            pairs = self._gold.pairs + Pairs(missing + excused, broken, excused)
            worst = compare_paired(pairs, delta=delta, alpha=alpha, mode=mode)
        return 0 if worst.verdict is Verdict.ALLOW else missing
