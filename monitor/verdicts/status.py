"""What the monitor reports. What cannot be computed is None, never 0."""

from msgspec import Struct

from pickwatch.estimators.counts import Verdict
from pickwatch.monitor.verdicts.evidence import Example, ToolChange


class Confusion(Struct, frozen=True, omit_defaults=True):
    target: str
    chosen: str
    count: int
    step: int | None = None  # where it was the first wrong step of a replayed run

    @property
    def target_at_step(self) -> str:
        return self.target + self._place

    @property
    def _place(self) -> str:
        return f" at step {self.step}" if self.step else ""

    def __str__(self) -> str:
        return f"{self.chosen!r} for {self.target!r}{self._place}"


class WorseTarget(Struct, frozen=True):
    target: str
    lost_to: str | None  # the wrong pick that took the most of the rise
    eps_before: float | None = None
    eps: float | None = None


class RunFigures(Struct, frozen=True, kw_only=True):
    """Shares of the runs that are compared, but for `counted` and the mean number of `steps`."""

    counted: int
    steps: float | None
    wrong: float | None  # with a wrong step, among those that have gold on the whole or on every pick
    wrong_stop: float | None
    unsuccessful: float | None
    failed: float | None
    tool_error: float | None
    pickless: float | None
    repeating: float | None
    looping: float | None
    other_length: float | None  # how far the mix has moved from the baseline's
    other_ending: float | None


class PoolSizeRate(Struct, frozen=True):
    pool_size: int
    counted: int
    eps: float
    eps_lo: float
    eps_hi: float


class Details(Struct, frozen=True, kw_only=True):
    """What a status and a gate's result show beside the verdict. Being keyword-only, these fields go last."""

    confusions: tuple[Confusion, ...] = ()
    examples: tuple[Example, ...] = ()
    regressed_slices: tuple[str, ...] = ()
    regressed_agents: tuple[str, ...] = ()
    tool_changes: tuple[ToolChange, ...] = ()
    by_pool_size: tuple[PoolSizeRate, ...] = ()
    runs: RunFigures | None = None


class SeriesStatus(Details, frozen=True):
    """One selector and tag. The fields are described in docs/reference/api.md."""

    selector: str
    tag: str
    baseline: str | None = None
    decision: Verdict = Verdict.NEED_MORE_DATA
    reason: str = ""
    labels_needed: int | None = None
    baseline_labels_needed: int | None = None
    withheld: tuple[str, ...] = ()
    blocked_by: dict[str, str] = {}
    retired: bool = False
    idle: bool = False
    method: str | None = None
    pairs: int | None = None
    disagreements: int | None = None
    unanswered: int | None = None

    selections: int = 0
    forced: int = 0
    labelled: int = 0
    wrong: int = 0
    counted: int = 0
    held: int = 0
    unmatched: int = 0
    violations: int = 0
    coverage: float | None = None
    last_label: float | None = None

    deferred: int = 0
    pick_coverage: float | None = None
    shortlist_size: float | None = None
    shortlist_recall: float | None = None

    eps: float | None = None
    eps_lo: float | None = None
    eps_hi: float | None = None
    d_eps: float | None = None
    d_eps_lo: float | None = None
    d_eps_hi: float | None = None

    drift: bool | None = None
    drift_since: float | None = None
    drift_eps: float | None = None
    warnings: dict[str, str] = {}

    regressed_targets: tuple[str, ...] = ()
    worse_targets: tuple[WorseTarget, ...] = ()
    diagnosis: str | None = None
    routed_accuracy: float | None = None
    forced_accuracy: float | None = None
    wrong_pick_accuracy: float | None = None
    selection_effect: float | None = None
    capability_effect: float | None = None

    judged: int = 0
    judge_eps: float | None = None
    judged_wrong: int = 0
    judge_recall: float | None = None
    judge_false_block: float | None = None
    judge_ece: float | None = None
    feedback: int = 0
    feedback_wrong: int = 0


class Snapshot(Struct, frozen=True):
    series: list[SeriesStatus]
    labels: dict[str, int]  # by where each stands now
    received: dict[str, dict[str, int]]  # by item and outcome, since the process started
    delta: float
    max_eps: float | None
    time: float
    kafka_lag: int | None = None  # records that this replica has yet to read
    doubt: str | None = None  # why every ALLOW and BLOCK is withheld
    idle: int = 0  # the series that are left out
