"""All that a verdict depends on. The modules here read it from the counters of a tag and its baseline."""

import math
from collections.abc import Mapping
from operator import add
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from pickwatch.estimators.counts import Counts, Judged, Pairs
from pickwatch.estimators.sequential.drift import Drift
from pickwatch.estimators.verdict import Mode
from pickwatch.events.model import Disagreement
from pickwatch.monitor.config import Rules

NO_JUDGE = Judged()
EXAMPLES_SHOWN = 3  # of one confusion
LARGE_RISE = 0.25  # in one target's rate of wrong picks
# Which decisions have gold labels: nearly all, those that `sample` asked for, or the user's own sample.
Design = Literal["complete", "asked", "sample"]
# What stands for a run: the pick that a hash drew, its first pick, or the run as a whole.
Basis = Literal["drawn", "first", "whole"]


class TimeRange(Struct, frozen=True, gc=False):
    """Decisions after `since` and up to `until` count. A label that must wait counts up to the watermark."""

    since: float = 0.0
    until: float = math.inf
    watermark: float = math.inf
    gold_waits: bool = False  # some of the selector's gold comes late, so all of it waits


ALWAYS = TimeRange()


class Deferrals(Struct, frozen=True, gc=False):
    """What a tag passed on: of the decisions that stand for their units, those deferred or shortlisted."""

    units: Counts = Counts()  # with the deferred ones as `wrong`
    shortlists: Counts = Counts()  # those with a gold target, and as `wrong` those that lack it
    listed: int = 0  # decisions with a shortlist
    names: int = 0  # on all of those together
    spare: int = 0  # names beyond the first, on the shortlists that stand in place of a pick

    def __add__(self, other: "Deferrals") -> "Deferrals":
        return Deferrals(*map(add, astuple(self), astuple(other)))

    @property
    def coverage(self) -> float | None:
        return None if self.units.rate is None else 1 - self.units.rate

    @property
    def recall(self) -> float | None:
        return None if self.shortlists.rate is None else 1 - self.shortlists.rate

    @property
    def shortlist_size(self) -> float | None:
        return self.names / self.listed if self.listed else None


class Runs(Struct, frozen=True, gc=False):
    """How one tag's runs went. In each pair of counts, `wrong` is the bad outcome."""

    lengths: Mapping[int, int] = {}  # how many runs had each number of picks
    repeats: Mapping[int, int] = {}  # and each number of repeated picks
    loops: Mapping[int, int] = {}  # the same, less the runs that gold calls right
    endings: Mapping[str, int] = {}
    tasks: Counts = Counts()
    failed: Counts = Counts()
    tool_errors: Counts = Counts()
    pickless: Counts = Counts()
    stops: Counts = Counts()
    gold: Counts = Counts()  # empty unless it is a fair sample of the runs
    missing: int = 0
    unanswered: int = 0
    stated: int = 0  # gold labels that are on the run itself, and so judge its stop too
    sheet: Counts = Counts()  # those that `sample` asked for
    open_rows: int = 0
    due: int = 0  # the runs that could have an outcome, up to the latest that has one
    settled_tasks: Counts = Counts()  # the outcomes of runs that are older than the label wait
    of_part: int = 0  # runs whose labels are only on a part of them
    pickless_tasks: Counts = Counts()  # those of `tasks` that made no pick
    pickless_gold: int = 0  # how many of `gold` made none
    pickless_rows: int = 0  # and of `sheet`

    @property
    def n(self) -> int:
        return sum(self.lengths.values())

    @property
    def steps(self) -> float | None:
        return sum(length * n for length, n in self.lengths.items()) / self.n if self.n else None


class ToolChange(Struct, frozen=True, omit_defaults=True, gc=False):
    """`since` is set for a change within the tag. The rest is what gold labels lay at its door."""

    tool: str
    change: Literal["added", "removed", "reworded"]
    since: float | None = None
    took: int = 0  # queries that needed another tool
    took_from: str | None = None  # the tool that most of them needed
    took_most: int = 0
    lost: int = 0  # queries that needed it
    share_of_rise: float | None = None


