"""Log records that describe a model call, and evaluations in each of their forms."""

import pytest
from captures import recorded
from captures.invented import START, TRACE, chat, read, read_logs, record, request, span, span_id

from pickwatch.collector.conventions import Conventions
from pickwatch.collector.otlp.reader import SpanReader
from pickwatch.collector.sdk.reader import SdkReader
from pickwatch.events.model import Label
from pickwatch.monitor.traces.buffer import decisions_in

RESULT = "gen_ai.evaluation.result"
DETAILS = "gen_ai.client.inference.operation.details"
SUBJECT = {"trace_id": TRACE.hex(), "span_id": span_id(1).hex()}


def evaluation(score=None, word=None, name="check"):
    values = {"name": name, "score.value": score, "score.label": word}
    return {f"gen_ai.evaluation.{key}": value for key, value in values.items() if value is not None}


def choice(index, *names, **message):
    calls = [{"function": {"name": name}} for name in names]
    body = {"index": index, "message": {"role": "assistant", "tool_calls": calls, **message}}
    return record("gen_ai.choice", about=1, body=body)


def test_a_log_record_and_its_span_are_one_decision_dated_by_the_span():
    logs, spans = (
        read_logs(record(DETAILS, chat("a"), about=1)),
        read(span(1, chat("?", hidden=True, tools=0))),
    )
    (alone,), (both,) = decisions_in([logs]), decisions_in([logs, spans])
    assert (both.chosen, both.pool_size, both.ts, both.event_id) == ("a", 3, START + 1, alone.event_id)


def test_each_choice_is_a_decision():
    readings = [read_logs(choice(0, "a", "b"), choice(1, "c")), read(span(1, chat("?", hidden=True)))]
    assert [each.picks for each in decisions_in(readings)] == [("a", "b"), ("c",)]


def test_a_failed_span_takes_back_what_its_log_record_showed():
    failed = read(span(1, chat(hidden=True), status={"code": 2}))
    assert decisions_in([read_logs(choice(0, "a")), failed]) == []


def test_an_elided_choice_is_no_abstention():
    elided = read_logs(
        record("gen_ai.choice", about=1, body={"content": "<elided>", "finish_reason": "STOP"})
    )
    assert decisions_in([elided, read(span(1, chat(hidden=True), parent=9))]) == []


def test_every_record_is_counted_and_a_bad_one_costs_only_itself():
    old_style = record("", {"event.name": DETAILS, **chat("a")}, about=2)
    reading = read_logs(record("app.started"), choice(10**9, "a"), record(DETAILS, chat("a")), old_style)
    assert (reading.items, len(reading.refusals), reading.gaps) == (4, 1, {"record_without_span": 1})
    assert [each.chosen for each in decisions_in([reading])] == ["a"]


@pytest.mark.parametrize(
    ("use", "result", "says"),
    [
        ("gold", evaluation(1), {"wrong": False, "label_source": "gold"}),
        ("gold-inverted", evaluation(1.0), {"wrong": True, "label_source": "gold"}),
        ("feedback", evaluation(False), {"wrong": True, "label_source": "feedback"}),
        ("gold", evaluation(word="Incorrect"), {"wrong": True, "label_source": "gold"}),
        ("gold-inverted", evaluation(word="pass"), {"wrong": False, "label_source": "gold"}),
        ("gold-inverted", evaluation(word="yes"), {"wrong": True, "label_source": "gold"}),
        ("gold", evaluation(4, "correct"), {"wrong": False, "label_source": "gold"}),
        ("judge", evaluation(0.75), {"judge_wrong": 0.25}),
        ("judge-inverted", evaluation(0.75), {"judge_wrong": 0.75}),
    ],
)
def test_an_evaluation_means_what_its_name_is_mapped_to(use, result, says):
    reading = read_logs(record(RESULT, result, about=1), evaluations={"check": use})
    assert reading.labels == [Label(**SUBJECT, ts=START + 9, **says)]


@pytest.mark.parametrize(
    ("use", "result"),
    [("gold", evaluation(0.6)), ("judge", evaluation(4)), ("judge", evaluation(float("nan"), "so-so"))],
)
def test_a_score_that_does_not_say_right_or_wrong_is_refused(use, result):
    reading = read_logs(record(RESULT, result, about=1), evaluations={"check": use})
    assert reading.labels == []
    assert "`check` needs a score" in reading.refusals[0]


def test_unmapped_and_failed_evaluations_are_no_labels():
    failed = evaluation(0) | {"error.type": "timeout"}
    records = [record(RESULT, each, about=1) for each in (evaluation(1, name="other"), failed)]
    reading = read_logs(*records, evaluations={"check": "gold"})
    assert (reading.labels, reading.refusals, reading.gaps) == ([], [], {"evaluation_unmapped": 1})


def test_an_evaluation_with_no_span_finds_its_decision_by_response_id():
    response = {"gen_ai.response.id": "r-1"}
    logs = read_logs(
        record(RESULT, evaluation(0) | response), record(RESULT, evaluation(0)), evaluations={"check": "gold"}
    )
    assert "needs a span context" in logs.refusals[0]
    assert [each.wrong for each in decisions_in([logs, read(span(1, chat("a") | response))])] == [True]


def flattened(prefix, at=0, score=0):
    noun = prefix.rpartition(".")[2].removesuffix("s")
    return {f"{prefix}.{at}.{noun}.name": "check", f"{prefix}.{at}.{noun}.score": score}


LINK = {"trace_id": TRACE, "span_id": span_id(1)}
EVALUATOR = {"openinference.span.kind": "EVALUATOR"}


@pytest.mark.parametrize(
    ("carrier", "subject"),
    [
        (span(1, events=[(RESULT, evaluation(0))]), SUBJECT),
        (span(1, flattened("evaluations")), SUBJECT),
        (span(1, flattened("annotations")), SUBJECT),
        (span(1, flattened("trace.evaluations")), {"trace_id": TRACE.hex()}),
        (span(7, EVALUATOR | flattened("evaluations"), start=1, trace_id=b"9" * 16, links=[LINK]), SUBJECT),
    ],
)
def test_evaluations_on_spans_by_each_way_in(carrier, subject):
    conventions, message = Conventions(evaluations={"check": "gold"}), request(carrier)
    for reading in (
        SpanReader(conventions).read_traces(message.SerializeToString()),
        SpanReader(conventions).read_traces(recorded.as_json(message), json=True),
        SdkReader(conventions).read(recorded.as_sdk_spans(message)),
    ):
        assert reading.labels == [Label(**subject, ts=START + 1.5, wrong=True, label_source="gold")]


def test_a_bad_evaluation_costs_neither_the_next_nor_the_decision():
    both = flattened("evaluations", 0, score=7) | flattened("evaluations", 1, score=1)
    reading = read(span(1, chat("a") | both), evaluations={"check": "gold"})
    assert len(reading.refusals) == 1
    assert [each.wrong for each in decisions_in([reading])] == [False]
