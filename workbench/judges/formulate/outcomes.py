"""How a run can end."""

from enum import IntEnum

from pickwatch.events.errors import PickwatchError


class Exit(IntEnum):
    """Where several apply, the order is 6, 4, 3, 2, 5, 1, 0."""

    CLEAN = 0
    FINDING = 1
    USAGE = 2
    BAD_DATA = 3
    EMPTY = 4
    EXPECTATION_FAILED = 5
    UNREACHABLE = 6
    CRASHED = 70


class UsageError(PickwatchError):
    """The options are at fault, and not the files."""


class EmptyScanError(PickwatchError):
    """There is nothing to measure, which must not pass for a clean result."""


class ServiceError(PickwatchError):
    """The live service gave no usable answer."""
