"""How labels find their decisions, and how decisions count once."""

import pytest
from msgspec.structs import replace

from pickwatch import Decision, Label
from support.rig import DAY, HOUR, START, Rig
from support.traffic import chat, gold, retrieval, run, span_id, tool_run, trace_id, unlabelled

PICK = Decision(chosen="search", tag="v1", event_id="e")


def counts(status):
    return status.selections, status.labelled, status.wrong


def on(event_id="e", source="gold", **fields):
    return Label(event_id=event_id, label_source=source, **fields)


def on_trace(span, **fields):
    return Label(trace_id=trace_id(span), label_source="gold", **fields)


@pytest.mark.parametrize(
    ("picks", "target", "wrong"),
    [
        (("a",), "a", 0),
        (("a",), "b", 1),
        (("a",), ("b", "a"), 0),
        (("a", "c"), ("a", "b"), 1),
        (("a", "a"), "a", 0),
        (("a",), (), 1),
        ((None,), (), 0),
        ((None,), "a", 1),
    ],
)
def test_a_pick_outside_the_target_is_wrong(picks, target, wrong):
    rig = Rig()
    rig.send([Decision(chosen=picks[0], also_chosen=picks[1:], target=target, tag="v1")])
    assert counts(rig.status("v1")) == (1, 1, wrong)


def test_a_label_may_come_before_its_decision_or_days_after():
    rig = Rig()
    rig.label(on("early", target="refund"))
    assert rig.unjoined() == {"pending": 1}
    rig.send([replace(PICK, event_id="early"), replace(PICK, event_id="late")])
    rig.wait(6 * DAY)
    rig.label(on("late", target="search"))
    assert counts(rig.status("v1")) == (2, 2, 1)
    assert rig.unjoined() == {}


def test_a_label_with_no_decision_is_pending_then_orphaned_then_expired():
    rig = Rig()
    rig.label(on(target="search"))
    rig.wait(2 * HOUR)
    assert rig.unjoined() == {"orphaned": 1}
    rig.wait(8 * DAY)
    assert rig.unjoined() == {"expired": 1}


def test_repeats_change_nothing():
    rig, decisions = Rig(), run("v1", 50, 0.1)
    rig.send(unlabelled(decisions), gold(decisions))
    before = rig.status("v1")
    rig.wait(5)
    receipt = rig.send(unlabelled(decisions), gold(decisions))
    assert rig.status("v1") == before
    assert receipt.counts == {("decisions", "repeated"): 50, ("labels", "repeated"): 50}


def test_an_event_without_an_id_always_counts():
    rig, nameless = Rig(), Decision(chosen="search", target="search", tag="v1")
    rig.send([nameless, nameless])
    rig.send([nameless])
    assert rig.status("v1").counted == 3


def test_the_greatest_ts_wins_whenever_it_arrives():
    rig = Rig()
    rig.send([PICK], [on(target="refund", ts=START - 5)])
    rig.wait(1)
    rig.label(on(target="search", ts=START - 9))
    assert counts(rig.status("v1")) == (1, 1, 1)
    rig.label(on(wrong=False, ts=START - 2))
    assert counts(rig.status("v1")) == (1, 1, 0)
    assert rig.snapshot().labels["replaced"] == 2


def test_resending_an_undated_label_does_not_undo_its_correction():
    rig = Rig()
    rig.send([PICK])
    for target in ("search", "refund", "search"):
        rig.wait(1)
        rig.label(on(target=target))
    assert rig.status("v1").wrong == 1


def test_a_label_from_the_future_can_still_be_corrected():
    rig = Rig()
    rig.send([PICK], [on(target="search", ts=START + 365 * DAY)])
    rig.wait(1)
    rig.label(on(target="refund"))
    assert rig.status("v1").wrong == 1


def test_neither_feedback_nor_a_judge_erases_gold():
    rig = Rig()
    rig.send([replace(PICK, target="refund")])
    rig.wait(1)
    rig.label(on(source="feedback", wrong=False), Label(event_id="e", judge_wrong=0.25))
    status = rig.status("v1")
    assert (status.wrong, status.eps, status.feedback, status.judge_eps) == (1, 1.0, 1, 0.25)


