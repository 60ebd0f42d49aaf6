"""Tests the confidence: asks questions with known answers, and hands the rows to `pickwatch calibrate`."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pickwatch.commands.calibrate import calibrate
from pickwatch.events.errors import BadInputError
from plan_agent import prompts
from plan_agent.evidence import Witness
from plan_agent.questions import Question


def rows_for(
    name: str, questions: Iterable[Question], witness: Witness, stamp: str | None
) -> Iterator[dict[str, Any]]:
    """A selection/v1 line for each question. Its tag is the data set, so `calibrate --tag` splits by it."""
    for question in questions:
        evidence = witness.ask(prompts.answering(question.text))
        # On the scale of a probability, so that it has an ECE to compare. It ranks as the logarithm does.
        token_probability = None if evidence.mean_logprob is None else math.exp(evidence.mean_logprob)
        yield {
            "selector": f"answer-{stamp}" if stamp else "answer",
            "tag": name,
            "query_id": f"{name}/{question.id}",
            "chosen": evidence.answer,
            "wrong": not question.is_answered_by(evidence.answer),
            "samples": evidence.samples if len(evidence.samples) > 1 else None,
            "signals": evidence.signals | {"token_probability": token_probability},
            "resolution": evidence.resolution,
            "trusted": evidence.trusted,
        }


def report(rows: Path, names: list[str], stamp: str | None) -> None:
    """Each set alone, since a signal that works on one kind of question may be worthless on another."""
    for tag in [*names, None] if len(names) > 1 else [None]:
        print(f"\n== {tag or ' + '.join(names)} {f'({stamp}: not a result) ' if stamp else ''}==")
        try:
            calibrate(rows, tag=tag)
        except BadInputError as error:
            print(f"Not scored: {error}")
