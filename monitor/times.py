"""When something counts as having happened, and how finely times and delays are told apart."""

import math
from typing import Final

MINUTE: Final = 60
HOUR: Final = 3_600
DAY: Final = 86_400
WEEK: Final = 7 * DAY
# Clocks may differ or step back by this many seconds. A time that is further ahead is wrong.
CLOCK_SLACK: Final = HOUR
_DELAY_LEVELS_PER_DOUBLING: Final = 8
_NO_DELAY: Final = -175  # the level of a millisecond


def clamped(ts: float | None, received: float) -> float:
    """The time of a record: its own, unless it has none or one in the future."""
    return ts if ts is not None and 0 < ts < received else received


def tick_of(ts: float) -> int:
    """The end of the second that holds a time."""
    return int(ts) + 1


def rounded_up(tick: float, width: int) -> int:
    return math.ceil(tick / width) * width


def delay_level(seconds: float) -> int:
    """Level 0 holds the delays just over an hour, the default wait, and each level is 9% longer."""
    if seconds <= 0.001:
        return _NO_DELAY
    return math.ceil(math.log2(seconds / HOUR) * _DELAY_LEVELS_PER_DOUBLING) - 1


def longest_delay(level: int) -> float:
    return float(HOUR * 2 ** ((level + 1) / _DELAY_LEVELS_PER_DOUBLING))
