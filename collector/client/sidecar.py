"""Talks to a running sidecar."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from typing import TypeVar

import msgspec
from msgspec import Struct
from urllib3.exceptions import HTTPError

from pickwatch.collector.client import fact_wire
from pickwatch.collector.client.http import RETRY, Service, authorization
from pickwatch.events.errors import UnavailableError
from pickwatch.events.model import Decision, Disagreement, Label
from pickwatch.monitor.traces.facts import Reading
from pickwatch.monitor.verdicts.status import SeriesStatus, Snapshot

T = TypeVar("T")
_RETRYABLE = (429, 502, 503, 504)
_SCAN_SECONDS = 600  # a replica reads a whole partition from Kafka before it sends any of it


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


class Client(Service):
    """One port of a sidecar, as a URL or HOST:PORT. Writes that have ids are safe to retry.

    The tokens are PICKWATCH_TOKEN, PICKWATCH_ADMIN_TOKEN and PICKWATCH_READ_TOKEN. PICKWATCH_CA names the
    authorities to trust.
    """

    def __init__(self, server: str, *, retries: int = 4, timeout: float = 60.0) -> None:
        retry = RETRY.new(
            total=retries, connect=None, read=None, backoff_factor=0.25, status_forcelist=_RETRYABLE
        )
        options = {"retries": retry, "timeout": timeout, "ca_certs": os.environ.get("PICKWATCH_CA")}
        url = server if "://" in server else f"http://{server}"
        super().__init__("a sidecar", url, {}, use_proxy=False, **options)

    def send_events(self, lines: Iterable[bytes]) -> Summary:
        return self._ask("/v1/events", Summary, b"\n".join(lines), "application/x-ndjson")

    def send_labels(self, lines: Iterable[bytes]) -> Summary:
        return self._ask("/v1/labels", Summary, b"\n".join(lines), "application/x-ndjson")

    def send_facts(self, reading: Reading) -> Summary:
        return self._ask("/v1/facts", Summary, fact_wire.encode_facts(reading), fact_wire.CONTENT_TYPE)

    def held(self, event_ids: list[str]) -> list[str]:
        return self._ask("/v1/held", list[str], msgspec.json.encode(event_ids), "application/json")

    def pulled(self) -> list[Label]:
        return self._ask("/v1/pulled", list[Label], b"{}", "application/json", timeout=_SCAN_SECONDS)

    def promote(self, tag: str, selector: str | None = None) -> list[ChangedSeries]:
        return self._administer("/v1/promote", tag, selector)

    def reset(self, tag: str, selector: str | None = None) -> list[ChangedSeries]:
        return self._administer("/v1/reset", tag, selector)

    def status(self, *, idle: bool = False) -> Snapshot:
        return self._ask("/v1/status", Snapshot, query={"idle": "true" if idle else None})

    def verdict(self, tag: str, selector: str | None = None, baseline: str | None = None) -> SeriesStatus:
        return self._ask(
            "/v1/verdict", SeriesStatus, query={"tag": tag, "selector": selector, "baseline": baseline}
        )

    def sample(
        self,
        tag: str,
        n: int | None,
        selector: str | None = None,
        seed: int | None = None,
        *,
        unanswered: bool = False,
        runs: bool = False,
    ) -> list[Decision]:
        query = {"tag": tag, "selector": selector}
        query |= {name: str(value) for name, value in (("n", n), ("seed", seed)) if value is not None}
        query["unanswered"] = "true" if unanswered else None
        query["runs"] = "true" if runs else None
        return self._ask("/v1/sample", list[Decision], query=query)

    def disagreements(
        self, tag: str, n: int, selector: str | None, baseline: str | None
    ) -> list[Disagreement]:
        query = {"tag": tag, "n": str(n), "selector": selector, "baseline": baseline}
        return self._ask("/v1/disagreements", list[Disagreement], query=query)

    def export(self, tag: str | None, selector: str | None) -> Iterator[bytes]:
        """Its lines as they come."""
        fields = {name: value for name, value in (("tag", tag), ("selector", selector)) if value is not None}
        headers = _bearer("PICKWATCH_READ_TOKEN")
        response = self.request(
            "GET", "/v1/export", fields=fields, headers=headers, preload_content=False, timeout=_SCAN_SECONDS
        )
        with closing(response), suppress(HTTPError):
            if response.status != 200:
                problem = _decoded(response.data, _Problem)
                raise self.failure(
                    response.status, "/v1/export", problem.message if problem else "not a sidecar?"
                )
            for line in response:
                if line == b"\n":
                    return
                yield line
        raise UnavailableError(f"the export from {self.place} was cut short: its log may say why")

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
        **options: object,
    ) -> T:
        if body is None:
            fields = {name: value for name, value in (query or {}).items() if value is not None}
            response = self.request("GET", path, fields=fields, headers=_bearer("PICKWATCH_READ_TOKEN"))
        else:
            headers = {"Content-Type": content_type, **_bearer(token)}
            response = self.request("POST", path, body=body, headers=headers, **options)
        # A write of which every line was refused is a 400 that still has a summary.
        if response.status in (200, 400) and (decoded := _decoded(response.data, answer)) is not None:
            return decoded
        problem = _decoded(response.data, _Problem)
        raise self.failure(response.status, path, problem.message if problem else "not a sidecar?")


def _bearer(variable: str) -> dict[str, str]:
    return authorization("Bearer", os.environ.get(variable), variable)


def _decoded(body: bytes, shape: type[T]) -> T | None:
    try:
        return msgspec.json.decode(body, type=shape)
    except ValueError:
        return None
