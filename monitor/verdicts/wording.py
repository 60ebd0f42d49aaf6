"""How figures and names are written in a reason."""

from collections.abc import Sequence
from datetime import UTC, datetime

from pickwatch.estimators.counts import Interval

_NAMES_SHOWN = 3


def percent(share: float) -> str:
    return f"{share:.1%}" if share == 0 or share >= 0.01 else f"{share:.2%}"


def points(change: float) -> str:
    return f"{change * 100:.3g} points"


def change_in_points(change: Interval) -> str:
    return f"{change.estimate * 100:+.2f} points ({change.lo * 100:+.2f} to {change.hi * 100:+.2f})"


def rate_in_percent(rate: Interval) -> str:
    return f"{percent(rate.estimate)} ({percent(rate.lo)} to {percent(rate.hi)})"


def moment(ts: float) -> str:
    return f"{datetime.fromtimestamp(ts, UTC):%Y-%m-%d %H:%M} UTC"


def names(items: Sequence[str]) -> str:
    rest = len(items) - _NAMES_SHOWN
    return ", ".join(items[:_NAMES_SHOWN]) + (f" and {rest} more" if rest > 0 else "")


def printable(text: str) -> str:
    """Names come from spans, so they may hold terminal escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else "\N{REPLACEMENT CHARACTER}" for char in text)
