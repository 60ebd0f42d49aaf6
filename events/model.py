"""The two records of selection/v1: a decision, and a label that says how it went."""

import sys
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

from pickwatch.events.names import respelt

# Far above any tool name or document path, and small enough that names cannot fill memory or /metrics.
MAX_NAME_LENGTH = 2048
MAX_PICKLESS_RUNS = 1_000  # on one line
TOGETHER = " + "  # between parallel calls that are all needed
MAX_SLICES = 10  # of one decision
UNTAGGED = "untagged"
DEFAULT_SELECTOR = "default"
PULLED = "pickwatch-pull:"  # begins the origin of a label that is an annotation in Phoenix or Langfuse
# How people write the target of a query for which nothing should be picked.
NO_PICK_WORDS = frozenset(("(nothing)", "nothing", "none", "(none)", "no tool", "no_tool"))
# Among the picks that are judged, these stand for a deferral, and begin a shortlist.
DEFERRED, SHORTLIST = "(deferred)", "(shortlist)"
THEN = " → "  # between the steps that a run should take

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
TraceId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
SpanId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")]
Probability = Annotated[float, Meta(ge=0, le=1)]
Score = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
Timestamp = Annotated[float, Meta(ge=0, le=sys.float_info.max)]
Target = Name | tuple[Name, ...]
Kind = Literal["tool", "handoff", "retrieval", "rerank", "route"]
LabelSource = Literal["gold", "feedback"]
KINDS: tuple[Kind, ...] = get_args(Kind)


class Label(Struct, frozen=True, omit_defaults=True, gc=False):
    """What is known of a decision, which it names by `event_id`, or by `trace_id` and perhaps `span_id`.

    With only a `query_id`, it gives that query's target for every tag.
    """

    event_id: Name | None = None
    trace_id: TraceId | None = None
    span_id: SpanId | None = None
    response_id: Name | None = None
    query_id: Name | None = None
    selector: Name | None = None
    tag: Name | None = None
    kind: Kind | None = None
    asked: bool = False  # `sample` drew the decision, which is all that such a label says
    origin: Name | None = None  # the sheet or the annotation that it came from
    withdrawn: bool = False  # it takes back the labels of its origin that are no later than itself
    ts: Timestamp | None = None
    label_source: LabelSource | None = None
    judge_name: Name | None = None
    of_part: bool = False  # what it says of a run is known only of a part, such as a sub-agent's
    target: Target | None = None
    wrong: bool | None = None
    judge_wrong: Probability | None = None
    routed_ok: bool | None = None
    forced_ok: bool | None = None
    run_wrong: bool | None = None  # some step of the decision's run was wrong, or it stopped too soon
    stop_wrong: bool | None = None  # the run should have gone on where it gave its closing answer


# What a label says. The fields before them name its decision, its time and its source.
LABEL_VALUES = Label.__struct_fields__[Label.__struct_fields__.index("target") :]


class WrongStep(Struct, frozen=True, omit_defaults=True, gc=False):
    """Where a run first went wrong, from 1. In all, it `missed` some steps and made some `extra` calls."""

    step: Annotated[int, Meta(ge=1, le=2**53)]
    target: Name
    chosen: Name
    missed: Annotated[int, Meta(ge=0, le=2**53)] = 0
    extra: Annotated[int, Meta(ge=0, le=2**53)] = 0


class Trajectory(Struct, frozen=True, omit_defaults=True, gc=False):
    """The picks of each response in a replayed run. With `expected`, its label speaks for all of them."""

    picks: tuple[tuple[Name, ...], ...]
    expected: Name | None = None
    wrong_step: WrongStep | None = None

    @property
    def repeats(self) -> int:
        """The picks that repeat an earlier one, beyond as many as there are steps."""
        steps = self.expected.count(THEN) + 1 if self.expected else 0
        return max(len(self.picks) - max(len(set(self.picks)), steps), 0)


class FailedRun(Struct, frozen=True, omit_defaults=True, gc=False):
    """A run that ended in an error before any pick."""

    trace_id: TraceId
    ts: Timestamp | None = None
    conversation_id: Name | None = None
    query_id: Name | None = None


