"""What is counted. Keys are stored as msgpack arrays, so a new field goes last and has a default."""

from typing import ClassVar, Literal

from msgspec import Struct

from pickwatch.events.model import Kind

UNNAMED = ""  # no real name is empty
# Above any real tool library. A retriever's documents pass it, and their later names are not told apart.
MAX_NAMES = 2_000
JUDGE_SCALE = 1_000_000  # scores are summed as integers, which cancel exactly


class Key(Struct, frozen=True, array_like=True, gc=False):
    # Families with many keys are read only over long windows, so their old buckets are wider.
    is_coarse: ClassVar[bool] = False
    has_time: ClassVar[bool] = True


class Standing(Struct, frozen=True, array_like=True, gc=False, cache_hash=True):
    """How a decision stands for its unit: as the pick drawn from its run, the run's first, or the run."""

    drawn: bool = True
    first: bool = True
    asked: bool = False  # `sample` drew it
    by_ids: bool = False  # release 0.1 drew among the labelled decisions only
    whole: bool = False  # it is the run itself


class NamedKey(Key, frozen=True):
    """A series tells apart only so many names."""

    is_coarse = True
    counts_unnamed: ClassVar[bool] = False  # past that limit it is counted without its name, not dropped
    limit: ClassVar[int] = MAX_NAMES  # in each group
    name: str

    @property
    def group(self) -> str:
        return ""


class Selections(Key, frozen=True, tag="selections"):
    """Every decision."""


class Unlabelled(Key, frozen=True, tag="unlabelled"):
    """Unforced decisions with no gold label."""


class Lagging(Key, frozen=True, tag="lagging"):
    """Unlabelled decisions that came up to this many seconds after their date, by when they were received."""

    seconds: int


class Pickless(Key, frozen=True, tag="pickless"):
    """Runs that were reported, as events, to have a target and no pick."""


class Runs(Key, frozen=True, tag="runs"):
    """Every run of a trace, and not one for each unit."""

    has_pick: bool


class Heard(Key, frozen=True, tag="heard"):
    """Gold labels, by when they were received."""


class Total(Key, frozen=True, tag="shown"):
    """A displayed count, which includes every decision."""

    has_time = False
    what: str
    judge: str | None = None


class Confused(Key, frozen=True, tag="confusions"):
    """A wrong pick, or the first wrong step of a replayed run."""

    has_time = False
    target: str
    chosen: str
    step: int | None = None


class Example(Key, frozen=True, tag="examples"):
    """One wrong pick. Only a few of each confusion are kept: those of the latest day that hash lowest."""

    has_time = False
    target: str
    chosen: str
    day: int
    event_id: str
    trace_id: str | None


class Offered(NamedKey, frozen=True, tag="offered"):
    """The few decisions that list their tools, by each tool."""


class Listings(Key, frozen=True, tag="listings"):
    """All of those decisions."""

    is_coarse = True


class Worded(NamedKey, frozen=True, tag="worded"):
    """They again, by each definition. The name is its digest, a space and the tool."""


class Picked(NamedKey, frozen=True, tag="picks"):
    """Unforced decisions, by their first pick."""


class Feedback(Key, frozen=True, tag="feedback"):
    wrong: bool


class Margin(Key, frozen=True, tag="margins"):
    level: int


class Sampled(Key, frozen=True, tag="sampling"):
    is_coarse = True
    threshold: int


class Delay(Key, frozen=True, tag="delays"):
    """Gold labels, by how long after their decision they came."""

    is_coarse = True
    level: int
    wrong: bool
    corrected: bool


class Counted(Key, frozen=True, tag="counted"):
    """The decisions that stand for their units. Release 0.1 marked a unit of several scores `crowded`."""

    wrong: bool | None
    gold_delayed: bool
    judge_level: int | None
    judge_delayed: bool
    crowded: bool
    standing: Standing = Standing()
    judge: str | None = None


class Targeted(NamedKey, frozen=True, tag="targets"):
    """Counted decisions, by their gold target."""

    wrong: bool
    delayed: bool
    standing: Standing = Standing()


class Sliced(Targeted, frozen=True, tag="slices"):
    """Counted decisions, by each `name=value` that they have."""

    limit = 100

    @property
    def group(self) -> str:
        return self.name.partition("=")[0]


class Ended(NamedKey, frozen=True, tag="endings"):
    """Counted runs of several picks, by the last."""


class RunSign(Key, frozen=True, tag="run_signs"):
    """Counted runs, by one thing that is known of them. A row of a sheet is right, wrong or open."""

    kind: Literal[
        "length", "outcome", "pickless_outcome", "failed", "tool_error", "repeats", "loop", "stop", "stated",
        "row", "open_row", "follows", "part",
    ]  # fmt: skip
    value: int


LONE_PICK = RunSign("length", 1)


class CountedPick(NamedKey, frozen=True, tag="counted_picks"):
    labelled: bool
    standing: Standing


class Respelt(NamedKey, frozen=True, tag="respelt"):
    """Counted decisions that are right only if their target, the name, is another spelling of their pick."""

    pick: str
    standing: Standing


class Trait(Key, frozen=True, tag="traits"):
    """What else is known of counted decisions, to test whether their labels are a random sample."""

    kind: Literal["margin", "length", "outcome", "turn"]
    value: int
    labelled: bool
    standing: Standing


class Deferred(Key, frozen=True, tag="deferred"):
    """Deferred decisions that stand for their units. They are not among the `Counted`."""

    standing: Standing


class Shortlisted(Key, frozen=True, tag="shortlisted"):
    """Decisions that stand for their units and have a shortlist, which may be all that they give."""

    size: int
    lacks_target: bool | None
    is_alone: bool
    standing: Standing


class Probed(NamedKey, frozen=True, tag="probes"):
    """Counted forced runs, by their target. `wrong` means that the run failed."""

    counts_unnamed = True
    wrong: bool
    delayed: bool


class ByPoolSize(NamedKey, frozen=True, tag="pools"):
    """Results by the size of the pool, which is the name."""

    has_time = False
    counts_unnamed = True
    among: Literal["all", "counted", "probes"]
    wrong: bool | None
    routed_ok: bool | None = None
    standing: Standing = Standing()


class Unmatched(Key, frozen=True, tag="unmatched"):
    """Gold targets on traces that show no decision, by whose decision it might have been."""

    selector: str | None
    service: str | None
    kind: Kind | None


class Diverted(Unmatched, frozen=True, tag="diverted"):
    """Gold targets that went to a retrieval which they do not fit, because no tool was picked."""


class Refused(NamedKey, frozen=True, tag="refused"):
    """Decisions of a live tag for which there was no room, by their selector."""

    has_time = False
    counts_unnamed = True


class Unjoined(Key, frozen=True, tag="strays"):
    """Labels that belong to no one decision, by when they were received."""

    state: str


AnyKey = (
    Selections | Unlabelled | Pickless | Heard | Total | Confused | Picked | Margin | Sampled | Delay
    | Counted | Targeted | Probed | ByPoolSize | Unmatched | Diverted | Unjoined
    | Lagging | CountedPick | Respelt | Trait | Feedback | Refused
    | Runs | RunSign | Ended | Sliced | Example | Offered | Listings | Worded | Deferred | Shortlisted
)  # fmt: skip
