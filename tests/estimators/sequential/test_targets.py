import numpy as np

from pickwatch.estimators.counts import Counts, Pairs
from pickwatch.estimators.sequential.targets import regressed_targets, regressed_targets_paired


def test_only_targets_that_got_worse_are_named_the_surest_first():
    before = {name: Counts(200, 20) for name in ("held", "worse", "broken", "better", "gone")}
    after = {"held": 24, "worse": 80, "broken": 200, "better": 0, "new": 200}
    named = regressed_targets(before, {name: Counts(200, wrong) for name, wrong in after.items()}, alpha=0.05)
    assert named == ["broken", "worse"]
    assert regressed_targets({}, {}, alpha=0.05) == regressed_targets_paired({}, alpha=0.05) == []


def test_the_more_targets_could_be_named_the_more_evidence_it_takes():
    suspect = {"suspect": Pairs(30, 11, 0)}
    quiet, noisy = ({str(i): Pairs(30, flips, flips) for i in range(2000)} for flips in (1, 5))
    assert regressed_targets_paired(suspect | quiet, alpha=0.05) == ["suspect"]
    assert regressed_targets_paired(suspect | noisy, alpha=0.05) == []


def test_chance_alone_names_none_of_many_targets_over_many_looks():
    rng, looks = np.random.default_rng(1), range(10, 310, 10)
    counts = np.cumsum(rng.binomial(10, 0.2, (len(looks), 2, 500)), axis=0).tolist()
    for n, (first, second) in zip(looks, counts, strict=True):
        before, after = ({str(i): Counts(n, k) for i, k in enumerate(side)} for side in (first, second))
        pairs = {name: Pairs(2 * n, before[name].wrong, after[name].wrong) for name in before}
        assert (
            regressed_targets(before, after, alpha=0.05) == regressed_targets_paired(pairs, alpha=0.05) == []
        )
