"""The data sets that the evaluation can ask, and how an answer is graded."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from pyarrow import parquet  # type: ignore[import-untyped]

from pickwatch.events.errors import BadInputError, PickwatchError
from pickwatch.workbench.replay.cases import read_cases

DATA = Path(__file__).with_name("data")
_NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?")
_ARTICLES = ("a", "an", "the")


@dataclass(frozen=True)
class Question:
    id: str
    text: str
    accepted: list[str]

    def is_answered_by(self, reply: str | None) -> bool:
        """A number must be the reply's last. Anything else must appear in it as whole words."""
        return reply is not None and any(_matches(reply, each) for each in self.accepted)


@dataclass(frozen=True)
class _OnTheHub:
    repository: str
    file: str
    accepted: Callable[[Any], list[str]]  # from a row's `answer`


_HUB = {
    "triviaqa": _OnTheHub(
        "mandarjoshi/trivia_qa",
        "rc.nocontext/validation-00000-of-00001.parquet",
        lambda answer: [answer["value"], *answer["aliases"]],
    ),
    "gsm8k": _OnTheHub(
        "openai/gsm8k",
        "main/test-00000-of-00001.parquet",
        lambda answer: [answer.rpartition("####")[2].strip()],
    ),
}
BUNDLED = ("facts", "arithmetic")


def load(name: str, limit: int) -> list[Question]:
    """The first `limit` questions of a named set, or of a JSONL file of queries with `expected`."""
    if name in _HUB:
        return list(islice(_from_the_hub(name), limit))
    path = DATA / f"{name}.jsonl" if name in BUNDLED else Path(name)
    if not path.is_file():
        raise BadInputError(f"{name!r} is neither a file nor one of {', '.join([*BUNDLED, *_HUB])}")
    return list(islice(_from_a_file(path), limit))


def _from_the_hub(name: str) -> Iterator[Question]:
    source = _HUB[name]
    try:
        path = hf_hub_download(source.repository, source.file, repo_type="dataset")
    except OSError as error:
        raise PickwatchError(f"cannot download {source.repository}: {error}") from None
    rows = parquet.read_table(path, columns=["question", "answer"]).to_pylist()
    # TriviaQA repeats some questions, which would then be in both the fitted and the held-out half.
    answers = {row["question"]: row["answer"] for row in rows}
    for at, (text, answer) in enumerate(answers.items()):
        yield Question(str(at), text, source.accepted(answer))


def _from_a_file(path: Path) -> Iterator[Question]:
    for case in read_cases(path).values():
        if not isinstance(case.input, str) or case.expected in (None, []):
            raise BadInputError(f"{path}: the query {case.query_id!r} needs text as `input`, and `expected`")
        accepted = case.expected if isinstance(case.expected, list) else [case.expected]
        yield Question(case.query_id, case.input, list(map(str, accepted)))


def _matches(reply: str, accepted: str) -> bool:
    if _NUMBER.fullmatch(accepted):
        return _numbers(reply)[-1:] == _numbers(accepted)
    return bool(words := _words(accepted)) and f" {words} " in f" {_words(reply)} "


def _numbers(text: str) -> list[float]:
    return [float(number.replace(",", "")) for number in _NUMBER.findall(text)]


def _words(text: str) -> str:
    return " ".join(word for word in re.findall(r"\w+", text.casefold()) if word not in _ARTICLES)
