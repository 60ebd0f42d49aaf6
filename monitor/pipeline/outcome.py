"""A decision on its way to being counted: as it was reported, and as an outcome with its labels merged.

These records are stored as msgpack arrays, so a new field goes last and has a default.
"""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from pickwatch.events.identity import TRACE_UNIT
from pickwatch.events.model import (
    DEFERRED,
    KINDS,
    UNTAGGED,
    Decision,
    Kind,
    Label,
    Target,
    Trajectory,
)
from pickwatch.monitor.times import clamped
from pickwatch.monitor.traces.facts import Named, Origin
from pickwatch.monitor.traces.naming import selector_of

Series = tuple[str, str]  # selector and tag
NO_THRESHOLD = -1  # a span that says nothing of how it was sampled


class Line(Decision, frozen=True):
    """A decision of a log whose reader wants it back whole if it counts. `number` is its place, from 1."""

    number: int = 0


class ReceivedLabel(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """A label, and when it was first received."""

    label: Label
    received: float
    delayed: bool = True  # it did not come with its decision

    @property
    def when(self) -> float:
        return clamped(self.label.ts, self.received)


class RunLabels(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    wrong: bool | None = None
    delayed: bool = False
    is_stated: bool = False  # someone judged the whole run, its stop included, and not just each pick
    asked: bool = False
    stop_wrong: bool | None = None
    routed_ok: bool | None = None
    judge: float | None = None
    judge_delayed: bool = False
    judge_name: str | None = None
    of_part: bool = False


class Run(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """How a run went. The pick that is drawn from it carries this, unless there is nothing to say."""

    last: str | None = None  # its last pick, if it has several
    repeats: int = 0  # how many of its picks repeat an earlier one
    failed: bool = False
    tool_error: bool = False
    is_pickless: bool = False
    labels: RunLabels | None = None  # from all its picks, if it has several
    follows: bool = False  # its series has an earlier run in the trace, which takes the labels on the trace


class Pick(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """What the counts need of a decision."""

    selector: str
    tag: str
    event_id: str
    names: tuple[str, ...]
    ts: float | None
    received: float
    unit: str | None = None
    sampling: int | None = None  # its sampler's threshold; None unless it is from a span
    margin: int | None = None  # log2 of the gap between its score and the nearest other
    forced: bool = False
    violates: bool = False
    unmatched: bool = False
    pool_size: int | None = None
    line: Line | None = None  # never stored
    run_length: int = 0  # how many picks it stands for; 0 if release 0.1 drew it, by other rules
    is_drawn: bool = True  # whether a hash chose it among the picks of its run
    is_first: bool = True
    run: str | None = None  # its trace, where that is one of several runs in its unit
    run_start: float | None = None  # where that is before its own time
    steps: tuple[tuple[str, ...], ...] = ()  # the picks of its run, where a query took several
    is_later_turn: bool | None = None  # set as it is counted, if its conversation has other runs
    summary: Run | None = None
    run_is_labelled: bool = False  # as a whole, so that no label of its own is awaited
    slices: tuple[str, ...] = ()  # each as name=value
    tool_digests: Named = ()
    shortlist: tuple[str, ...] = ()
    trajectory: Trajectory | None = None
    pickless_runs: int = 0

    @property
    def is_alone(self) -> bool:
        """Whether its run has no other pick."""
        return self.is_first and self.run_length <= 1

    @property
    def is_deferred(self) -> bool:
        return self.names == (DEFERRED,)

    @property
    def when(self) -> float:
        return clamped(self.ts, self.received)

    @property
    def trace_id(self) -> str | None:
        if self.unit is not None and self.unit.startswith(TRACE_UNIT):
            return self.unit.removeprefix(TRACE_UNIT)
        return self.run

    @property
    def is_pickless(self) -> bool:
        return self.summary is not None and self.summary.is_pickless

    @property
    def series(self) -> Series:
        return self.selector, self.tag

    @property
    def identity(self) -> tuple[str, str, str]:
        return self.selector, self.tag, self.event_id


class ReportedDecision(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """One report of a decision, with the labels found beside it."""

    pick: Pick
    labels: tuple[ReceivedLabel, ...] = ()
    trace_id: bytes = b""  # the trace that made the report, and may revise it
    repeated: float = 0.0  # when it last came again
    details: Decision | None = None  # what the counts do not need, and an export does


class Gold(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    wrong: bool
    target: str | None  # None when a bare `wrong` left it unknown
    mistaken_for: str | None
    received: float
    delayed: bool = False
    delay: float = 0.0
    corrected: bool = False
    respelt: bool = False  # it is right only if the target is another spelling of the pick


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
    stated: Target | None = None  # the target as gold gave it, or else as feedback did
    judge_name: str | None = None
    asked: bool = False
    run_gold: Gold | None = None
    run_asked: bool = False
    stop_wrong: bool | None = None
    of_part: bool = False


class Outcome(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    pick: Pick
    labels: MergedLabels | None = None
    epoch: float = 0.0  # the series' last reset, when this was entered in its counts

    @property
    def is_idle(self) -> bool:
        """Whether it is a run with no pick of which nothing else is known."""
        run = self.pick.summary
        return run is not None and run.is_pickless and not run.failed and self.labels is None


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
    target: Target | None = None


def standing_like(pick: Pick, other: Pick) -> Pick:
    """A pick with another's standing in its run."""
    return replace(
        pick,
        run_length=other.run_length,
        is_drawn=other.is_drawn,
        is_first=other.is_first,
        run_start=other.run_start,
        steps=other.steps,
        summary=other.summary,
        run_is_labelled=other.run_is_labelled,
    )


def meant_for(selector: str | None, service: str | None, kind: Kind | None) -> str:
    """The likeliest selector of a decision that a trace did not make."""
    return selector_of(Origin(service, selector), kind or "tool")


def could_own(selector: str, named: str | None, service: str | None, kind: Kind | None) -> bool:
    """Whether a decision that a trace did not make might have been this selector's."""
    if named is not None:
        return selector == named
    prefix, _, own_kind = selector.rpartition("/")
    if own_kind not in KINDS or service is None:
        return True
    return prefix == service and (kind is None or selector == selector_of(Origin(service), kind))
