"""Ids for the decisions of a log that has none, which stay the same when the log grows.

A line's id is its number and a digest of the log up to it, so it is the same on every machine. Two logs
that begin alike would then share their first ids. So each push marks in the sidecar where its log began
to differ from those before it and where it ended, and a log that parts from another names its first lines
after the first line that is its own.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from hashlib import blake2b

import msgspec
from msgspec.structs import replace

from pickwatch.events.identity import content_digest, numbered, unit_of
from pickwatch.events.model import Decision, Label

Held = Callable[[list[str]], Collection[str]]  # which of these event ids a sidecar has
_DIGEST_BYTES = 12
_IDS_PER_REQUEST = 5_000
_PARTED = "parted"
_encode = msgspec.json.Encoder(order="deterministic").encode


class LineIds:
    def __init__(self) -> None:
        self._running = blake2b(digest_size=_DIGEST_BYTES)
        self._digests = bytearray()
        self._length = 0
        self._first = 0  # the number of the first line with no id
        self._last = 0  # and of the last one that has no query, conversation or trace either
        self._start = 1  # the lines up to this one are named after its digest
        self._released = 0  # release 0.1 pushed the log at this length, and named every line so

    @property
    def depend_on_order(self) -> bool:
        return self._last > 0

    def add(self, decision: Decision, tidy: bytes) -> None:
        """`tidy` is what the decision says, so that line endings and spacing do not change its id."""
        self._running.update(_encode(replace(decision, signals=None)) + b"\n" if decision.signals else tidy)
        self._digests += self._running.digest()
        self._length += 1
        if decision.event_id is None:
            self._first = self._first or self._length
            self._last = self._last if unit_of(decision) else self._length

    def named(self, decisions: Iterable[Decision]) -> Iterator[Decision]:
        """The decisions that were added, each with an id."""
        seen = Counter[bytes]()
        for number, decision in enumerate(decisions, 1):
            if decision.event_id is not None:
                yield decision
            elif number > self._released and unit_of(decision):
                # Ids draw the pick that stands for a unit, so these are the ones that `gate` gives.
                seen[digest := content_digest(decision)] += 1
                yield numbered(decision, digest, seen[digest])
            else:
                yield replace(decision, event_id=self._id(max(number, self._start), number))

    def place(self, held: Held, series: object) -> list[Label]:
        """Fit the ids to the logs that a sidecar has for `series`. Returns the marks to send it first."""
        if not self._first:
            return []
        scope = blake2b(_encode(series), digest_size=4).hexdigest()
        start_mark, end_mark, grown_mark = (f"{each}-{scope}" for each in ("start", "end", "grown"))

        def latest(suffix: object = None, since: int = 1, until: int = self._length) -> int:
            """The last line whose digest the sidecar has with this suffix, or else with its own number."""
            for top in range(until, since - 1, -_IDS_PER_REQUEST):
                numbers = range(top, max(top - _IDS_PER_REQUEST, since - 1), -1)
                ids = {self._id(number, suffix or number): number for number in numbers}
                if found := held(list(ids)):
                    return max(ids.get(each, 0) for each in found)
            return 0

        def as_released(since: int) -> int:
            """A log that parted from another, in any series, names its first lines in the same way."""
            length = latest(self._first, since)
            while length and latest(_PARTED, length, length):
                length = latest(self._first, since, length - 1)
            return length

        start = latest(start_mark) if self._last else 0
        end = latest(end_mark, start) if start else 0
        marks = []
        # It begins with the whole of an earlier log, which has not grown into some other log since.
        if end and not latest(grown_mark, end, end):
            self._start = start
            marks += [self._id(end, grown_mark)] * (end < self._length)
        elif released := as_released(max(start, self._first) + 1):
            self._start = self._released = released
            return []
        elif start:
            shared = latest(since=start)
            self._start = max(start, shared + 1 if shared < self._last else 0)
        # A withdrawal is stored, and counts as nothing.
        marks += [self._id(self._start, start_mark), self._id(self._length, end_mark)]
        marks += [self._id(self._start, _PARTED)] * (self._start > 1)
        return [Label(event_id=each, origin="push", withdrawn=True) for each in marks if self._last]

    def _id(self, through: int, suffix: object) -> str:
        return f"{self._digests[(through - 1) * _DIGEST_BYTES : through * _DIGEST_BYTES].hex()}-{suffix}"
