"""All that a verdict depends on, and how one tag's part of it is read from its counters."""

import math
from collections import Counter
from collections.abc import Mapping

from msgspec import Struct

from pickwatch.estimators.counts import JUDGE_LEVELS, Counts, Judged, Pairs
from pickwatch.estimators.sequential.drift import Drift, detect_drift
from pickwatch.estimators.verdict import Mode
from pickwatch.monitor.config import Rules
from pickwatch.monitor.counts import keys
from pickwatch.monitor.counts.counters import Counters

NO_JUDGE = Judged()


class TimeRange(Struct, frozen=True, gc=False):
    """Decisions after `since` count. A label that came later than its decision counts up to the watermark."""

    since: float = 0.0
    watermark: float = math.inf

    def end(self, *, delayed: bool) -> float:
        return max(self.since, self.watermark) if delayed else math.inf


ALWAYS = TimeRange()


class Arm(Struct, frozen=True, gc=False):
    """One tag's part in a comparison."""

    tag: str
    gold: Counts
    held: int = 0  # gold labels that wait for the slower ones around them
    judged: Judged = NO_JUDGE  # the scores that may stand in for gold labels
    scored: Judged = NO_JUDGE  # all of them
    targets: Mapping[str, Counts] = {}
    probes: Mapping[str, Counts] = {}  # forced runs, with failures as `wrong`
    held_probes: int = 0
    unmatched: int = 0
    mixed_sampling: bool = False


class Pairing(Struct, frozen=True, gc=False):
    """Two tags on the queries that both were given. `skipped` is how the baseline did on those left out."""

    gold: Pairs
    before: Counts
    targets: Mapping[str, Pairs] = {}
    probes: Pairs = Pairs()
    skipped: Counts = Counts()

    @property
    def after(self) -> Counts:
        return Counts(self.before.n, self.before.wrong + self.gold.broken - self.gold.fixed)


class VerdictInput(Struct, frozen=True, gc=False):
    rules: Rules
    candidate: Arm
    baseline: Arm | None
    mode: Mode = "anytime"
    pairing: Pairing | None = None  # set when the selector is paired
    is_baseline: bool = False
    side_by_side: bool = True
    old_candidates: frozenset[str] = frozenset()  # the candidate's probed targets that the baseline had too
    drift: Drift | None = None
    wrong_label_delay: float = 0.0  # above 0 while wrong labels are measurably late and some may be missing
    stale: bool = False
    violations: int = 0

    @property
    def compared(self) -> tuple[Counts, Counts]:
        """The gold labels of the baseline and of the candidate on which they are compared."""
        if self.pairing is not None:
            return self.pairing.before, self.pairing.after
        return self.baseline.gold if self.baseline else Counts(), self.candidate.gold

    @property
    def probes(self) -> tuple[Counts, Counts]:
        """The forced runs of the baseline and of the candidate, on the candidates that the baseline had."""
        before = sum(self.baseline.probes.values(), Counts()) if self.baseline else Counts()
        return before, sum((self.candidate.probes[name] for name in self.old_candidates), Counts())


def arm_of(
    tag: str, counters: Counters, times: TimeRange = ALWAYS, unmatched: int = 0, *, is_baseline: bool = False
) -> Arm:
    cells = Counter[tuple[bool | None, int | None, bool]]()
    held = 0
    for key, timeline in counters.family(keys.Counted):
        waiting = timeline.between(times.end(delayed=key.gold_delayed or key.judge_delayed))
        cells[key.wrong, key.judge_level, key.crowded] += timeline.between(times.since) - waiting
        # A decision whose gold is held still counts as one that only the judge has seen.
        wrong, level = None if key.gold_delayed else key.wrong, None if key.judge_delayed else key.judge_level
        cells[wrong, level, key.crowded] += waiting
        held += waiting if key.gold_delayed else 0
    n_right, n_wrong = (sum(n for cell, n in cells.items() if cell[0] is side) for side in (False, True))
    gold = Counts(n_right + n_wrong, n_wrong)
    if is_baseline and unmatched:
        # Unmatched traces are not drawn by unit. In full, the baseline's could excuse the candidate's.
        labelled = sum(timeline.between(times.since) for _, timeline in counters.family(keys.Delay))
        unmatched = int(unmatched * min(gold.n / max(labelled, 1), 1.0))
    return Arm(
        tag,
        gold,
        held,
        judged=_histograms(cells, False),
        scored=_histograms(cells, False, True),
        targets=_by_name(counters, keys.Targeted, times),
        probes=_by_name(counters, keys.Probed, times),
        held_probes=sum(
            line.between(times.end(delayed=key.delayed)) for key, line in counters.family(keys.Probed)
        ),
        unmatched=unmatched,
        mixed_sampling=sum(line.between(times.since) > 0 for _, line in counters.family(keys.Sampled)) > 1,
    )


def drift_in(counters: Counters, times: TimeRange, alpha: float) -> Drift | None:
    parts = [
        (timeline.columns(through=times.end(delayed=key.gold_delayed)), key.wrong)
        for key, timeline in counters.family(keys.Counted)
        if key.wrong is not None
    ]
    return detect_drift(*counters.buckets(parts), alpha=alpha) if len(parts) > 1 else None


def _histograms(cells: Counter[tuple[bool | None, int | None, bool]], *crowded: bool) -> Judged:
    if all(level is None for _, level, _ in cells):
        return NO_JUDGE
    levels, sides = range(JUDGE_LEVELS), (False, True, None)
    return Judged(*(tuple(sum(cells[side, at, c] for c in crowded) for at in levels) for side in sides))


def _by_name(counters: Counters, kind: type[keys.Targeted], times: TimeRange) -> dict[str, Counts]:
    seen, wrong = Counter[str](), Counter[str]()
    for key, timeline in counters.family(kind):
        seen[key.name] += (n := timeline.between(times.since, times.end(delayed=key.delayed)))
        wrong[key.name] += n * key.wrong
    return {name: Counts(n, wrong[name]) for name, n in sorted(seen.items()) if n}
