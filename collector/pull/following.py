"""Keeps feeding a sidecar. Repeats change nothing there, so any doubt is settled by reading again."""

from pathlib import Path
from zlib import crc32

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from pickwatch.collector.client.sidecar import Client
from pickwatch.collector.pull.pulling import Puller
from pickwatch.collector.pull.source import Period, PulledSpan
from pickwatch.events.atomic import replacing
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Label
from pickwatch.monitor.config import DAY

_STRIDE = DAY / 4  # how much of a long catch-up a crash can undo


class Cursor(Struct, frozen=True):
    route: str  # from where to where
    since: float
    through: float  # the sidecar has stored what the backend then showed of the time before this


class Follower:
    def __init__(
        self, puller: Puller, client: Client, path: Path | None, since: float, *, labels_only: bool = False
    ) -> None:
        """`since` applies only if there is no cursor to resume from."""
        route = f"{puller.source.place} -> {client.url}{' (labels only)' * labels_only}"
        self.path = path or Path(f"pickwatch-pull-{crc32(route.encode()):08x}.json")
        self.cursor = _load(self.path, route) or Cursor(route, since, since)
        self._puller = puller
        self._client = client
        self._labels_only = labels_only
        self._unrecalled: float | None = self._resume_at()  # the source has seen no span before this
        self._sent_spans: dict[tuple[bytes, int], float] = {}
        self._sent_labels: set[Label] = set()
        self._held: set[Label] | None = None  # the sidecar's, whose annotations may yet be deleted

    def poll_spans(self, now: float) -> None:
        """Send what is new since the cursor, or has turned up late within the overlap before it."""
        since = self._resume_at()
        while since < now:
            until = min(since + _STRIDE, now)
            for spans in self._puller.spans(Period(since, until)):
                self._send([] if self._labels_only else spans)
            self.cursor = replace(self.cursor, through=max(until, self.cursor.through))
            with replacing(self.path) as file:
                file.write(msgspec.json.encode(self.cursor))
            horizon = self._resume_at()
            self._sent_spans = {key: start for key, start in self._sent_spans.items() if start >= horizon - 1}
            since = until

    def poll_labels(self, since: float) -> None:
        """Send the new, edited and deleted annotations on all spans since then, pulled or not."""
        if self._unrecalled is not None and since < self._unrecalled:
            self._puller.source.recall(Period(since, self._unrecalled))
        self._unrecalled = None
        listing = self._puller.annotations(since)
        self._puller.send_labels(
            [each for each in listing.labels if each not in self._sent_labels], self._client
        )
        self._sent_labels = set(listing.labels)
        held = set(self._client.pulled()) if self._held is None else self._held
        held = {each for each in held if (each.ts or since) >= since or listing.shows(each)}
        held.difference_update(self._puller.withdraw(listing, held, self._client))
        self._held = {*filter(listing.shows, held), *listing.labels}

    def _resume_at(self) -> float:
        return max(self.cursor.since, self.cursor.through - self._puller.overlap)

    def _send(self, spans: list[PulledSpan]) -> None:
        fresh = [span for span in spans if _version(span) not in self._sent_spans]
        self._puller.send_spans(fresh, self._client)
        self._sent_spans |= {_version(span): span.record.start_time_unix_nano / 1e9 for span in fresh}


def _version(span: PulledSpan) -> tuple[bytes, int]:
    """Langfuse can show a span before it has ended."""
    return span.record.span_id, span.record.end_time_unix_nano


def _load(path: Path, route: str) -> Cursor | None:
    try:
        cursor = msgspec.json.decode(path.read_bytes(), type=Cursor)
    except FileNotFoundError:
        return None
    except ValueError:
        raise BadInputError(f"{path} is not a cursor: name another file with --cursor") from None
    if cursor.route != route:
        raise BadInputError(f"{path} is the cursor of {cursor.route}: name another file with --cursor")
    return cursor
