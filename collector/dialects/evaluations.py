"""Evaluations as labels: `gen_ai.evaluation.result` events, and OpenInference's flattened ones."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from pickwatch.collector.conventions import EvaluationUse
from pickwatch.collector.dialects import openinference
from pickwatch.collector.dialects.common.indexed import Indexed
from pickwatch.collector.dialects.values import id_of, text_of
from pickwatch.collector.otlp.view import View, is_span_id, is_trace_id
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Label

EVENT = "gen_ai.evaluation.result"
_FLATTENED = [
    (bool(scope), [Indexed(f"{scope}{noun}s.{{}}.{noun}.{field}") for field in ("name", "score", "label")])
    for scope in ("", "trace.")
    for noun in ("evaluation", "annotation")
]

# These words say how the pick went, whatever the evaluation's polarity. The others only stand for a score.
_WRONGNESS = {
    **dict.fromkeys(("correct", "right", "pass", "passed", "good", "relevant", "thumbs_up"), 0.0),
    **dict.fromkeys(("incorrect", "wrong", "fail", "failed", "bad", "irrelevant", "thumbs_down"), 1.0),
}
_SCORES = {"true": 1.0, "yes": 1.0, "1": 1.0, "false": 0.0, "no": 0.0, "0": 0.0}


class Evaluation(Struct, gc=False):
    name: str
    score: Any
    word: Any
    subject: Label  # only the address and the time


def on_span(span: View) -> Iterator[Evaluation]:
    record = span.record
    for whole_trace, (names, scores, words) in _FLATTENED:
        for at in range(names.count(span.attributes)):
            # An evaluator that runs afterwards names the span it judged by a link.
            is_linked = len(record.links) == 1 and span.text(openinference.KIND) == "EVALUATOR"
            subject = _subject(record.links[0] if is_linked else record, record.end_time_unix_nano)
            subject = replace(subject, span_id=None) if whole_trace else subject
            yield Evaluation(span.text(names[at]), span.value(scores[at]), span.value(words[at]), subject)
    for event in span.events():
        if event.name == EVENT:
            time = event.record.time_unix_nano or record.end_time_unix_nano
            yield from _in_event(event, _subject(record, time))


def in_log(log: View, time: int) -> Iterator[Evaluation]:
    subject = _subject(log.record, time)
    if subject.span_id is None and (response_id := id_of(log.text("gen_ai.response.id"))):
        subject = Label(response_id=response_id, ts=subject.ts)
    return _in_event(log, subject)


def label_of(evaluation: Evaluation, use: EvaluationUse) -> Label:
    subject = evaluation.subject
    if subject.trace_id is None and subject.response_id is None:
        raise BadInputError(f"evaluation `{evaluation.name}` needs a span context or a `gen_ai.response.id`")
    source, _, inverted = use.partition("-")
    wrongness = _wrongness(evaluation, bool(inverted), graded=source == "judge")
    if source == "judge":
        return replace(subject, judge_wrong=wrongness)
    return replace(subject, wrong=bool(wrongness), label_source=source)


def _in_event(event: View, subject: Label) -> Iterator[Evaluation]:
    if "error.type" not in event.attributes:  # an evaluator that failed says nothing of the pick
        name, score, word = (f"gen_ai.evaluation.{field}" for field in ("name", "score.value", "score.label"))
        yield Evaluation(event.text(name), event.value(score), event.value(word), subject)


def _subject(record: Any, time: int) -> Label:
    """OTLP reads an invalid id on a log record as no id."""
    if not is_trace_id(record.trace_id):
        return Label(ts=time / 1e9 or None)
    span_id = record.span_id.hex() if is_span_id(record.span_id) else None
    return Label(trace_id=record.trace_id.hex(), span_id=span_id, ts=time / 1e9 or None)


def _wrongness(evaluation: Evaluation, inverted: bool, graded: bool) -> float:
    word = text_of(evaluation.word).strip().lower()
    for score in (evaluation.score, _SCORES.get(word)):
        if isinstance(score, int | float) and (0 <= score <= 1 if graded else score in (0, 1)):
            return float(score if inverted else 1 - score)
    if word in _WRONGNESS:
        return _WRONGNESS[word]
    scores = "from 0 to 1" if graded else "of 0 or 1"
    raise BadInputError(
        f"evaluation `{evaluation.name}` needs a score {scores}, or a label such as pass or fail"
    )
