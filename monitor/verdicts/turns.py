"""Lets other threads in during a long read."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
# A write needs the interpreter's lock about ten times, and left alone Python makes it wait 5 ms for each.
_TURN_SECONDS = 0.0003


def in_turns(items: Iterable[T]) -> Iterator[T]:
    began = time.perf_counter()
    for item in items:
        yield item
        if time.perf_counter() - began > _TURN_SECONDS:
            time.sleep(0)
            began = time.perf_counter()