class Decision(Struct, frozen=True, omit_defaults=True, gc=False):
    """One pick by a selector. `chosen` is None when it abstained."""

    chosen: Name | None
    pool_size: Annotated[int, Meta(ge=0, le=2**53)] | None = None
    target: Target | None = None
    routed_ok: bool | None = None
    forced_ok: bool | None = None
    scores: dict[Name, Score] | None = None
    tag: Name | None = None
    event_id: Name | None = None
    query_id: Name | None = None
    judge_wrong: Probability | None = None
    selector: Name | None = None
    kind: Kind | None = None
    ts: Timestamp | None = None
    trace_id: TraceId | None = None
    span_id: SpanId | None = None
    conversation_id: Name | None = None
    also_chosen: tuple[Name, ...] = ()
    forced: bool = False
    wrong: bool | None = None
    label_source: LabelSource | None = None
    required: Target | None = None
    forbidden: Target | None = None
    unmatched: bool = False  # no decision at all: a run that had a target and showed no pick
    sample_rate: Probability | None = None  # the share of traces that its sampler kept
    judge_name: Name | None = None
    signals: dict[Name, Score] | None = None  # measured signs of whether the pick is right
    agent: Name | None = None  # which of several agents picked
    slices: dict[Name, Name] | None = None
    tool_digests: dict[Name, str] | None = None  # the tools on offer, each with a digest of its definition
    tool_error: bool = False
    run_failed: bool = False
    run_wrong: bool | None = None
    stop_wrong: bool | None = None
    of_part: bool = False
    pickless: bool = False  # with `unmatched`: a run that ended with no pick, whatever it should have done
    # Other runs of its series that made no pick: how many, and apart from those the ones that failed.
    pickless_runs: Annotated[int, Meta(ge=0, le=MAX_PICKLESS_RUNS)] = 0
    pickless_failures: tuple[FailedRun, ...] = ()
    deferred: bool = False  # it was left to someone else, and `chosen` is at most a suggestion
    shortlist: tuple[Name, ...] = ()
    trajectory: Trajectory | None = None
    asked: bool = False  # `sample` drew it, as an export says

    @property
    def violates(self) -> bool:
        """Whether the selector left out something required, or picked something forbidden."""
        if self.forced or self.deferred or not (self.required or self.forbidden):
            return False
        picks, required, forbidden = (
            set(self.picks or self.shortlist),
            self.required or (),
            self.forbidden or (),
        )
        return not (picks.issuperset(acceptable(required)) and picks.isdisjoint(acceptable(forbidden)))

    @property
    def picks(self) -> tuple[str, ...]:
        return self.also_chosen if self.chosen is None else (self.chosen, *self.also_chosen)

    @property
    def judged_picks(self) -> tuple[str, ...]:
        """What a target is held against: the picks, or else a deferral or a shortlist."""
        if self.deferred:
            return (DEFERRED,)
        return self.picks or ((SHORTLIST, *self.shortlist) if self.shortlist else ())

    @property
    def gold_wrong(self) -> bool | None:
        """Whether it counts as wrong in ε; None if it is forced, deferred, or has no gold label."""
        if self.forced or self.deferred or self.unmatched or self.label_source == "feedback":
            return None
        if self.target is None:
            return self.wrong
        picks = self.judged_picks
        return self.wrong or misses(picks, respelt(acceptable(self.target), picks))


class Disagreement(Struct, frozen=True, omit_defaults=True, gc=False):
    """A query on which two versions picked differently. The other ids are those of the candidate's pick."""

    query_id: str
    before: tuple[str, ...]
    after: tuple[str, ...]
    event_id: str = ""
    trace_id: str | None = None
    selector: str | None = None


def acceptable(target: Target) -> tuple[str, ...]:
    return (target,) if isinstance(target, str) else target


def misses(picks: tuple[str, ...], target: Target) -> bool:
    """Whether any pick is outside the target, or nothing was picked when something should have been.

    A deferral misses nothing, and a shortlist only if it holds none of the target.
    It takes both calls to meet the name `a + b`.
    """
    names = acceptable(target)
    if picks:
        if picks[0] == SHORTLIST:
            return {*picks}.isdisjoint(names) and misses((), names)
        is_outside = picks[0] != DEFERRED and bool({*picks}.difference(names))
        return is_outside and not (
            len(picks) > 1 and any({*picks} == {*each.split(TOGETHER)} for each in names)
        )
    return bool(names) and NO_PICK_WORDS.isdisjoint(map(str.lower, names))


def target_name(target: Target) -> str:
    """One name for a target, under which results by skill are grouped."""
    return " | ".join(sorted(set(acceptable(target))))[:MAX_NAME_LENGTH] or "(nothing)"
