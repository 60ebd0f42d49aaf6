import json

import pytest
from msgspec.structs import replace

from pickwatch import Decision, diagnose, gate
from pickwatch.events.errors import BadInputError
from support.terminal import command

N = 2000
A_FIFTH = range(0, N, 5)


@pytest.mark.parametrize(
    ("wrong", "failed", "verdict"),
    [
        ((), (), "STABLE"),
        (A_FIFTH, (), "MIS-SELECTION"),
        ((), A_FIFTH, "FORGETTING"),
        (A_FIFTH, A_FIFTH, "FORGETTING + MIS-SELECTION"),
    ],
)
def test_each_cause_is_told_from_the_other(log, wrong, failed, verdict):
    result = diagnose(log(N, failed=()), log(N, wrong, failed=failed))
    assert (result.verdict, result.conclusive) == (verdict, True)
    assert (result.attribution.selection < 0, result.attribution.capability < 0) == (
        bool(wrong),
        bool(failed),
    )


def test_wrong_picks_that_still_succeed_cost_less(log):
    current = [replace(each, routed_ok=i % 10 != 0) for i, each in enumerate(log(N, A_FIFTH, failed=()))]
    result = diagnose(log(N, failed=(), routed_ok=True), current)
    assert (result.current.a_routed, result.current.a_wrong, result.baseline.a_wrong) == (0.9, 0.5, None)
    assert (result.attribution.selection, result.attribution.capability) == pytest.approx((-0.1, 0))


def test_stable_on_little_data_says_so(log):
    result = diagnose(log(20), log(20))
    assert (result.verdict, result.conclusive, result.attribution) == ("STABLE", False, None)
    assert "too little data to rule out mis-selection" in result.reason
    assert "forgetting is not measured" in result.reason


@pytest.mark.parametrize(
    ("wrong", "failed", "headline"),
    [((), (), "STABLE, as far"), ((0, 1), (), "NEED MORE DATA"), ((), (0, 1), "NEED MORE DATA")],
)
def test_an_unproven_fall_is_not_headed_stable(rows, write, wrong, failed, headline):
    before = write("before.jsonl", rows(20, failed=()))
    after = write("after.jsonl", rows(20, wrong, failed=failed))
    assert command("diagnose", before, after).stdout.startswith(headline)
    assert (
        json.loads(command("diagnose", before, after, "--json").stdout)["verdict"] == headline.split(",")[0]
    )


def test_a_rise_that_the_gate_blocks_is_never_stable(log):
    before, after = log(3000), log(3000, range(54))
    assert gate(before, after).decision == "BLOCK"
    assert diagnose(before, after).verdict == "NEED MORE DATA"


@pytest.mark.parametrize("paired", [False, True])
def test_nor_is_one_that_only_its_default_mode_blocks(paired):
    before, after = (
        [
            Decision("x" if at % 50 == 0 and at < 50 * n else f"s{at % 50}", target=f"s{at % 50}")
            for at in range(N)
        ]
        for n in (5, 25)
    )
    assert gate(before, after, paired=paired).decision == "BLOCK"
    assert diagnose(before, after, paired=paired).verdict == "NEED MORE DATA"


def test_a_fall_in_routed_accuracy_is_never_stable(log):
    result = diagnose(log(N, failed=(), routed_ok=True), log(N, failed=(), routed_ok=False))
    assert (result.verdict, result.conclusive, result.d_routed.estimate) == ("UNEXPLAINED FALL", False, -1)


def test_runs_that_show_no_pick_are_never_stable(log):
    lost = [Decision(None, target="skill-0", unmatched=True)] * 200
    assert diagnose(log(N), log(N) + lost).verdict == "NEED MORE DATA"


def test_logs_without_labels_are_refused():
    with pytest.raises(BadInputError, match="both windows need `target`"):
        diagnose([Decision(chosen="a")], [Decision(chosen="a")])
