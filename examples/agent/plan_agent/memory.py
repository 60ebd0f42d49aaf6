"""Which of its memory should the agent be shown? The fixtures and the function for `pickwatch targets`.

Each conversation has three turns from the bundled queries, and a summary that repeats the first two results.
The user then asks for one result again. Print the fixtures with `python -m plan_agent.memory [COUNT]`.
"""

import json
import sys
from dataclasses import dataclass
from functools import cache
from random import Random
from typing import Any

from plan_agent import prompts
from plan_agent.models import Model, model_for
from plan_agent.questions import DATA, Question
from plan_agent.settings import Settings

_TURNS = 3
_BUDGET = 45  # about two turns
_CHARACTERS_PER_TOKEN = 3


@dataclass(frozen=True)
class Conversation:
    """`memory` is the text of each group of state, the oldest first."""

    memory: dict[str, str]
    question: Question


@cache
def conversations() -> dict[str, Conversation]:
    queries = list(map(json.loads, (DATA / "queries.jsonl").read_text(encoding="utf-8").splitlines()))
    found = {}
    for number, asked in enumerate(queries):
        rng = Random(number)
        turns = [
            asked,
            *rng.sample([each for each in queries if each["target"] != asked["target"]], _TURNS - 1),
        ]
        rng.shuffle(turns)
        said = [f"{turn['input']} {turn['expected']}" for turn in turns]
        memory = {"summary": "\n".join(said[:2])} | {f"turn-{at}": text for at, text in enumerate(said, 1)}
        question = Question(asked["query_id"], asked["input"], [asked["expected"]])
        found[question.id] = Conversation(memory, question)
    return found


def fixture(conversation: Conversation) -> dict[str, Any]:
    """It describes the state, and holds none of its text."""
    asked = set(conversation.question.text.split())
    tokens = {name: len(text) // _CHARACTERS_PER_TOKEN for name, text in conversation.memory.items()}
    newest_first: list[str] = []
    for name in reversed(tokens):
        if sum(tokens[each] for each in [*newest_first, name]) <= _BUDGET:
            newest_first.append(name)
    groups = [
        {
            "id": name,
            "kind": name.partition("-")[0],
            "tokens": tokens[name],
            "features": {"shared_words": round(len(asked & set(text.split())) / len(asked), 2)},
        }
        for name, text in conversation.memory.items()
    ]
    fields = {"id": conversation.question.id, "budget": _BUDGET, "heuristic": newest_first, "groups": groups}
    return {"schema": "fixture/v1", **fields}


def run(fixture_id: str, kept: list[str]) -> bool:
    """Whether the model gives the result again when it is shown only these groups."""
    conversation = conversations()[fixture_id]
    shown = [conversation.memory[name] for name in kept]
    [reply] = _model().sample(prompts.recalling(conversation.question.text, shown), 1)
    return conversation.question.is_answered_by(reply.text)


@cache
def _model() -> Model:
    return model_for(Settings.from_environment())


if __name__ == "__main__":
    for each in list(conversations().values())[: int(sys.argv[1]) if sys.argv[1:] else None]:
        print(json.dumps(fixture(each)))
