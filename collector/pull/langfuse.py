"""The public API of Langfuse."""

import os
from base64 import b64encode
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from pickwatch.collector.client.http import authorization
from pickwatch.collector.dialects.evaluations import Evaluation
from pickwatch.collector.dialects.values import fields_of
from pickwatch.collector.pull.api import Api, Query
from pickwatch.collector.pull.langfuse_spans import span_from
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
from pickwatch.events.errors import BadInputError

ApiVersion = Literal["v1", "v2"]

# For observations and for scores: the route, and the largest page that it gives.
_ROUTES: dict[ApiVersion, list[tuple[str, Query]]] = {
    "v2": [
        # Asking for `io` is also what keeps metadata from being cut at 200 characters.
        ("/v2/observations", {"limit": 1_000, "fields": "core,basic,io,metadata,model,trace_context"}),
        ("/v3/scores", {"limit": 100, "fields": "subject"}),
    ],
    "v1": [("/observations", {"limit": 100, "page": 1}), ("/v2/scores", {"limit": 100, "page": 1})],
}
_HINTS = {
    401: "check LANGFUSE_PUBLIC_KEY, LANGFUSE_SECRET_KEY, and that LANGFUSE_BASE_URL is their region",
    422: "its query timed out, even for one record",
    404: "self-hosted Langfuse 3 needs --api v1, and later versions --api v2",
}


class _Subject(Struct, rename="camel"):
    kind: str
    id: str
    trace_id: str | None = None


class _LangfuseScore(Struct, rename="camel"):
    name: str
    id: str | None = None
    value: Any = None
    data_type: str | None = None
    source: str | None = None
    timestamp: datetime | None = None
    updated_at: datetime | None = None
    subject: _Subject | None = None
    # The older route has these instead.
    trace_id: str | None = None
    observation_id: str | None = None
    string_value: str | None = None


class Langfuse:
    def __init__(
        self,
        host: str | None = None,
        public_key: str | None = None,
        secret_key: str | None = None,
        api: ApiVersion = "v2",
        types: Sequence[str] = (),
        environment: str | None = None,
    ) -> None:
        env = os.environ.get
        # In the order of Langfuse's own SDK, or the keys could go to a host that they are not for.
        url = host or env("LANGFUSE_BASE_URL") or env("LANGFUSE_HOST") or "https://cloud.langfuse.com"
        public = (public_key or env("LANGFUSE_PUBLIC_KEY", "")).strip()
        secret = (secret_key or env("LANGFUSE_SECRET_KEY", "")).strip()
        if not (public and secret):
            raise BadInputError("set LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY")
        if api not in _ROUTES:
            raise BadInputError(f"api must be v1 or v2, not {api!r}")
        keys = b64encode(f"{public}:{secret}".encode()).decode()
        self._api = Api("Langfuse", url, authorization("Basic", keys, "a key for Langfuse"), _HINTS)
        self._observations, self._scores = _ROUTES[api]
        self._types = [each.strip().upper() for listed in types for each in listed.split(",")]
        self._environment = environment
        self._by_id = "id" if api == "v2" else "scoreIds"
        self.project = f"{self._api.url} {public}"
        self.place = f"{self.project} {environment or ''}".strip()

    def spans(self, period: Period) -> Iterator[Page]:
        query = {"fromStartTime": rfc3339(period.since), "toStartTime": rfc3339(period.until)}
        for kind in self._types or [""]:
            narrowed = {**query, "type": kind or None, "environment": self._environment}
            yield from (page_of(records, span_from) for records in self._pages(self._observations, narrowed))

    def recall(self, period: Period) -> None:
        """Scores are listed by their own time, so no span need be known."""

    def annotations(self, since: float | None) -> Iterator[Annotation]:
        # No filter on the time of an update exists, so only reading them all again finds an edit.
        scores = self._listed({"fromTimestamp": rfc3339(since)})
        return filter(None, (_annotation(self.project, score) for score in scores))

    def is_deleted(self, handle: Handle) -> bool:
        # The filter is a list with commas, so it cannot ask for an id that has one.
        scores = self._listed({self._by_id: None if "," in handle.id else handle.id})
        if any((each.id or each.name) == handle.id for each in scores):
            return False
        # Langfuse's retention deletes a trace together with its scores.
        return any(self._pages(self._observations, {"traceId": handle.trace, "fields": None}))

    def _listed(self, query: Query) -> Iterator[_LangfuseScore]:
        return (shaped(each, _LangfuseScore) for page in self._pages(self._scores, query) for each in page)

    def _pages(self, route: tuple[str, Query], query: Query) -> Iterator[list[Any]]:
        return self._api.pages(f"/api/public{route[0]}", {**route[1], **query}, _following, _smaller)


def _following(answer: Query, query: Query) -> Query:
    meta = fields_of(answer.get("meta"))
    if "page" not in query:
        return {"cursor": meta.get("cursor")}
    return {"page": query["page"] + 1 if query["page"] < (meta.get("totalPages") or 0) else None}


def _smaller(query: Query) -> Query | None:
    """The same place with a smaller page. The size divides the last one, so that no record is skipped."""
    limit = query["limit"]
    if limit == 1:
        return None
    parts = 5 if limit % 5 == 0 else limit
    return {"limit": limit // parts} | ({"page": (query["page"] - 1) * parts + 1} if "page" in query else {})


def _annotation(project: str, score: _LangfuseScore) -> Annotation | None:
    trace, span = score.trace_id, score.observation_id
    if score.subject and score.subject.kind == "trace":
        trace, span = score.subject.id, None
    elif score.subject and score.subject.kind == "observation":
        trace, span = score.subject.trace_id, score.subject.id
    if not trace or score.data_type == "CORRECTION":  # about a session or an experiment, or a whole output
        return None
    # A category's number is only its place in a list, or 0, so its word is all that counts.
    is_number = score.data_type not in ("CATEGORICAL", "TEXT") and not isinstance(score.value, str)
    number, word = (score.value, None) if is_number else (None, score.string_value or score.value)
    subject = subject_of(
        project, Handle(trace, span, score.id or score.name), score.updated_at or score.timestamp
    )
    evaluation = Evaluation(score.name, number, word, subject)
    return Annotation(evaluation, score.source == "ANNOTATION")
