"""The REST API of Arize Phoenix."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any
from urllib.parse import quote

from msgspec import Struct

from pickwatch.collector.client.http import NotFoundError, authorization
from pickwatch.collector.dialects.evaluations import Evaluation
from pickwatch.collector.pull.api import Api, Query
from pickwatch.collector.pull.phoenix_spans import span_from
from pickwatch.collector.pull.source import (
    Annotation,
    Handle,
    Page,
    Period,
    page_of,
    rfc3339,
    shaped,
    subject_of,
)

_PAGE_SIZE = 1_000
_IDS_PER_REQUEST = 150  # so that a request line of trace ids fits the 8 KiB that proxies allow
_HINTS = {401: "check PHOENIX_API_KEY", 404: "check --project and PHOENIX_BASE_URL"}


class _Result(Struct):
    label: str | None = None
    score: float | None = None


class _PhoenixAnnotation(Struct):
    name: str
    id: str | None = None
    span_id: str | None = None
    trace_id: str | None = None
    annotator_kind: str | None = None
    result: _Result | None = None
    updated_at: datetime | None = None


class Phoenix:
    def __init__(
        self,
        project: str = "default",
        base_url: str | None = None,
        api_key: str | None = None,
        span_kinds: Sequence[str] = (),
        service: str | None = None,
    ) -> None:
        url = base_url or os.environ.get("PHOENIX_BASE_URL") or "http://localhost:6006"
        key = (api_key or os.environ.get("PHOENIX_API_KEY", "")).strip()
        self._api = Api("Phoenix", url, authorization("Bearer", key, "the key for Phoenix"), _HINTS)
        self._path = f"/v1/projects/{quote(project, safe='')}"
        self._kinds = [kind.strip().upper() for listed in span_kinds for kind in listed.split(",")]
        self._service = service or project  # Phoenix keeps nothing of a span's resource
        # Phoenix lists annotations only by what they are on, so each span's trace and start are kept.
        self._known: dict[str, tuple[str, float]] = {}
        self.place = self.project = self._api.url + self._path

    def spans(self, period: Period) -> Iterator[Page]:
        query = {"start_time": rfc3339(period.since), "end_time": rfc3339(period.until)}
        for records in self._pages("spans", {**query, "span_kind": self._kinds}):
            page = page_of(records, lambda record: span_from(record, self._service))
            for span in (each.record for each in page.spans):
                self._known[span.span_id.hex()] = span.trace_id.hex(), span.start_time_unix_nano / 1e9
            yield page

    def recall(self, period: Period) -> None:
        for _ in self.spans(period):
            pass

    def annotations(self, since: float | None) -> Iterator[Annotation]:
        self._known = {span: known for span, known in self._known.items() if known[1] >= (since or 0)}
        traces = dict.fromkeys(trace for trace, _ in self._known.values())
        for found in (
            *self._annotations_on("span", list(self._known)),
            *self._annotations_on("trace", list(traces)),
        ):
            trace = self._known[found.span_id][0] if found.span_id in self._known else found.trace_id
            if trace and found.result:
                handle = Handle(trace, found.span_id, found.id or found.name)
                subject = subject_of(self.project, handle, found.updated_at)
                evaluation = Evaluation(found.name, found.result.score, found.result.label, subject)
                yield Annotation(evaluation, found.annotator_kind == "HUMAN")

    def is_deleted(self, handle: Handle) -> bool:
        try:
            found = self._listed("span" if handle.span else "trace", [handle.span or handle.trace])
        except NotFoundError:  # the span or the trace has gone, as it does after Phoenix's retention
            return False
        return not any(each.result and (each.id or each.name) == handle.id for each in found)

    def _annotations_on(self, kind: str, ids: list[str]) -> Iterator[_PhoenixAnnotation]:
        for at in range(0, len(ids), _IDS_PER_REQUEST):
            with suppress(NotFoundError):  # all of them have been deleted since
                yield from self._listed(kind, ids[at : at + _IDS_PER_REQUEST])

    def _listed(self, kind: str, ids: list[str]) -> list[_PhoenixAnnotation]:
        pages = self._pages(f"{kind}_annotations", {f"{kind}_ids": ids})
        return [shaped(record, _PhoenixAnnotation) for records in pages for record in records]

    def _pages(self, listing: str, query: Query) -> Iterator[list[Any]]:
        path, query = f"{self._path}/{listing}", {**query, "limit": _PAGE_SIZE}
        return self._api.pages(path, query, lambda answer, _: {"cursor": answer.get("next_cursor")})
