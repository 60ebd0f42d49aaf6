"""The settings that decide a verdict."""

import math
import re
from dataclasses import dataclass
from typing import Literal, Self, get_args

from pickwatch.events.errors import BadInputError
from pickwatch.events.links import check_link

_SECONDS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1, "ms": 0.001}
_PART = r"(\d+(?:\.\d+)?)(d|h|ms|m|s)"


class Duration(float):
    """Seconds, given as a number or as text such as "90s" or "1h30m"."""

    def __new__(cls, value: str | float) -> Self:
        if isinstance(value, str) and re.fullmatch(f"(?:{_PART})+", value):
            value = sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(_PART, value))
        try:
            seconds = super().__new__(cls, value)
        except ValueError:
            raise BadInputError(f"{value!r} is not a duration such as 30s, 15m, 1h or 7d") from None
        if not 0 <= seconds < math.inf:
            raise BadInputError(f"a duration must be finite and not negative, not {value!r}")
        return seconds

    def __str__(self) -> str:
        unit = next((unit for unit in "dhm" if self >= _SECONDS[unit]), "s")
        return f"{self / _SECONDS[unit]:.3g}{unit}"


HOUR, DAY, WEEK = map(Duration, ("1h", "1d", "7d"))


# What can be wrong with the evidence, or can block beside ε. docs/reference/verdicts.md describes each.
Objection = Literal[
    "anchor", "baseline", "coverage", "drift", "failed_runs", "late_labels", "loops", "lost_picks", "names",
    "refused", "runs", "sample", "sampling", "shortlist", "skipped", "slices", "stale", "steps", "success",
    "targets", "tool_errors", "traffic", "unlabelled", "unmatched", "upgrade", "wrong_runs",
]  # fmt: skip
# The guards on whole runs that have a tolerance.
RunGuard = Literal[
    "success", "failed_runs", "wrong_runs", "tool_errors", "steps", "endings", "repeats", "loops"
]


@dataclass(frozen=True, kw_only=True)
class Rules:
    baseline: str | None = None
    """The tag to compare with. By default, the tag that was busiest just before each new one began."""
    delta: float = 0.02
    """The largest rise in ε that may ship."""
    alpha: float = 0.05
    """One minus the confidence. Half of it bounds a wrong ALLOW, and half a wrong BLOCK."""
    max_eps: float | None = None
    """A fixed ceiling on ε, which needs no baseline."""
    forced_tol: float = 0.02
    """The largest fall in forced accuracy that may ship."""
    min_coverage: float = 0.5
    """The least share of its picks that a version which defers must accept."""
    defer_cost: float = 0.2
    """What a deferral costs, where a wrong pick costs 1."""
    paired: tuple[str, ...] = ()
    """Selectors that replay a probe set, and so are compared query by query. "*" names them all."""
    renamed: tuple[str, ...] = ()
    """A tool that has a new name, as OLD=NEW. In a paired comparison the two are then the same pick."""
    block_regressed_targets: bool = False
    """BLOCK when any one target got worse, and not only by 25 points or more."""
    trust: tuple[str, ...] = ()
    """Overrule one kind of objection for one selector, as SELECTOR:KIND. The selector "*" names them all."""
    tolerance: tuple[str, ...] = ()
    """The share of runs that one guard lets change, as GUARD=SHARE, as in failed_runs=0.01. By default δ."""
    link: str | None = None
    """The address of a trace, with {trace_id}, {span_id} or {event_id} in it, for the examples."""
    label_wait: Duration = HOUR
    """How long a label may take to follow its decision."""
    stale_after: Duration = DAY
    """An ALLOW with no new gold label for this long falls back to NEED MORE DATA."""
    retention: Duration = WEEK
    """How long a decision can be labelled or corrected. Counts are kept for good."""
    max_series: int = 5_000
    """How many pairs of selector and tag may be live. Past that, a fifth as many are kept for busy tags."""

    def __post_init__(self) -> None:
        for name in ("label_wait", "stale_after", "retention"):
            object.__setattr__(self, name, Duration(getattr(self, name)))
        for name in ("paired", "renamed", "trust", "tolerance"):
            value = getattr(self, name)
            object.__setattr__(self, name, (value,) if isinstance(value, str) else tuple(value))
        self._check_entries()
        if self.link is not None:
            check_link(self.link)
        self._check_numbers()

    def _check_entries(self) -> None:
        for entry in self.tolerance:
            guard, _, share = entry.partition("=")
            if guard not in get_args(RunGuard) or not re.fullmatch(r"0|0?\.\d+", share):
                guards = ", ".join(get_args(RunGuard))
                raise BadInputError(f"tolerance takes GUARD=SHARE, not {entry!r}. The guards are {guards}")
        for entry in self.renamed:
            if not re.fullmatch(r"[^=]+=[^=]+", entry):
                raise BadInputError(f"renamed takes OLD=NEW, not {entry!r}")
        for entry in self.trust:
            selector, _, kind = entry.rpartition(":")
            if not selector or kind not in get_args(Objection):
                kinds = ", ".join(get_args(Objection))
                raise BadInputError(f"trust takes SELECTOR:KIND, not {entry!r}. The kinds are {kinds}")

    def _check_numbers(self) -> None:
        for name in ("delta", "alpha", "max_eps", "forced_tol", "min_coverage", "defer_cost"):
            value, is_tolerance = getattr(self, name), name not in ("alpha", "max_eps")
            if value is not None and not (0 < value < 1 or (is_tolerance and value == 0)):
                raise BadInputError(f"{name} must be between 0 and 1 (0.02 is two points), not {value}")
        if self.retention <= self.label_wait:
            raise BadInputError(f"retention ({self.retention}) must exceed label_wait ({self.label_wait})")
        if self.max_series < 1:
            raise BadInputError(f"max_series must be at least 1, not {self.max_series}")

    @property
    def new_names(self) -> dict[str, str]:
        return {old.strip(): new.strip() for old, new in (entry.split("=") for entry in self.renamed)}

    def tolerance_of(self, guard: RunGuard) -> float:
        shares = dict(entry.split("=") for entry in self.tolerance)
        return float(shares.get(guard, self.delta))

    def pairs(self, selector: str) -> bool:
        return selector in self.paired or "*" in self.paired

    def matches_times(self, selector: str) -> bool:
        """Whether only decisions made at like times are compared."""
        return not (self.pairs(selector) or self.trusts(selector, "traffic"))

    def trusts(self, selector: str, kind: Objection) -> bool:
        return f"{selector}:{kind}" in self.trust or f"*:{kind}" in self.trust