class Example(Struct, frozen=True, omit_defaults=True, gc=False):
    """One wrong pick to look at."""

    target: str
    chosen: str
    event_id: str | None = None
    trace_id: str | None = None
    query_id: str | None = None
    link: str | None = None

    @property
    def reference(self) -> str:
        return self.trace_id or self.query_id or self.event_id or ""


class Arm(Struct, frozen=True, gc=False):
    """One tag's part in a comparison."""

    tag: str
    gold: Counts
    design: Design = "complete"
    held: int = 0  # gold labels that wait for the slower ones around them
    missing: int = 0  # decisions that should have a gold label by the design, and have none
    unanswered: int = 0  # those of them that `sample` asked for
    bias: str | None = None  # what is known to tell the labelled decisions from the rest
    judged: Judged = NO_JUDGE  # the scores that may stand in for gold labels
    scored: Judged = NO_JUDGE  # all of them
    targets: Mapping[str, Counts] = {}
    labelled_picks: Mapping[str, int] = {}
    set_aside: Mapping[str, int] = {}  # gold labels whose target could not be picked, by that target
    probes: Mapping[str, Counts] = {}  # forced runs, with failures as `wrong`
    held_probes: int = 0
    slices: Mapping[str, Counts] = {}
    unlabelled: int = 0  # whether or not the design calls for a label
    unmatched: int = 0
    mixed_sampling: bool = False
    deferrals: Deferrals = Deferrals()


class Subset(Struct, frozen=True, gc=False):
    """The gold labels of the baseline and of the candidate on a part of the traffic."""

    before: Counts
    after: Counts


class Split(Struct, frozen=True, gc=False):
    """The runs in a conversation of the baseline and of the candidate, and what else each verdict needs."""

    before: float
    after: float
    to_allow: Subset
    to_block: Subset
    may_be_routing: bool  # the tag with the shorter conversations also has clearly fewer


class FirstPart(Struct, frozen=True, gc=False):
    """The first queries of a fixed order. `skipped` is how the baseline did on those that were left out."""

    pairs: Pairs = Pairs()
    unanswered: int = 0  # the disagreements among the pairs that have no answer
    skipped: Counts = Counts()
    relies_on_sample: bool = False  # it begins with the user's own labels, so those must be a random sample
    costs: Pairs = Pairs()  # as `pairs`, with a deferral as a part of a wrong pick
    harms: tuple[Pairs, ...] = ()  # to replayed runs: missed steps or loops, needless calls, a new tool


class LostTool(Struct, frozen=True, gc=False):
    """The baseline's picks of a tool, those that the candidate lost, and the open queries of those."""

    picks: int
    lost: int
    open: tuple[str, ...]
    to_clear: int  # the fewest answers that could show that it still works
    missing: int = 0  # of the lost ones, those where the candidate shows no decision


class Pairing(Struct, frozen=True, gc=False):
    """Two tags on the queries that both were given.

    `gold` and `before` hold only labels that are a sample of the traffic, and so say what ε is.
    """

    gold: Pairs
    before: Counts
    targets: Mapping[str, Pairs] = {}
    probes: Pairs = Pairs()
    whole: FirstPart = FirstPart()
    first_parts: tuple[FirstPart, ...] = ()
    sample: FirstPart | None = None
    answered: Pairs = Pairs()  # up to the first open disagreement
    disagreements: int = 0
    open: tuple[Disagreement, ...] = ()
    unsure: int = 0  # pairs that pick alike and lack labels, where labels tell such pairs apart
    looks_chosen: bool = False  # the decisions' own labels go by where the versions disagree
    alike: Counts = Counts()  # the pairs that pick alike and have a target
    deferred: Counts = Counts()  # the answered ones that only the candidate defers, and the baseline's errors
    has_picks: bool = True
    confusions: Mapping[tuple[str, str, int], int] = {}  # the broken pairs, by target, pick and later step
    examples: tuple[Example, ...] = ()  # of those
    slices: Mapping[str, Pairs] = {}  # the disagreements that have an answer
    at_risk: Mapping[str, LostTool] = {}
    set_aside: Mapping[str, int] = {}  # answers that settle nothing, by their target

    @property
    def after(self) -> Counts:
        return Counts(self.before.n, self.before.wrong + self.gold.broken - self.gold.fixed)


