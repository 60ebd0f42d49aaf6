"""The counts as they are stored: changes in the journal, and each series' counters in a checkpoint."""

import math
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct, field

from pickwatch.monitor.counts.amounts import Amounts
from pickwatch.monitor.counts.keys import AnyKey
from pickwatch.monitor.pipeline.outcome import Series

# No real name is empty.
ANY_SELECTOR = ""
NO_SERIES: Series = ("", "")

# State format 2 and topic format 1 have maps in place of lists, and a key is its tag and a tuple of fields.
_Fields = tuple[Any, ...]


class Promotion(Struct, frozen=True, array_like=True, gc=False):
    at: float
    over: str | None  # the baseline setting that it replaced


class Change(Struct, array_like=True, gc=False):
    """What one transaction did to one series."""

    counts: list[tuple[AnyKey, Amounts]] | dict[tuple[str, _Fields, int], int] = field(default_factory=list)
    first: float = math.inf
    last: float = 0.0
    touched: float = 0.0
    epoch: float = 0.0  # a later one than the counters' empties them first, and an earlier one is void
    promotion: Promotion | None = None

    def entries(self) -> Iterable[tuple[AnyKey, Amounts]]:
        if isinstance(self.counts, list):
            return self.counts
        return [(_upgraded(tag, fields), {tick: n}) for (tag, fields, tick), n in self.counts.items()]


Changes = dict[Series, Change]


class Milestones(Struct, frozen=True, array_like=True):
    """What is known of a series besides its counts."""

    first: float = math.inf  # the times of its first and last decisions
    last: float = 0.0
    touched: float = 0.0
    epoch: float = 0.0  # when it was last reset
    promotion: Promotion | None = None
    minutes_through: int = 0  # buckets that end by these times are this wide
    hours_through: int = 0
    incumbent: tuple[str | None] | None = None  # kept once no decision can change it


class SavedCounters(Struct, array_like=True):
    selector: str
    tag: str
    marks: Milestones
    timelines: list[tuple[AnyKey, bytes]] | dict[str, dict[_Fields, bytes]]

    def entries(self) -> Iterable[tuple[AnyKey, bytes]]:
        if isinstance(self.timelines, list):
            return self.timelines
        families = self.timelines.items()
        return [(_upgraded(tag, fields), packed) for tag, each in families for fields, packed in each.items()]


def _upgraded(tag: str, fields: _Fields) -> AnyKey:
    key: AnyKey = msgspec.convert((tag, *fields), AnyKey)
    return key
