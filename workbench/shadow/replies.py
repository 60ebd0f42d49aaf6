"""The candidate's replies, kept as they come so that none is paid for twice. They hold no content."""

import threading
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from pickwatch.events.atomic import append_lines
from pickwatch.events.model import Name


class Reply(Struct, frozen=True, omit_defaults=True):
    """A `failure` counts against ALLOW. It is `final` if the model did answer, so that it is not redrawn."""

    picks: tuple[Name, ...] = ()
    tokens: int | None = None
    failure: str | None = None
    final: bool = True
    has_skills: bool = False
    margin: float | None = None  # the top score's lead, if there were scores


class _Line(Struct):
    key: str
    reply: Reply


class Replies(dict[str, Reply]):
    """By a digest of the candidate, the recorded call and the request."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        for text in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(msgspec.DecodeError):  # a crash may have cut it short, and that call is made again
                line = msgspec.json.decode(text, type=_Line)
                self[line.key] = line.reply

    def keep(self, key: str, reply: Reply) -> None:
        with self._lock:
            append_lines(self._path, msgspec.json.encode(_Line(key, reply)) + b"\n")
            self[key] = reply
