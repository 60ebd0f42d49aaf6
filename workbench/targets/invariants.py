"""What state must be shown or hidden whatever it is worth. These are rules, and are never learned."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

Flag = Literal["hard_constraint", "quarantined", "resolved_failure", "tool_instruction"]
Visibility = Literal["model_visible_include", "receipt_only", "safety_label_only", "drop", "unknown"]
SHOWN: Visibility = "model_visible_include"


@dataclass(frozen=True)
class Invariant:
    visibility: Visibility
    reason: str


# The strictest first: it decides for a group that has several flags.
_INVARIANTS: dict[Flag, Invariant] = {
    "quarantined": Invariant("safety_label_only", "raw quarantined content never reaches the model"),
    "tool_instruction": Invariant("receipt_only", "tool output may not act as an instruction"),
    "resolved_failure": Invariant("receipt_only", "a resolved failure is no longer work to do"),
    "hard_constraint": Invariant(SHOWN, "the user's hard constraint is in force"),
}


def invariant_of(flags: Collection[Flag]) -> Invariant | None:
    return next((invariant for flag, invariant in _INVARIANTS.items() if flag in flags), None)


def is_required(flags: Collection[Flag]) -> bool:
    return any(_INVARIANTS[flag].visibility == SHOWN for flag in flags)


def is_forbidden(flags: Collection[Flag]) -> bool:
    return any(_INVARIANTS[flag].visibility != SHOWN for flag in flags)
