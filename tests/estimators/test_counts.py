import subprocess
import sys

import pytest

from pickwatch.estimators.counts import JUDGE_LEVELS, Counts, Judged, Pairs, judge_level


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Counts(3, 4), "between 0 and n"),
        (lambda: Counts(3, -1), "between 0 and n"),
        (lambda: Pairs(3, 2, 2), "at most n"),
        (lambda: Pairs(3, -1, 0), "at least 0"),
        (lambda: Judged(gold_right=(1, 2)), "11 counts"),
        (lambda: judge_level(1.5), "between 0 and 1"),
        (lambda: judge_level(float("nan")), "between 0 and 1"),
    ],
)
def test_impossible_counts_are_refused(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


def test_counts_add_up_and_an_empty_one_has_no_rate():
    assert Counts(10, 1) + Counts(30, 9) == Counts(40, 10)
    assert Pairs(5, 1, 0) + Pairs(5, 1, 2) == Pairs(10, 2, 2)
    assert (Counts(40, 10).rate, Counts().rate) == (0.25, None)


def test_scores_span_the_levels():
    assert [judge_level(score) for score in (0, 0.04, 0.5, 0.96, 1)] == [0, 0, 5, 10, JUDGE_LEVELS - 1]


@pytest.mark.parametrize(
    ("modules", "heavy"),
    [("counts", "numpy"), ("sequential.judge sequential.drift sequential.targets fixed_sample.ppi", "scipy")],
)
def test_imports_stay_light(modules, heavy):
    imports = "".join(f"import pickwatch.estimators.{name};" for name in modules.split())
    subprocess.run(
        [sys.executable, "-c", f"import sys;{imports} assert {heavy!r} not in sys.modules"], check=True
    )
