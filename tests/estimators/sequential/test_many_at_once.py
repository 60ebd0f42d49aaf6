"""An answer does not depend on what else is asked with it."""

import pytest

from pickwatch.estimators.counts import JUDGE_LEVELS, Counts, Judged
from pickwatch.estimators.sequential import betting, judge
from pickwatch.estimators.sequential.gate import compare_unpaired
from pickwatch.estimators.sequential.rate import rate_interval

GATE = {"delta": 0.02, "alpha": 0.05}
WINDOWS = [Counts(), *(Counts(n, int(n * rate)) for n in (3, 400, 10**7) for rate in (0, 0.06, 1))]


def scored(counts):
    right, wrong = ((n, *[0] * (JUDGE_LEVELS - 1)) for n in (counts.n - counts.wrong, counts.wrong))
    return Judged(right, wrong[::-1], tuple(9 * (a + b) for a, b in zip(right, wrong[::-1], strict=True)))


SAMPLES = [(counts, judged) for counts in WINDOWS for judged in (Judged(), scored(counts))]


@pytest.fixture(autouse=True)
def small_groups(monkeypatch):
    monkeypatch.setattr(judge, "_WINDOWS_AT_ONCE", 7)
    monkeypatch.setattr(betting, "_BETS_AT_ONCE", 3_000)


def test_intervals():
    together = judge.judged_intervals(SAMPLES, alpha=0.05)
    assert together == [judge.judged_interval(*sample, alpha=0.05) for sample in SAMPLES]
    assert together[::2] == [rate_interval(counts, alpha=0.05) for counts in WINDOWS]


def test_comparisons():
    pairs = [(before, after) for before in SAMPLES[::3] for after in SAMPLES]
    together = judge.compare_each_judged(pairs, **GATE)
    assert together == [judge.compare_judged(*before, *after, **GATE) for before, after in pairs]
    assert {each.verdict for each in together} == {"ALLOW", "BLOCK", "NEED MORE DATA"}
    for ((before, one), (after, other)), comparison in zip(pairs, together, strict=True):
        if one == other == Judged():
            assert comparison == compare_unpaired(before, after, **GATE)
