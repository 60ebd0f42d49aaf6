"""The candidate's replies, kept as they come so that none is paid for twice. They hold no content."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from pickwatch.events.atomic import append_lines
from pickwatch.events.model import Name

_FINISHED = "finished"


class Reply(Struct, frozen=True, omit_defaults=True):
    """A `failure` counts against ALLOW. It is `final` if the model did answer, so that it is not redrawn."""

    picks: tuple[Name, ...] = ()
    tokens: int | None = None
    failure: str | None = None
    final: bool = True
    has_skills: bool = False
    margin: float | None = None  # the top score's lead, if there were scores
    model: str | None = None  # a digest of the name under which it answered


class _Line(Struct):
    key: str
    reply: Reply | None  # None drops the one before


class Replies(dict[str, Reply]):
    """By a digest of the candidate, the recorded call and the request."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._set_aside: list[str] = []
        for text in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(msgspec.DecodeError):  # a crash may have cut it short, and that call is made again
                self._note(msgspec.json.decode(text, type=_Line))

    @property
    def are_finished(self) -> bool:
        """Whether the run that got them came to its end."""
        return _FINISHED in self

    def finish(self) -> None:
        self.keep(_FINISHED, Reply())

    def start_over(self) -> None:
        """The file keeps the old ones until the model answers, so a wrong key or an outage loses nothing."""
        self._set_aside = list(self)
        self.clear()

    def keep(self, key: str, reply: Reply) -> None:
        with self._lock:
            if self._set_aside and not reply.final:
                self[key] = reply
            else:
                dropped, self._set_aside = [_Line(each, None) for each in self._set_aside], []
                self._append([*dropped, _Line(key, reply)])
                self[key] = reply

    def drop(self, keys: list[str]) -> None:
        with self._lock:
            self._append(lines := [_Line(key, None) for key in keys])
            for line in lines:
                self._note(line)

    def _append(self, lines: Iterable[_Line]) -> None:
        append_lines(self._path, b"".join(msgspec.json.encode(line) + b"\n" for line in lines))

    def _note(self, line: _Line) -> None:
        if line.reply is None:
            self.pop(line.key, None)
        else:
            self[line.key] = line.reply
