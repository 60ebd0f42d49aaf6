import pytest
from hypothesis import given
from hypothesis import strategies as st

from pickwatch.estimators.counts import Counts, Interval, Pairs
from pickwatch.estimators.forgetting import (
    Window,
    attribute,
    diagnosis,
    forced_check,
    forced_check_paired,
)

USUAL = {"tolerance": 0.02, "alpha": 0.05}
windows = st.builds(Window, *[st.floats(0, 1)] * 3)
HELD, UNSURE, ROSE = Interval(0, -0.01, 0.01), Interval(0.03, 0.01, 0.05), Interval(0.1, 0.05, 0.15)


@given(windows, windows)
def test_the_parts_add_up_to_the_change(before, after):
    parts = attribute(before, after)
    assert parts.selection + parts.capability == pytest.approx(parts.total, abs=1e-12)


def test_each_cause_lands_in_its_own_part():
    start = Window(0.1, 0.9, 0.2)
    misrouted, forgot = attribute(start, Window(0.2, 0.9, 0.2)), attribute(start, Window(0.1, 0.8, 0.2))
    assert (misrouted.selection, misrouted.capability) == pytest.approx((-0.07, 0))
    assert (forgot.selection, forgot.capability) == pytest.approx((0, -0.09))
    with pytest.raises(ValueError, match="a_forced"):
        Window(0.1, 90, 0)


@pytest.mark.parametrize(("failures", "verdict"), [(500, "ALLOW"), (700, "NEED MORE DATA"), (1000, "BLOCK")])
def test_only_a_fall_beyond_the_tolerance_blocks(failures, verdict):
    assert forced_check(Counts(10_000, 500), Counts(10_000, failures), **USUAL).verdict == verdict
    assert forced_check_paired(Pairs(10_000, failures - 400, 100), **USUAL).verdict == verdict


def test_without_forced_runs_on_both_sides_there_is_no_check():
    assert forced_check(Counts(), Counts(50, 50), **USUAL) is forced_check_paired(Pairs(), **USUAL) is None


@pytest.mark.parametrize(
    ("eps", "forced", "expected"),
    [
        (HELD, HELD, "STABLE"),
        (UNSURE, UNSURE, "STABLE"),
        (ROSE, HELD, "MIS-SELECTION"),
        (ROSE, None, "MIS-SELECTION"),
        (None, ROSE, "FORGETTING"),
        (ROSE, ROSE, "FORGETTING + MIS-SELECTION"),
        (None, None, None),
    ],
)
def test_diagnosis(eps, forced, expected):
    assert diagnosis(eps, forced, tolerance=0.02) == expected
