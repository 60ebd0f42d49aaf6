"""The file of answers, which any number of reviewers and processes may share.

Each line is a label that `gate` and `push` read. "Cannot tell" is a line with no target, which they skip.
"""

import os
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout
from msgspec import Struct
from msgspec.structs import replace

from pickwatch.events.atomic import replacing
from pickwatch.events.errors import BadInputError, UnavailableError
from pickwatch.events.model import Label, Target
from pickwatch.events.records import read_records
from pickwatch.monitor.pipeline.by_query import REVIEW_ORIGIN
from pickwatch.workbench.output_file import is_same_file
from pickwatch.workbench.review.items import Item, Picks

_LOCK_SECONDS = 20
_CLAIM_SECONDS = 10  # an open page renews its claim every two


class Answer(Struct, frozen=True):
    """`item` is what was shown. With no target, the reviewer could not tell."""

    target: Target | None
    origin: str
    ts: float
    item: Item

    @classmethod
    def of(cls, item: Item, names: Picks | None, reviewer: str) -> "Answer":
        is_plain = names is not None and len(names) == 1 and "|" not in names[0]
        origin = f"{REVIEW_ORIGIN}{reviewer}:{secrets.token_hex(4)}"
        return cls(names[0] if names and is_plain else names, origin, time.time(), item)

    def is_by(self, reviewer: str) -> bool:
        return self.origin.startswith(f"{REVIEW_ORIGIN}{reviewer}:")

    @property
    def label(self) -> Label:
        """A decision is marked as asked for, so that it counts against ALLOW while it has no target."""
        label = replace(self.item.subject, origin=self.origin, ts=self.ts, target=self.target)
        return label if label.query_id else replace(label, asked=True, label_source="gold")

    @property
    def line(self) -> bytes:
        fields = msgspec.to_builtins(self.label) | {"target": self.target, "item": self.item}
        return msgspec.json.encode(fields) + b"\n"


class AnswerFile:
    """Lines that something else wrote are kept as they are."""

    def __init__(self, path: Path, inputs: Mapping[str, Path | None]) -> None:
        if path.suffix != ".jsonl":
            raise BadInputError(f"answers go to a .jsonl file, and {path} is none: name one with --out")
        for what, source in inputs.items():
            if source and is_same_file(source, path):
                raise BadInputError(f"answers would go into the {what}, {source}: name a file with --out")
        self.path = path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(path.with_name(f".{path.name}.lock"), timeout=_LOCK_SECONDS)
        self._claims = path.with_name(f".{path.name}.claims")
        self._parsed: tuple[bytes, dict[str, Answer]] = b"", {}
        with self.locked():  # so a folder that cannot be written to is refused before any work is done
            self.labels()
        if b"\0" in self.content():
            raise BadInputError(f"{path} is not UTF-8 text, so nothing can be added to it: save it as UTF-8")

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except Timeout:
            raise UnavailableError(f"another `pickwatch review` keeps {self.path} locked") from None

    def content(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def labels(self) -> list[Label]:
        """All that `gate` would read."""
        records = list(read_records(self.path)) if self.path.exists() else []
        labels = [each for each in records if isinstance(each, Label)]
        if len(labels) < len(records):
            raise BadInputError(f"{self.path} holds decisions: name another file for answers with --out")
        return labels

    def answers(self) -> dict[str, Answer]:
        """By the item's key, with the latest last."""
        known, answers = self._parsed
        if (content := self.content()) != known:
            answers = {each.item.key: each for each in filter(None, map(_answer_in, content.splitlines()))}
            self._parsed = content, answers
        return answers

    def change(self, *, add: Answer | None = None, remove: Answer | None = None) -> None:
        """Call it under the lock. When it returns the change is on disk, and if it fails there is none."""
        lines = [line + b"\n" for line in self.content().split(b"\n") if line.strip()]
        if remove:
            lines = [line for line in lines if _answer_in(line) != remove]
        with replacing(self.path) as file:
            file.writelines([*lines, *([add.line] if add else [])])
            file.flush()
            os.fsync(file.fileno())
        if os.name == "posix":  # the new name is the folder's to save
            folder = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def claim(self, reviewer: str, keys: Iterable[str]) -> str | None:
        """The first of the keys that nobody else has on screen, or else the first. Call it under the lock."""
        now, claims = time.time(), dict[str, tuple[str, float]]()
        with suppress(OSError, msgspec.DecodeError):
            claims = msgspec.json.decode(self._claims.read_bytes(), type=dict[str, tuple[str, float]])
        claims = {
            who: each
            for who, each in claims.items()
            if who != reviewer and 0 <= now - each[1] < _CLAIM_SECONDS
        }
        taken, chosen = {key for key, _ in claims.values()}, None
        for key in keys:
            if key not in taken:
                chosen = key
                break
            chosen = chosen or key
        with suppress(OSError):  # a claim only saves work
            self._claims.write_bytes(
                msgspec.json.encode(claims | ({reviewer: (chosen, now)} if chosen else {}))
            )
        return chosen

    def release(self) -> None:
        """So that a restart begins where this run ended. Pages that are still open claim theirs again."""
        self._claims.unlink(missing_ok=True)


def _answer_in(line: bytes) -> Answer | None:
    try:
        return msgspec.json.decode(line.removeprefix(b"\xef\xbb\xbf"), type=Answer)
    except ValueError:
        return None