def test_a_recurring_id_needs_its_tag():
    rig = Rig()
    rig.send([PICK, replace(PICK, tag="v2")], [on(target="refund")])
    assert rig.unjoined() == {"ambiguous": 1}
    rig.label(on(target="refund", tag="v2"))
    assert (rig.status("v1").labelled, rig.status("v2").wrong) == (0, 1)


def test_a_forced_pick_stays_out_of_eps():
    rig = Rig()
    rig.send([replace(PICK, forced=True, target="refund", forced_ok=True)])
    status = rig.status("v1")
    assert (*counts(status), status.forced, status.eps, status.forced_accuracy) == (1, 0, 0, 1, None, 1.0)


def test_a_decision_beyond_the_retention_is_refused_and_counted():
    rig = Rig()
    receipt = rig.send([replace(PICK, ts=START - 8 * DAY)])
    assert receipt.refusals == ["dated 8.0 days ago, beyond the retention"]
    assert rig.snapshot().received["decisions"] == {"expired": 1}
    assert rig.snapshot().series == []


def test_a_late_span_revises_the_decision_and_keeps_its_label():
    rig = Rig()
    model, tool, root = rig.agent().trace(chat("search"), tool_run("search"))
    rig.spans([tool])
    rig.label(on(f"{trace_id(tool)}:{span_id(tool)}", target="refund"))
    assert counts(rig.status("v1")) == (1, 1, 1)
    rig.spans([model, root])
    status = rig.status("v1")
    assert (*counts(status), status.counted) == (1, 1, 1, 1)


@pytest.mark.parametrize("named", [0, 1])
def test_any_span_that_describes_a_decision_names_it(named):
    rig = Rig()
    spans = rig.agent().trace(chat("refund"), tool_run("refund"), chat("search"), tool_run("search"))
    rig.spans(spans)
    rig.label(on_trace(spans[0], span_id=span_id(spans[2 + named]), target="search"))
    assert counts(rig.status("v1")) == (2, 1, 0)


def test_a_target_on_a_trace_goes_to_its_first_tool_pick_unless_a_kind_is_named():
    rig = Rig()
    steps = retrieval("doc-1"), chat("refund"), tool_run("refund"), chat("search"), tool_run("search")
    spans = rig.agent().trace(*steps, target="refund")
    rig.spans(spans)
    assert counts(rig.status("v1", "shop/tool")) == (2, 1, 0)
    assert counts(rig.status("v1", "shop/retrieval")) == (1, 0, 0)
    rig.label(on_trace(spans[0], kind="retrieval", target="doc-2"))
    assert counts(rig.status("v1", "shop/retrieval")) == (1, 1, 1)


def test_a_bare_wrong_over_several_decisions_speaks_for_the_run_and_for_no_one_pick():
    rig = Rig()
    spans = rig.agent().trace(chat("refund"), tool_run("refund"), chat("search"), tool_run("search"))
    rig.spans(spans[:2])
    rig.label(on_trace(spans[0], wrong=True))
    assert counts(rig.status("v1")) == (1, 1, 1)
    rig.spans(spans[2:])
    assert counts(rig.status("v1")) == (2, 0, 0)
    assert rig.status("v1").runs.wrong == 1
    assert rig.unjoined() == {}


def test_a_span_can_give_its_decision_an_id_to_be_labelled_by():
    rig = Rig()
    rig.label(on("order-7", target="refund"))
    spans = rig.agent().trace({"pickwatch.chosen": "search", "pickwatch.event_id": "order-7"})
    for span in spans * 2:
        rig.spans([span])
    assert counts(rig.status("v1")) == (1, 1, 1)


def test_an_event_that_names_its_trace_takes_the_labels_of_that_trace():
    rig, trace = Rig(), "ab" * 16
    rig.label(Label(trace_id=trace, target="refund", label_source="gold"))
    rig.send([replace(PICK, trace_id=trace)])
    assert counts(rig.status("v1")) == (1, 1, 1)
    assert rig.unjoined() == {}


