"""What the estimators take and give: counts that add up, intervals and verdicts."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Judge scores are rounded to tenths, which keeps the state a histogram and costs under 1% of the correlation.
JUDGE_LEVELS = 11
_NO_SCORES = (0,) * JUDGE_LEVELS


class Verdict(StrEnum):
    ALLOW = "ALLOW"
    BLOCK = "BLOCK"
    NEED_MORE_DATA = "NEED MORE DATA"


@dataclass(frozen=True, slots=True)
class Interval:
    estimate: float
    lo: float
    hi: float

    def shifted(self, by: float) -> "Interval":
        return Interval(self.estimate + by, self.lo + by, self.hi + by)

    def negated(self) -> "Interval":
        return Interval(0.0 - self.estimate, 0.0 - self.hi, 0.0 - self.lo)


@dataclass(frozen=True, slots=True)
class Counts:
    """`n` labelled decisions, of which `wrong` were wrong."""

    n: int = 0
    wrong: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.wrong <= self.n:
            raise ValueError(f"wrong must be between 0 and n, but wrong={self.wrong} and n={self.n}")

    @classmethod
    def of(cls, flags: "NDArray[Any]") -> "Counts":
        """From one flag for each decision, true or 1 where it counts."""
        return cls(len(flags), int(flags.sum()))

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.n + other.n, self.wrong + other.wrong)

    @property
    def rate(self) -> float | None:
        return self.wrong / self.n if self.n else None


@dataclass(frozen=True, slots=True)
class Pairs:
    """`n` queries put to both versions: `broken` went from right to wrong, and `fixed` the other way."""

    n: int = 0
    broken: int = 0
    fixed: int = 0

    def __post_init__(self) -> None:
        if min(self.broken, self.fixed) < 0 or self.broken + self.fixed > self.n:
            raise ValueError(f"broken and fixed must be at least 0 and add up to at most n, unlike {self}")

    def __add__(self, other: "Pairs") -> "Pairs":
        return Pairs(self.n + other.n, self.broken + other.broken, self.fixed + other.fixed)


@dataclass(frozen=True, slots=True)
class Judged:
    """Decisions that have a judge's score, counted by `judge_level` and by what their gold label says."""

    gold_right: tuple[int, ...] = _NO_SCORES
    gold_wrong: tuple[int, ...] = _NO_SCORES
    judge_only: tuple[int, ...] = _NO_SCORES

    def __post_init__(self) -> None:
        for histogram in (self.gold_right, self.gold_wrong, self.judge_only):
            if len(histogram) != JUDGE_LEVELS or min(histogram) < 0:
                raise ValueError(f"a histogram needs {JUDGE_LEVELS} counts of 0 or more, not {histogram}")

    @property
    def gold(self) -> Counts:
        return Counts(sum(self.gold_right) + sum(self.gold_wrong), sum(self.gold_wrong))


def rise(before: Counts, after: Counts) -> float:
    """The change in rate, or 0 if either has none."""
    return 0.0 if before.rate is None or after.rate is None else after.rate - before.rate


def judge_level(judge_wrong: float) -> int:
    if not 0 <= judge_wrong <= 1:
        raise ValueError(f"judge_wrong must be between 0 and 1, not {judge_wrong}")
    return round(judge_wrong * (JUDGE_LEVELS - 1))


def check_alpha(alpha: float) -> None:
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must be above 0 and below 1, not {alpha}")


def check_share(name: str, value: float) -> None:
    if not 0 <= value < 1:
        raise ValueError(f"{name} must be at least 0 and below 1 (0.02 is two points), not {value}")
