"""Seeded logs of decisions, in the shapes that cost most to read, with the counts that they must give."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from random import Random
from typing import Any

import msgspec

Fields = dict[str, Any]
SKILLS = [f"skill_{number}" for number in range(150)]
DOCUMENTS = [f"kb/article-{number}" for number in range(100_000)]
EPS = 0.08
_START = 1_767_225_600


def _scores(line: Fields, rng: Random) -> dict[str, float]:
    rivals = {name: round(rng.random() * 0.8, 4) for name in rng.sample(SKILLS, 9)}
    is_right = line["chosen"] == line["target"]
    return rivals | {line["target"]: 0.8, line["chosen"]: round(0.8 + rng.random() * (0.1 + is_right), 4)}


def _judged(line: Fields, rng: Random) -> float:
    return round(0.4 * (line["chosen"] != line["target"]) + 0.6 * rng.random(), 3)


# What each line has besides its pick, pool size, target and tag.
SHAPES: dict[str, Callable[[int, Fields, Random], Fields]] = {
    "no ids": lambda at, line, rng: {},
    "query ids": lambda at, line, rng: {"query_id": f"query-{at}"},
    "conversations": lambda at, line, rng: {"conversation_id": f"chat-{at // 10}", "event_id": f"event-{at}"},
    "ten scores": lambda at, line, rng: {"query_id": f"query-{at}", "scores": _scores(line, rng)},
    "documents": lambda at, line, rng: {"query_id": f"query-{at}", "pool_size": len(DOCUMENTS)},
    "numbers and dates": lambda at, line, rng: {
        "query_id": at,
        "event_id": 10**9 + at,
        "ts": datetime.fromtimestamp(_START + at / 7, UTC),
    },
    "spans": lambda at, line, rng: {
        "trace_id": (trace := rng.randbytes(16).hex()),
        "span_id": (span := rng.randbytes(8).hex()),
        "event_id": f"{trace}:{span}",
        "selector": "shop/tool",
        "kind": "tool",
        "ts": _START + at / 7,
    },
    "everything": lambda at, line, rng: {
        "query_id": f"query-{at}",
        "pool_size": rng.choice((20, 50, 150)),
        "scores": _scores(line, rng),
        "routed_ok": rng.random() < (0.9 if line["chosen"] == line["target"] else 0.1),
        "judge_wrong": _judged(line, rng),
    },
}


@dataclass(frozen=True)
class Log:
    path: Path
    size: int
    wrong: int


def decisions(size: int, shape: str, tag: str, seed: int) -> Iterator[Fields]:
    """Logs of one shape put the same queries, so that they can be paired."""
    rng, queries = Random(f"{tag}{seed}"), Random(seed)
    names = DOCUMENTS if shape == "documents" else SKILLS
    for at in range(size):
        target = queries.choice(names)
        chosen = rng.choice(names) if rng.random() < EPS else target
        line = {"chosen": chosen, "pool_size": len(SKILLS), "target": target, "tag": tag}
        yield line | SHAPES[shape](at, line, rng)


def write_log(path: Path, size: int, shape: str, seed: int) -> Log:
    """The file's name is the tag."""
    wrong = 0
    with path.open("wb") as file:
        for line in decisions(size, shape, path.stem, seed):
            wrong += line["chosen"] != line["target"]
            file.write(msgspec.json.encode(line) + b"\n")
    return Log(path, size, wrong)


def write_jsonl(path: Path, records: Iterable[object]) -> Path:
    with path.open("wb") as file:
        file.writelines(msgspec.json.encode(record) + b"\n" for record in records)
    return path
