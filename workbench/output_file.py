"""The one rule on overwriting: a command replaces only its own earlier output for the same job.

Beside each output is a hidden receipt, which names the job and has a digest of what was written.
"""

import hashlib
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal

import msgspec

from pickwatch.events.atomic import is_stream, replacing
from pickwatch.events.errors import BadInputError
from pickwatch.workbench.output import compressed_as


class OverwriteError(BadInputError):
    """Writing would destroy something."""


class _Receipt(msgspec.Struct):
    """It is written before the file, so it has the digests of both the old content and the new."""

    schema: Literal["receipt/v1"]
    job: str | None
    digests: list[str]


def job_of(command: str, *arguments: object, **options: object) -> str:
    """A command line with only the parts that say what an output is about."""
    flags = [word for name, value in options.items() if value is not None for word in (f"--{name}", value)]
    return (
        f"{command} {shlex.join(map(str, [*arguments, *flags]))}".encode(errors="replace").decode().rstrip()
    )


class OutputFile:
    """Make it before the work starts, since it refuses at once. Not even `force` replaces one of `inputs`.

    `job` is None for an output that a second run would not give again, such as a random draw.
    """

    def __init__(
        self, path: Path, job: str | None, *, force: bool, inputs: Mapping[str, Path | None] | None = None
    ) -> None:
        self.path, self._job = path, job
        if path.is_dir():
            raise OverwriteError(f"{path} is a folder: name a file to write to")
        self._is_stream = is_stream(path)
        if self._is_stream:
            return
        for what, source in (inputs or {}).items():
            if source and is_same_file(source, path):
                raise OverwriteError(f"that would overwrite the {what}, {source}: name another file")
        self._receipt = path.resolve().with_name(f".{path.resolve().name}.pickwatch")
        self._digest = _digest_of(path)
        if self._digest and not force and (objection := self._objection()):
            raise OverwriteError(f"{path} {objection}: name another file, or pass --force to overwrite it")

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The file is replaced if the block succeeds. It is gzipped if its name ends in .gz."""
        with replacing(self.path) as file:
            with compressed_as(self.path, file) as stream:
                yield stream
            if not self._is_stream:
                file.flush()
                self._write_receipt(Path(file.name))

    def write(self, lines: Iterable[bytes]) -> None:
        with self.open() as file:
            file.writelines(lines)

    def _objection(self) -> str | None:
        try:
            receipt = msgspec.json.decode(self._receipt.read_bytes(), type=_Receipt)
        except (OSError, msgspec.DecodeError):
            return "exists, and is not known to be this command's output"
        if self._job is None or receipt.job is None:
            return "exists, and holds what could not be made again"
        if receipt.job != self._job:
            return f"holds the output of another job, {receipt.job!r}"
        return None if self._digest in receipt.digests else "has changed since this command wrote it"

    def _write_receipt(self, draft: Path) -> None:
        if _digest_of(self.path) not in (self._digest, None):
            raise OverwriteError(
                f"something else wrote to {self.path} during this run, so it is left as it is"
            )
        earlier = [] if self._objection() else [self._digest]
        self._digest = _digest_of(draft)
        receipt = _Receipt("receipt/v1", self._job, [*filter(None, [*earlier, self._digest])])
        with replacing(self._receipt) as file:
            file.write(msgspec.json.encode(receipt))


def is_same_file(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()


def _digest_of(path: Path) -> str | None:
    """None for a file that is missing or empty."""
    if not path.exists() or not path.stat().st_size:
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
