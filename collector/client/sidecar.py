"""Talks to a running sidecar."""

import os
from collections.abc import Iterable, Mapping
from typing import TypeVar

import msgspec
import urllib3
from msgspec import Struct

from pickwatch.collector.client import fact_wire
from pickwatch.events.errors import BadInputError, PickwatchError, UnavailableError
from pickwatch.events.model import Decision
from pickwatch.monitor.traces.facts import Reading
from pickwatch.monitor.verdicts.status import SeriesStatus, Snapshot

T = TypeVar("T")
_RETRYABLE = (429, 502, 503, 504)


class Summary(Struct):
    accepted: int
    refused: int
    errors: list[str]


class ChangedSeries(Struct):
    selector: str
    tag: str


class _Changed(Struct):
    series: list[ChangedSeries]


class _Problem(Struct):
    message: str


class Client:
    """One port of a sidecar, as a URL or HOST:PORT. Writes that have ids are safe to retry.

    The tokens are PICKWATCH_TOKEN and PICKWATCH_ADMIN_TOKEN, and PICKWATCH_CA names authorities to trust.
    """

    def __init__(self, server: str, *, retries: int = 4, timeout: float = 60.0) -> None:
        self.url = (server if "://" in server else f"http://{server}").rstrip("/")
        try:
            parts = urllib3.util.parse_url(self.url)
        except ValueError:
            parts = urllib3.util.Url()
        if parts.scheme not in ("http", "https") or not parts.host or parts.auth:
            raise BadInputError("a sidecar's address must look like http://HOST:PORT")
        retry = urllib3.Retry(
            retries,
            backoff_factor=0.25,
            status_forcelist=_RETRYABLE,
            allowed_methods=None,
            raise_on_status=False,
        )
        self._pool = urllib3.PoolManager(
            retries=retry, timeout=timeout, ca_certs=os.environ.get("PICKWATCH_CA")
        )

    def send_events(self, lines: Iterable[bytes]) -> Summary:
        return self._ask("/v1/events", Summary, b"\n".join(lines), "application/x-ndjson")

    def send_labels(self, lines: Iterable[bytes]) -> Summary:
        return self._ask("/v1/labels", Summary, b"\n".join(lines), "application/x-ndjson")

    def send_facts(self, reading: Reading) -> Summary:
        return self._ask("/v1/facts", Summary, fact_wire.encode_facts(reading), fact_wire.CONTENT_TYPE)

    def promote(self, tag: str, selector: str | None = None) -> list[ChangedSeries]:
        return self._administer("/v1/promote", tag, selector)

    def reset(self, tag: str, selector: str | None = None) -> list[ChangedSeries]:
        return self._administer("/v1/reset", tag, selector)

    def status(self) -> Snapshot:
        return self._ask("/v1/status", Snapshot)

    def verdict(self, tag: str, selector: str | None = None, baseline: str | None = None) -> SeriesStatus:
        return self._ask(
            "/v1/verdict", SeriesStatus, query={"tag": tag, "selector": selector, "baseline": baseline}
        )

    def sample(
        self, tag: str, n: int, selector: str | None = None, seed: int | None = None
    ) -> list[Decision]:
        query = {"tag": tag, "n": str(n), "selector": selector, "seed": None if seed is None else str(seed)}
        return self._ask("/v1/sample", list[Decision], query=query)

    def _administer(self, path: str, tag: str, selector: str | None) -> list[ChangedSeries]:
        body = msgspec.json.encode({"tag": tag, "selector": selector})
        return self._ask(path, _Changed, body, "application/json", token="PICKWATCH_ADMIN_TOKEN").series

    def _ask(
        self,
        path: str,
        answer: type[T],
        body: bytes | None = None,
        content_type: str = "",
        query: Mapping[str, str | None] | None = None,
        token: str = "PICKWATCH_TOKEN",
    ) -> T:
        try:
            if body is None:
                fields = {name: value for name, value in (query or {}).items() if value is not None}
                response = self._pool.request("GET", self.url + path, fields=fields, redirect=False)
            else:
                headers = {"Content-Type": content_type, **_authorization(token)}
                response = self._pool.request(
                    "POST", self.url + path, body=body, headers=headers, redirect=False
                )
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", error)
            raise UnavailableError(
                f"no answer from a sidecar at {self.url}: {cause.__cause__ or cause}"
            ) from None
        # A write of which every line was refused is a 400 that still has a summary.
        if response.status in (200, 400) and (decoded := _decoded(response.data, answer)) is not None:
            return decoded
        problem = _decoded(response.data, _Problem)
        kind = UnavailableError if response.status in _RETRYABLE else PickwatchError
        raise kind(
            f"{self.url} answered {response.status}: {problem.message if problem else 'not a sidecar?'}"
        )


def _decoded(body: bytes, shape: type[T]) -> T | None:
    try:
        return msgspec.json.decode(body, type=shape)
    except ValueError:
        return None


def _authorization(variable: str) -> dict[str, str]:
    token = os.environ.get(variable, "").strip()
    if not (token.isascii() and token.isprintable()):  # or the HTTP library's error would quote it
        raise BadInputError(f"{variable} must be printable ASCII")
    return {"Authorization": f"Bearer {token}"} if token else {}
