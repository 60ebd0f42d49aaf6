"""Asks a running sidecar whether a tag may ship."""

import time
from collections.abc import Callable

from pickwatch.collector.client.sidecar import Client
from pickwatch.estimators.counts import Verdict
from pickwatch.events.errors import BadInputError, UnavailableError
from pickwatch.monitor.verdicts.status import SeriesStatus

# The sidecar's status is at most this far behind what it has acknowledged.
_PAUSE_SECONDS = 2.0


def await_verdict(
    client: Client,
    tag: str,
    *,
    selector: str | None = None,
    baseline: str | None = None,
    patience: float = 0.0,
    on_wait: Callable[[str], None] = lambda _: None,
) -> SeriesStatus:
    """The first ALLOW or BLOCK, or else the status once `patience` seconds are up.

    A sidecar that does not answer is waited for too. `on_wait` is told why, whenever the reason changes.
    """
    # An unset shell variable gives a blank, which the sidecar would take as leave to choose for itself.
    if "" in (tag, selector, baseline):
        raise BadInputError("a tag, selector or baseline cannot be empty")
    deadline, said = time.monotonic() + patience, None
    while True:
        is_last_try = time.monotonic() >= deadline
        try:
            status = client.verdict(tag, selector, baseline)
            if is_last_try or status.decision is not Verdict.NEED_MORE_DATA:
                return status
            reason = status.reason
        except UnavailableError as error:
            if is_last_try:
                raise
            reason = str(error)
        if reason != said:
            on_wait(said := reason)
        time.sleep(max(min(_PAUSE_SECONDS, deadline - time.monotonic()), 0))
