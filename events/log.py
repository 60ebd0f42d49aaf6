"""Appends decisions to a JSONL file."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from pickwatch.events.atomic import append_lines
from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import decision_line, read_decisions
from pickwatch.events.model import Decision
from pickwatch.events.parsing import decision_from


class DecisionLog:
    """A selection/v1 log that threads and processes can share: each write is one append."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        if self.path.suffix == ".gz":
            raise BadInputError(f"{path}: a log is written as plain text, so its name cannot end in .gz")
        # A path that cannot be written fails here, not in the middle of a run, and a cut-off line is ended.
        append_lines(self.path, b"")

    def record(self, chosen: str | int | None, pool_size: int | None = None, **fields: Any) -> Decision:
        """Check one decision and append it. Fields that selection/v1 does not define are written too."""
        decision = decision_from({"chosen": chosen, "pool_size": pool_size, **fields})
        extra = {name: value for name, value in fields.items() if name not in Decision.__struct_fields__}
        self._append(decision_line(decision, **extra))
        return decision

    def extend(self, decisions: Iterable[Decision]) -> None:
        self._append(b"".join(decision_line(decision_from(asdict(each))) for each in decisions))

    def __iter__(self) -> Iterator[Decision]:
        return read_decisions(self.path)

    def _append(self, lines: bytes) -> None:
        with self.path.open("ab") as file:
            file.write(lines)
