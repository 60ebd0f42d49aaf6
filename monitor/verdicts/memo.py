"""Keeps what was computed for one series until its inputs change."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
K = TypeVar("K")


class Memo:
    def __init__(self) -> None:
        self._slots: dict[str, tuple[object, Any]] = {}

    def __call__(self, slot: str, inputs: object, compute: Callable[[], T]) -> T:
        kept = self._slots.get(slot)
        if kept is None or kept[0] != inputs:
            kept = self._slots[slot] = inputs, compute()
        value: T = kept[1]
        return value

    @staticmethod
    def of_each(
        slot: str,
        memos: Sequence["Memo"],
        inputs: Sequence[K],
        compute: Callable[[list["Memo"], list[K]], Iterable[T]],
    ) -> list[T]:
        """The same for many series, with all that has changed computed in one call."""
        changed = [
            at
            for at, memo in enumerate(memos)
            if (kept := memo._slots.get(slot)) is None or kept[0] != inputs[at]
        ]
        if changed:
            values = compute([memos[at] for at in changed], [inputs[at] for at in changed])
            for at, value in zip(changed, values, strict=True):
                memos[at]._slots[slot] = inputs[at], value
        return [memo._slots[slot][1] for memo in memos]
