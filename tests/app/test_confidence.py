"""A real sidecar with a confidence model as its judge, and the gauges on any judge."""

import json
import time

import pytest
from captures.invented import read, request, span

from pickwatch import ConfidenceModel, calibrate
from pickwatch.collector.client.fact_wire import encode_facts
from pickwatch.estimators.calibration.signals import consensus
from pickwatch.events.jsonl import decision_line
from pickwatch.monitor.traces.buffer import decisions_in
from pickwatch.workbench.judges.confidence.scoring import judge_score
from support.judges import routed
from support.traffic import Agent, otlp, retrieval

CLOSE_CALL = {"chosen": "a", "scores": {"a": 1.0, "b": 0.99, "c": 0.0}}
TRAINING = routed(1000)


@pytest.fixture(scope="module")
def fitted():
    return calibrate(TRAINING)[0]


@pytest.fixture
def start(start_sidecar, fitted, tmp_path):
    def started(model=fitted):
        model.save(tmp_path / "model.json")
        return start_sidecar(serving={"confidence": tmp_path / "model.json"}, label_wait=0)

    return started


def send(sidecar, events):
    """Dated a while ago, so that they are past the wait for labels."""
    return sidecar.post_lines("/v1/events", [{"ts": 60 * (time.time() // 60 - 5)} | each for each in events])


def status(sidecar):
    (only,) = sidecar.monitor.status()
    return only


def one_in_ten_labelled(events):
    return [each | {"target": None} if at % 10 else each for at, each in enumerate(events)]


def test_the_model_narrows_the_interval_on_eps(start, start_sidecar):
    sidecar, plain, events = start(), start_sidecar(), routed(4000, seed=1)
    send(plain, one_in_ten_labelled(events))
    assert send(sidecar, one_in_ten_labelled(events)).json()["accepted"] == 4000
    eps, seen = sum(each["chosen"] != each["target"] for each in events) / 4000, status(sidecar)
    assert (seen.judged, seen.counted, seen.method) == (4000, 400, "judge-assisted")
    assert seen.eps_lo < eps < seen.eps_hi
    assert seen.eps_hi - seen.eps_lo < 0.97 * (status(plain).eps_hi - status(plain).eps_lo)
    assert seen.judge_recall > seen.judge_false_block


def test_it_leaves_alone_what_it_was_fitted_on(start):
    sidecar = start()
    send(sidecar, TRAINING)
    assert (status(sidecar).selections, status(sidecar).judged) == (1000, 500)


def test_it_knows_what_it_was_fitted_on_though_ids_were_added_later(start):
    sidecar = start(calibrate([each | {"event_id": None} for each in TRAINING])[0])
    sidecar.post_lines("/v1/events", TRAINING)
    assert status(sidecar).judged == 500


@pytest.mark.parametrize("judge_first", [True, False])
@pytest.mark.parametrize("path", ["/v1/events", "/v1/labels"])
def test_a_real_judge_is_never_overridden(start, path, judge_first):
    sidecar, event = start(), CLOSE_CALL | {"event_id": "x"}
    posts = [("/v1/events", event), (path, event | {"judge_wrong": 0.01})]
    for where, record in reversed(posts) if judge_first else posts:
        assert sidecar.post_lines(where, [record]).json()["accepted"] == 1
    assert status(sidecar).judge_eps == 0.01


def test_a_resend_is_a_repeat(start):
    sidecar, events = start(), routed(20, seed=2)
    sidecar.post_lines("/v1/events", events)
    before = status(sidecar)
    sidecar.post_lines("/v1/events", events)
    snapshot = sidecar.monitor.snapshot()
    assert (snapshot.series, snapshot.received["decisions"]["repeated"]) == ([before], 20)
    assert snapshot.labels["replaced"] == 0


def test_a_pick_without_signals_gets_the_base_rate_and_one_without_an_id_is_scored(start, fitted):
    sidecar = start()
    send(sidecar, [{"chosen": None, "event_id": "x", "tag": "bare"}, CLOSE_CALL | {"tag": "nameless"}])
    send(sidecar, [CLOSE_CALL | {"tag": "theirs", "selector": "other"}, CLOSE_CALL | {"forced": True}])
    expected = 1 - fitted.assess(fitted.signals_of(**CLOSE_CALL)).good_confidence
    assert {each.tag: each.judge_eps for each in sidecar.monitor.status()} == {
        "bare": pytest.approx(judge_score(fitted.error_rate)),
        "nameless": pytest.approx(judge_score(expected)),
        "theirs": None,
        "untagged": None,
    }


def test_the_scores_on_spans_are_judged(start):
    model, _ = calibrate([each | {"selector": "shop/retrieval"} for each in TRAINING])
    sidecar, body = start(model), otlp(Agent().trace(retrieval("a", "b", "c")))
    for _ in range(2):
        assert sidecar.post("/v1/traces", body, "application/x-protobuf").status == 200
    signals = model.signals_of({"a": 1.0, "b": 0.9, "c": 0.8}, "a")
    assert status(sidecar).judged == 1
    assert status(sidecar).judge_eps == pytest.approx(judge_score(1 - model.assess(signals).good_confidence))


SAMPLES = ["Canberra", "Canberra", "Sydney"]


def sampled(number, **stated):
    stated = {"chosen": "a", "samples": SAMPLES, "selector": "default"} | stated
    return span(number, {f"pickwatch.{name}": value for name, value in stated.items()})


def test_the_samples_on_a_span_are_judged(start):
    model, recent = ConfidenceModel(), sampled(1, ts=time.time() - 300)
    sidecar = start(model)
    assert (
        sidecar.post("/v1/traces", request(recent).SerializeToString(), "application/x-protobuf").status
        == 200
    )
    chance_wrong = 1 - model.assess(consensus(SAMPLES).signals).good_confidence
    assert status(sidecar).judge_eps == pytest.approx(judge_score(chance_wrong))
    assert judge_score(chance_wrong) != judge_score(model.error_rate)


def test_converted_spans_keep_their_signals_and_not_the_text_and_can_be_calibrated():
    spans = [
        sampled(at, signals=json.dumps({"logprob": -at % 7}), wrong=at % 7 < 2, query_id=str(at))
        for at in range(1, 301)
    ]
    reading = read(*spans)
    assert b"Canberra" not in encode_facts(reading)
    lines = [json.loads(decision_line(each)) for each in decisions_in([reading])]
    assert lines[0]["signals"] == consensus(SAMPLES).signals | {"logprob": 6}
    assert calibrate(lines, signals=("logprob",))[0].signals == ("logprob",)


@pytest.mark.parametrize("stated", [{"samples": ["one"]}, {"samples": "a, b"}, {"signals": '{"a": "high"}'}])
def test_unusable_samples_or_signals_refuse_their_span(stated):
    (refusal,) = read(sampled(1, **stated)).refusals
    assert f"`{min(stated)}` must be" in refusal


def test_the_gauges_measure_a_judge_against_gold(sidecar):
    scored = [(True, 0.9)] * 3 + [(True, 0.1)] + [(False, 0.9)] + [(False, 0.1)] * 5
    send(sidecar, [{"chosen": "a", "wrong": wrong, "judge_wrong": score} for wrong, score in scored])
    send(sidecar, [{"chosen": "a", "judge_wrong": 0.9, "tag": "no-gold"}])
    gauges = {
        "selections_judged_wrong": (4, 0),
        "judge_recall_ratio": (3 / 4, None),
        "judge_false_block_ratio": (1 / 6, None),
        "judge_calibration_error_ratio": (pytest.approx((0.6 + 0.4) / 10), None),
    }
    for name, expected in gauges.items():
        assert (
            tuple(sidecar.sample(f"pickwatch_{name}", tag=tag) for tag in ("untagged", "no-gold")) == expected
        )
