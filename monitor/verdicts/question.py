"""A series beside its baseline: which counts are read, and up to when."""

from msgspec import Struct

from pickwatch.estimators.verdict import Mode
from pickwatch.monitor.config import Rules
from pickwatch.monitor.counts import keys
from pickwatch.monitor.counts.counters import Counters
from pickwatch.monitor.verdicts.evidence import ALWAYS, Pairing, TimeRange, VerdictInput, arm_of, drift_in


class Source(Struct, frozen=True, gc=False):
    """One tag's counters. `unmatched` counts the targets that found no decision, and may have been its."""

    tag: str
    counters: Counters
    times: TimeRange = ALWAYS
    unmatched: int = 0

    @property
    def missing(self) -> int:
        return self.unmatched + self.counters[keys.Pickless()].between(self.times.since)


class Question(Struct, frozen=True, gc=False):
    """All that a status follows from. The defaults are a file's, which has no clock."""

    rules: Rules
    selector: str
    candidate: Source
    baseline: Source | None
    mode: Mode = "anytime"
    is_baseline: bool = False
    wrong_label_delay: float = 0.0
    stale: bool = False
    queries_version: tuple[int, ...] = ()  # corrections can change the pairs and cancel in the counts

    def evidence(self, pairing: Pairing | None) -> VerdictInput:
        own, other, rules = self.candidate, self.baseline, self.rules
        candidate = arm_of(own.tag, own.counters, own.times, own.missing)
        known = other.counters.names if other and candidate.probes else frozenset()
        (began, ended), (other_began, other_ended) = own.counters.span, (other or own).counters.span
        return VerdictInput(
            rules,
            candidate,
            arm_of(other.tag, other.counters, other.times, other.missing, is_baseline=True)
            if other
            else None,
            self.mode,
            pairing,
            self.is_baseline,
            side_by_side=other_ended >= began and ended >= other_began,
            old_candidates=frozenset(
                name for name in candidate.probes if known is None or name in known or name == keys.UNNAMED
            ),
            # In a replay, time follows the order of the queries.
            drift=None if rules.pairs(self.selector) else drift_in(own.counters, own.times, rules.alpha),
            wrong_label_delay=self.wrong_label_delay,
            stale=self.stale,
            violations=own.counters.total("violations"),
        )
