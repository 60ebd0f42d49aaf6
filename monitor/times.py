"""When something counts as having happened."""


def clamped(ts: float | None, received: float) -> float:
    """The time of a record: its own, unless it has none or one in the future."""
    return ts if ts is not None and 0 < ts < received else received


def tick_of(ts: float) -> int:
    """The end of the second that holds a time."""
    return int(ts) + 1
