"""A decision on its way to being counted: as it was reported, and as an outcome with its labels merged.

These records are stored as msgpack arrays, so a new field goes last and has a default.
"""

from typing import Literal

from msgspec import Struct

from pickwatch.events.model import (
    UNTAGGED,
    Kind,
    Label,
)
from pickwatch.monitor.times import clamped
from pickwatch.monitor.traces.facts import Origin
from pickwatch.monitor.traces.naming import selector_of

Series = tuple[str, str]  # selector and tag
NO_THRESHOLD = -1  # a span that says nothing of how it was sampled


class ReceivedLabel(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """A label, and when it was first received."""

    label: Label
    received: float
    delayed: bool = True  # it did not come with its decision

    @property
    def when(self) -> float:
        return clamped(self.label.ts, self.received)


class Pick(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """What the tallies need of a decision."""

    selector: str
    tag: str
    event_id: str
    names: tuple[str, ...]
    ts: float | None
    received: float
    unit: str | None = None
    sampling: int | None = None  # None unless it was read from a span
    margin: int | None = None  # log2 of the gap between its score and the nearest other
    forced: bool = False
    violates: bool = False
    unmatched: bool = False

    @property
    def when(self) -> float:
        return clamped(self.ts, self.received)

    @property
    def series(self) -> Series:
        return self.selector, self.tag


class ReportedDecision(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """One report of a decision, with the labels found beside it."""

    pick: Pick
    labels: tuple[ReceivedLabel, ...] = ()
    trace_id: bytes = b""  # the trace that made the report, and may revise it
    repeated: float = 0.0  # when it last came again


class Gold(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    wrong: bool
    target: str | None  # None when a bare `wrong` left it unknown
    mistaken_for: str | None
    received: float
    delayed: bool = False
    delay: float = 0.0
    corrected: bool = False


class MergedLabels(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """The labels of one decision, merged."""

    joined: int
    gold: Gold | None = None
    replaced: int = 0
    judge: float | None = None
    judge_delayed: bool = False
    feedback_wrong: bool | None = None
    routed_ok: bool | None = None
    forced_ok: bool | None = None
    forced_delayed: bool = False
    forced_target: str | None = None


class Outcome(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    pick: Pick
    labels: MergedLabels | None = None
    epoch: float = 0.0  # the series' last reset, when this was entered in its tallies


class UnjoinedLabel(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """A label that has no one decision to belong to. An unmatched one says which series it counts against.

    So does a diverted one, which went to a retrieval that it does not fit because no tool was picked.
    """

    state: Literal["waiting", "ambiguous", "unmatched", "diverted"]
    received: float
    settles: float = 0.0
    tag: str = UNTAGGED
    selector: str | None = None
    service: str | None = None
    kind: Kind | None = None
    epoch: float = 0.0


def meant_for(selector: str | None, service: str | None, kind: Kind | None) -> str:
    """The likeliest selector of a decision that a trace did not make."""
    return selector_of(Origin(service, selector), kind or "tool")