@pytest.mark.parametrize("spans_first", [True, False])
def test_a_decision_that_comes_as_spans_and_as_an_event_counts_once(spans_first):
    rig = Rig()
    spans = rig.agent().trace(chat("search"), tool_run("search"))
    pulled = Decision(
        chosen="search", event_id="phoenix:1", trace_id=trace_id(spans[1]), span_id=span_id(spans[1])
    )
    arrivals = [lambda: rig.spans(spans), lambda: rig.send([pulled])]
    for arrive in arrivals if spans_first else reversed(arrivals):
        arrive()
    rig.label(on("phoenix:1", target="search"))
    assert [(each.tag, *counts(each)) for each in rig.snapshot().series] == [("v1", 1, 1, 0)]


@pytest.mark.parametrize("label_first", [True, False])
def test_an_evaluation_may_name_only_the_response(label_first):
    rig = Rig()
    spans = rig.agent().trace(chat("search", **{"gen_ai.response.id": "resp-1"}))
    label = Label(response_id="resp-1", wrong=True, label_source="gold")
    arrivals = [lambda: rig.label(label), lambda: rig.spans(spans)]
    for arrive in arrivals if label_first else reversed(arrivals):
        arrive()
    assert counts(rig.status("v1")) == (1, 1, 1)
    assert rig.unjoined() == {}


def test_the_commonest_confusions_follow_corrections():
    rig = Rig()
    rig.send(run("v1", 10, 0.3))
    rig.wait(1)
    rig.label(on("v1-3", target="weather"))
    found = [(each.target, each.chosen, each.count) for each in rig.status("v1").confusions]
    assert found == [("search", "refund", 2), ("weather", "refund", 1)]


def test_a_flood_of_tags_is_refused_and_the_old_series_go_on():
    rig = Rig(max_series=2)
    receipt = rig.send([replace(PICK, tag=f"t{n}", event_id=str(n)) for n in range(5)])
    assert len(receipt.refusals) == 3
    assert "limit of 2 series" in receipt.refusals[0]
    rig.send([replace(PICK, tag="t0")])
    assert [(each.tag, each.selections) for each in rig.snapshot().series] == [("t0", 2), ("t1", 1)]


@pytest.mark.parametrize(
    ("says", "wrong"),
    [
        (({"target": "search"}, {"target": "refund"}), 0),
        (({"target": "search"}, {"target": "weather"}), 1),
        (({"wrong": True}, {"wrong": False}), 1),
        (({"wrong": False}, {"target": "refund"}), 0),
        (({"target": "weather"}, {"wrong": False}), 1),
        (({"wrong": False}, {"target": "search"}), 1),
        (({"target": "refund"}, {"target": "search"}), 1),
    ],
)
def test_labels_on_parallel_calls_add_up(says, wrong):
    rig = Rig()
    stamps = [{f"pickwatch.{name}": value for name, value in each.items()} for each in says]
    rig.spans(
        rig.agent().trace(
            chat("search", "refund"), tool_run("search") | stamps[0], tool_run("refund") | stamps[1]
        )
    )
    assert counts(rig.status("v1")) == (1, 1, wrong)


def test_the_worst_score_of_parallel_calls_holds():
    rig, scores = Rig(), ({"pickwatch.judge_wrong": score} for score in (0.9, 0.1))
    rig.spans(
        rig.agent().trace(
            chat("search", "refund"), *(tool_run(n) | next(scores) for n in ("search", "refund"))
        )
    )
    assert rig.status("v1").judge_eps == 0.9


def test_a_wrong_handoff_counts_against_the_selector_that_should_have_called_a_tool():
    rig = Rig()
    rig.spans(
        rig.agent().trace({"pickwatch.chosen": "billing", "pickwatch.kind": "handoff"}, target="search")
    )
    assert counts(rig.status("v1", "shop/tool")) == (1, 1, 1)