class Anchor(Struct, frozen=True, gc=False):
    """An earlier version, and what the changes from each version to the next since then add up to."""

    tag: str
    gold: Counts
    steps: float
    pooled_steps: float = 0.0  # the same, with each step weighted by its labels


class VerdictInput(Struct, frozen=True, gc=False, kw_only=True):
    """`candidate` and `baseline` are matched in time. `own` is the candidate over its whole life."""

    rules: Rules
    selector: str = ""
    own: Arm
    candidate: Arm
    baseline: Arm | None
    mode: Mode = "anytime"
    pairing: Pairing | None = None  # set when the selector is paired
    is_baseline: bool = False
    matched_by: Literal["overlap", "hours"] | None = "overlap"
    basis: Basis = "drawn"
    selectors: int = 1  # how many of the tag's selectors could block it
    old_candidates: frozenset[str] = frozenset()  # the candidate's probed targets that the baseline had too
    shared_targets: Subset | None = None  # set where the mix of targets differs
    split: Split | None = None  # set where the conversations of the two are unlike in length
    since_upgrade: Subset | None = None  # set where some evidence was chosen by an earlier release's rules
    fewer_close_calls: float = 0.0  # among the accepted picks, as a share. Set where pairs have no sample.
    lost_picks: Mapping[str, float] = {}  # the share of its picks that a tool has lost
    lost_per_run: Mapping[str, float] = {}  # how many picks that is, in each of the baseline's runs
    runs: tuple[Runs, Runs] = (Runs(), Runs())  # the baseline's and the candidate's, matched in time
    tool_changes: tuple[ToolChange, ...] = ()
    drift: Drift | None = None
    since_drift: Subset | None = None  # set where the baseline saw like traffic meanwhile
    anchor: Anchor | None = None
    since_anchor: tuple[str, Pairing] | None = None  # in its place, where pairs have no sample of labels
    wrong_label_delay: float = 0.0  # above 0 while wrong labels are measurably late and some may be missing
    stale: bool = False
    refused: tuple[str, ...] = ()  # the tag's other selectors that were turned away at the limit on series
    silent: tuple[str, ...] = ()  # the baseline's other selectors in this service, which the tag never uses
    violations: int = 0
    # How many more decisions of the candidate and of the baseline could ever be labelled and compared.
    room: tuple[float, float] = (math.inf, math.inf)

    @property
    def arms(self) -> list[Arm]:
        return [self.candidate] if self.baseline is None else [self.candidate, self.baseline]

    @property
    def needs_sample(self) -> bool:
        """Whether the gold labels must be a sample of the traffic. Pairs need none, but a ceiling does."""
        return self.pairing is None or self.rules.max_eps is not None

    @property
    def compared(self) -> tuple[Counts, Counts]:
        """The gold labels of the baseline and of the candidate on which they are compared."""
        if self.pairing is not None:
            return self.pairing.before, self.pairing.after
        return self.baseline.gold if self.baseline else Counts(), self.candidate.gold

    @property
    def probes(self) -> tuple[Counts, Counts]:
        """The forced runs of the baseline and of the candidate, on the candidates that the baseline had."""
        before = sum(self.baseline.probes.values(), Counts()) if self.baseline else Counts()
        return before, sum((self.candidate.probes[name] for name in self.old_candidates), Counts())
