"""The tries at repairing one folder. Each is a folder of pairs itself, on fresh conversations."""

from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import Literal

from msgspec import Struct

from pickwatch.estimators.counts import Pairs, Verdict
from pickwatch.estimators.sequential.gate import compare_paired
from pickwatch.events.atomic import replacing
from pickwatch.events.identity import hash_rank
from pickwatch.events.jsonl import read_decisions
from pickwatch.events.model import Decision
from pickwatch.workbench.logs import AFTER_FILE, BEFORE_FILE
from pickwatch.workbench.records import as_document, read_document
from pickwatch.workbench.repair.fixes import Fix

_FILE = "try.json"


class Plan(Struct, frozen=True, kw_only=True):
    """It is written before the first fresh call, so a try is paid for however it ends."""

    schema: Literal["try/v1"] = "try/v1"
    candidate: str  # the digest of what it repairs
    fixes: list[Fix]
    seen: list[str]  # the conversations that had a part in choosing it


@dataclass(frozen=True)
class Try:
    number: int
    folder: Path
    plan: Plan

    def alpha(self, alpha: float) -> float:
        """Half of α for the first try and a quarter for the second, so that together they spend under α."""
        return alpha * 0.5**self.number


def tries_in(folder: Path) -> list[Try]:
    folders = takewhile(lambda each: (each / _FILE).is_file(), (folder / f"try-{n}" for n in count(1)))
    return [Try(n, each, read_document(each / _FILE, Plan)) for n, each in enumerate(folders, 1)]


def start_try(folder: Path, number: int, plan: Plan) -> Try:
    started = Try(number, folder / f"try-{number}", plan)
    with replacing(started.folder / _FILE) as file:
        file.writelines(as_document(plan))
    return started


def pairs_in(folder: Path) -> list[tuple[Decision, Decision]]:
    if not (folder / AFTER_FILE).is_file():
        return []
    after = {each.query_id: each for each in read_decisions(folder / AFTER_FILE)}
    before = read_decisions(folder / BEFORE_FILE)
    return [(each, after[each.query_id]) for each in before if each.query_id in after]


def conversation_of(decision: Decision) -> str:
    """As a recording grows, another call of a conversation may be drawn. That one is not fresh either."""
    return hash_rank(decision.conversation_id or decision.trace_id or decision.query_id or "").hex()


def could_allow(rise: float, pairs: int, *, delta: float, alpha: float) -> bool:
    """Whether so many pairs would be enough, if ε rises by this much."""
    expected = Pairs(pairs, round(max(rise, 0) * pairs), 0)
    return compare_paired(expected, delta=delta, alpha=alpha).verdict is Verdict.ALLOW
