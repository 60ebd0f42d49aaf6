"""Input that could not be stored may hold the labels that would change a verdict."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec

from pickwatch.events.errors import UnavailableError
from pickwatch.monitor.batch import Batch

_MOST_AWAITED = 10_000
_encode = msgspec.msgpack.Encoder(enc_hook=str).encode


class RefusedInput:
    """A doubt that ends once all that was refused has come again.

    A client may give up, or send it in other batches, so it also lapses when nothing is refused for a while.
    """

    def __init__(self, lapse_seconds: float) -> None:
        self._lapse_seconds = lapse_seconds
        self.doubt: str | None = None
        self.has_stored_since = False
        self._quiet_since: float | None = None
        self._awaited: set[int] = set()

    @contextmanager
    def storing(self, batches: Sequence[Batch]) -> Iterator[None]:
        try:
            yield
        except UnavailableError as error:
            self._quiet_since, self.has_stored_since = None, False
            self.doubt = f"input could not be stored ({error.__cause__ or error}), and has yet to come again"
            if len(self._awaited) < _MOST_AWAITED:
                self._awaited.update(map(_fingerprint, batches))
            raise
        if self.doubt:
            self.has_stored_since = True
            if len(self._awaited) < _MOST_AWAITED:  # or some were not noted
                self._awaited.difference_update(map(_fingerprint, batches))
            if not self._awaited:
                self.doubt = None

    def lapse(self, now: float) -> None:
        """The time counts from the first call after a refusal."""
        since = self._quiet_since = now if self._quiet_since is None else self._quiet_since
        if self.doubt and abs(now - since) >= self._lapse_seconds:
            self.doubt, self._awaited = None, set()


def _fingerprint(batch: Batch) -> int:
    """Spans count by their ids alone, since the stages write the time of receipt on their facts."""
    traces, labels = (batch.reading.traces, batch.reading.labels) if batch.reading else ((), ())
    spans = [(trace.trace_id, [span.span_id for span in trace.spans]) for trace in traces]
    return hash(_encode((spans, labels, batch.decisions, batch.labels)))
