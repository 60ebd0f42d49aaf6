"""Evaluations as labels: `gen_ai.evaluation.result` events, and OpenInference's flattened ones."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from pickwatch.collector.conventions import EvaluationUse
from pickwatch.collector.dialects.indexed import Indexed
from pickwatch.collector.dialects.values import text_of
from pickwatch.collector.spans import View
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Label

EVENT = "gen_ai.evaluation.result"
_FLATTENED = [
    tuple(Indexed(f"{noun}s.{{}}.{noun}.{field}") for field in ("name", "score", "label"))
    for noun in ("evaluation", "annotation")
]
FLATTENED_MARKS = tuple(names[0] for names, _, _ in _FLATTENED)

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


def in_event(event: View) -> Iterator[Evaluation]:
    if "error.type" not in event.attributes:  # an evaluator that failed says nothing of the pick
        name, score, word = (f"gen_ai.evaluation.{field}" for field in ("name", "score.value", "score.label"))
        yield Evaluation(event.text(name), event.value(score), event.value(word))


def in_attributes(span: View) -> Iterator[Evaluation]:
    for names, scores, words in _FLATTENED:
        for at in range(names.count(span.attributes)):
            yield Evaluation(span.text(names[at]), span.value(scores[at]), span.value(words[at]))


def label_of(evaluation: Evaluation, use: EvaluationUse, **subject: Any) -> Label:
    source, _, inverted = use.partition("-")
    wrongness = _wrongness(evaluation, bool(inverted), graded=source == "judge")
    if source == "judge":
        return Label(judge_wrong=wrongness, **subject)
    return Label(wrong=bool(wrongness), label_source="gold" if source == "gold" else "feedback", **subject)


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
