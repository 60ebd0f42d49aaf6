"""A judge's scores, kept as they come so that none is paid for twice. They hold no content."""

import threading
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from pickwatch.events.atomic import append_lines
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Label, Probability
from pickwatch.workbench.review.items import Item, Opinion, Pick, Picks

SCORES_FILE = "judged.jsonl"
_START = b'{"judge_name":'


class Score(Struct, frozen=True):
    """`judge` is a digest of all that makes the judge what it is. With no score, it answered no option."""

    judge_name: str
    judge_wrong: Probability | None
    event_id: str
    selector: str | None
    tag: str
    picks: Picks
    judge: str
    flagged: bool | None = None

    @property
    def label(self) -> Label:
        return msgspec.convert(self, Label, from_attributes=True)


class Scores:
    """The lines are labels, which `push` can send."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()
        self._by_judge: dict[str, dict[tuple[str, Picks], Score]] = {}  # the latest judge last
        self.names: dict[str, str] = {}  # the judge behind each name
        for line in filter(bytes.strip, path.read_bytes().splitlines() if path.exists() else ()):
            if not (line.startswith(_START) or _START.startswith(line)):
                raise BadInputError(f"{path} is not a file of scores from `pickwatch judge`: name another")
            with suppress(msgspec.DecodeError):  # a crash may have cut it short, and that call is made again
                self._note(msgspec.json.decode(line, type=Score))

    def get(self, judge: str, item: Item, pick: Pick) -> Score | None:
        return self._by_judge.get(judge, {}).get((name_of(item), pick.names))

    def keep(self, score: Score) -> None:
        with self._lock:
            append_lines(self.path, msgspec.json.encode(score) + b"\n")
            self._note(score)

    def opinion(self, item: Item) -> Opinion | None:
        """That of the latest judge which has one."""
        for judge in reversed(self._by_judge):
            if any(scores := [self.get(judge, item, pick) for pick in item.picks]):
                return [each.judge_wrong if each else None for each in scores]
        return None

    def _note(self, score: Score) -> None:
        scores = self._by_judge[score.judge] = self._by_judge.pop(score.judge, {})
        scores[score.event_id, score.picks] = score
        self.names[score.judge_name] = score.judge


def name_of(item: Item) -> str:
    return item.query_id or item.event_id or ""
