"""Errors whose message is meant for the user."""


class PickwatchError(Exception):
    """Shown as one line, without a traceback."""


class BadInputError(PickwatchError, ValueError):
    """The input is at fault, so sending it again cannot help."""


class TooLargeError(BadInputError):
    """The input is past a stated limit."""


class UnauthorizedError(PickwatchError):
    """The request lacks the right token."""


class UnavailableError(PickwatchError):
    """Nothing was stored, and the same input may succeed later."""
