"""What a folder of pairs keeps of the command that made it, so that `repair` can go on from it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import Struct

from pickwatch.estimators.sequential.gate import check_gate
from pickwatch.events.calls import Json
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Decision, Label
from pickwatch.monitor.config import Rules
from pickwatch.workbench.analysis.gate import gate
from pickwatch.workbench.inputs import as_bad_input
from pickwatch.workbench.replay.loading import digest
from pickwatch.workbench.shadow.changes import Changes, read_text
from pickwatch.workbench.shadow.running import Judge

SETTINGS_FILE, REPLIES_FILE = "shadow.json", "replies.jsonl"


class Settings(Struct, frozen=True, kw_only=True):
    """It has no address to call, and of the system prompt only its path and a digest."""

    schema: Literal["shadow/v1"] = "shadow/v1"
    tag: str
    baseline: str | None
    selector: str | None
    only_rebuilt: bool
    delta: float
    alpha: float
    renamed: tuple[str, ...]
    tools: Sequence[Json] | None
    added_tools: Sequence[Json]
    fields: Json
    system: str | None
    system_digest: str

    @property
    def candidate(self) -> str:
        """A digest of how the candidate's requests differ from the recorded ones."""
        return digest([self.tools, self.added_tools, self.fields, self.system_digest])

    def judge(self, labels: Sequence[Decision | Label], alpha: float) -> Judge:
        with as_bad_input():  # now, so that bad settings cost no call
            check_gate(delta=self.delta, alpha=alpha, mode="anytime")
        return partial(gate, paired=True, delta=self.delta, alpha=alpha, renamed=self.renamed, labels=labels)

    def changes(self, *, needs_tools: bool) -> Changes:
        system = read_text(Path(self.system)) if self.system else None
        if digest(system) != self.system_digest:
            raise BadInputError(
                f"{self.system} has changed since `shadow` tried it: run `shadow` on it first"
            )
        renamed = Rules(renamed=self.renamed).new_names
        return Changes(self.tools, self.added_tools, system, self.fields, needs_tools, renamed)
