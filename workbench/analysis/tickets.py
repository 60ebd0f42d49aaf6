"""Decisions reduced to tickets, which wait on disk so that memory does not grow with the log.

They are dealt into buckets by unit. Each bucket is then small, and holds whole units.
"""

import math
from collections.abc import Iterator
from itertools import count, pairwise
from tempfile import SpooledTemporaryFile
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from pickwatch.events.identity import unit_of
from pickwatch.events.model import Decision

NO_SCORE = -math.inf
_BUCKETS = 128
_TICKETS_HELD = 32_768
_SPOOL_BYTES = 8 * 2**20
_FIGURES = np.dtype([("position", np.intp), ("story", np.intp), ("ts", float), ("judge_wrong", float)])

_encode = msgspec.msgpack.Encoder(enc_hook=str).encode  # for the strings that numpy makes
_decode = msgspec.msgpack.Decoder(tuple[bytes, list[Any], list[Any]]).decode


class Tickets(NamedTuple):
    """Columns with a row for each decision. A position counts from 1, and is the unit of one with no id."""

    figures: NDArray[np.void]
    units: list[str | int]
    event_ids: list[str | None]


class Buckets:
    """Takes in decisions, and then gives out its buckets once."""

    def __init__(self) -> None:
        self.size = 0
        self._figures = bytearray()
        self._units: list[str | int] = []
        self._event_ids: list[str | None] = []
        self._spool = SpooledTemporaryFile(_SPOOL_BYTES)  # noqa: SIM115 (see `close`)
        self._extents: list[list[tuple[int, int]]] = [[] for _ in range(_BUCKETS)]

    def add(self, decisions: list[Decision], stories: list[int]) -> None:
        first, figures = self.size + 1, np.empty(len(decisions), _FIGURES)
        self.size += len(decisions)
        figures["position"] = np.arange(first, self.size + 1)
        figures["story"] = stories
        figures["ts"] = [each.ts or 0.0 for each in decisions]
        figures["judge_wrong"] = [
            NO_SCORE if each.judge_wrong is None else each.judge_wrong for each in decisions
        ]
        self._figures += figures.tobytes()
        self._event_ids += [each.event_id for each in decisions]
        self._units += [
            unit_of(each) or (f"event:{each.event_id}" if each.event_id else position)
            for position, each in zip(count(first), decisions)
        ]
        if len(self._units) >= _TICKETS_HELD:
            self._spill()

    def __iter__(self) -> Iterator[Tickets]:
        if not self._spool.tell():  # they are few enough for one bucket
            yield self._take_held()
            return
        self._spill()
        yield from map(self._read, self._extents)

    def close(self) -> None:
        self._spool.close()

    def _take_held(self) -> Tickets:
        held = Tickets(np.frombuffer(self._figures, _FIGURES), self._units, self._event_ids)
        self._figures, self._units, self._event_ids = bytearray(), [], []
        return held

    def _spill(self) -> None:
        held = self._take_held()
        buckets = (np.fromiter(map(hash, held.units), np.intp) % _BUCKETS).astype(np.uint16)
        order = buckets.argsort(kind="stable")
        units, event_ids = (np.fromiter(ids, object) for ids in (held.units, held.event_ids))
        edges = buckets[order].searchsorted(range(_BUCKETS + 1)).tolist()
        for extents, (start, end) in zip(self._extents, pairwise(edges), strict=True):
            rows = order[start:end]
            part = held.figures.take(rows).tobytes(), units[rows].tolist(), event_ids[rows].tolist()
            extents.append((self._spool.tell(), self._spool.write(_encode(part))))

    def _read(self, extents: list[tuple[int, int]]) -> Tickets:
        figures, units, event_ids = bytearray(), [], []
        for start, size in extents:
            self._spool.seek(start)
            part = _decode(self._spool.read(size))
            figures += part[0]
            units += part[1]
            event_ids += part[2]
        return Tickets(np.frombuffer(figures, _FIGURES), units, event_ids)
