import time

import pytest

from support.traffic import run, unlabelled


def test_the_gauges_agree_with_the_status(start_sidecar):
    sidecar = start_sidecar(baseline="v1")
    before = time.time()
    sidecar.monitor.extend(run("v1", 500, 0.02) + run("v2", 500, 0.3))
    status = sidecar.series()["v2"]
    for gauge, field in (("epsilon", "eps"), ("epsilon_change", "d_eps")):
        ends = [sidecar.sample(f"pickwatch_{gauge}{end}_ratio", tag="v2") for end in ("_lower", "", "_upper")]
        assert ends == [status[f"{field}{end}"] for end in ("_lo", "", "_hi")]
    states = ("allow", "block", "need_more_data")
    assert [sidecar.sample("pickwatch_verdict", tag="v2", pickwatch_verdict=each) for each in states] == [
        0,
        1,
        0,
    ]
    began = sidecar.sample("pickwatch_verdict_start_timestamp_seconds", tag="v2", pickwatch_verdict="block")
    assert before <= began <= time.time()


def test_what_cannot_be_computed_is_absent(sidecar):
    sidecar.monitor.extend(unlabelled(run("v1", 5, 0)))
    assert sidecar.sample("pickwatch_selections") == 5
    for name in ("epsilon_ratio", "drift", "max_epsilon_ratio", "kafka_lag_records"):
        assert sidecar.sample(f"pickwatch_{name}") is None


@pytest.mark.parametrize(
    ("item", "outcome", "metric"),
    [
        ("forwarded", "dropped", "pickwatch_forwarded_requests_total"),
        ("kafka_records", "poison", "pickwatch_kafka_records_total"),
        ("events_out", "written", "pickwatch_events_written_total"),
    ],
)
def test_counters_start_at_zero(sidecar, item, outcome, metric):
    assert sidecar.sample(metric, outcome=outcome) == 0
    sidecar.monitor.count(item, outcome, 3)
    assert sidecar.sample(metric, outcome=outcome) == 3


def test_a_name_cannot_forge_a_sample(sidecar):
    tag = 'v1"} 1\npickwatch_ready{a="\\'
    sidecar.monitor.record("search", 3, tag=tag)
    assert sidecar.sample("pickwatch_selections", tag=tag) == 1
