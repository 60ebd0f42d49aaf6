"""Calls on a service that runs a model: a judge for `formulate`, or the candidate of `shadow`."""

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import urllib3

from pickwatch.collector.client.http import RETRY, Service, authorization
from pickwatch.collector.dialects.values import fields_of, parsed, text_of
from pickwatch.events.errors import UnavailableError

# An error's message may quote a prompt or a key, so only codes such as `context_length_exceeded` are shown.
_CODE = re.compile(r"[a-z_]{1,40}")
_NUMBER = re.compile(r"\d{1,12}(\.\d+)?")
_LONGEST_WAIT = 300.0  # beyond it a quota has run out, and the call fails


class ModelApi(Service):
    """Threads may share it. When one is told to wait by Retry-After, none starts a call until then."""

    def __init__(
        self, name: str, url: str, key_variable: str, hints: Mapping[int, str], timeout: float
    ) -> None:
        self._headers = authorization("Bearer", os.environ.get(key_variable), key_variable)
        self._resume_at, self._timeout = 0.0, timeout
        api = self

        class Retry(urllib3.Retry):
            def sleep(self, response: urllib3.BaseHTTPResponse | None = None) -> None:
                seconds = _asked_wait(response.headers) if response else 0
                api._resume_at = max(api._resume_at, time.monotonic() + seconds)
                time.sleep(0 if seconds else self.get_backoff_time())
                api._wait()

        retries = Retry(**vars(RETRY.new(total=4, read=0)))  # a call that timed out may have been paid for
        hints = {401: f"set {key_variable} to a key that it accepts", **hints}
        super().__init__(name, url, hints, retries=retries, timeout=timeout, maxsize=1024)

    def call(self, path: str, body: Mapping[str, Any] | None) -> Mapping[str, Any]:
        self._wait()
        response = self.request("GET" if body is None else "POST", path, json=body, headers=self._headers)
        answer = fields_of(parsed(response.data.decode(errors="replace")))
        if response.status != 200:
            error = fields_of(answer.get("error"))
            codes = [text_of(error.get(key)) for key in ("type", "code", "param")]
            raise self.failure(response.status, path, ", ".join(filter(_CODE.fullmatch, codes)))
        return answer

    def _wait(self) -> None:
        while (seconds := self._resume_at - time.monotonic()) > 0:
            if seconds > max(self._timeout, _LONGEST_WAIT):
                raise UnavailableError(f"{self.place} asked for a wait of {seconds / 60:,.0f} minutes")
            time.sleep(seconds)


def _asked_wait(headers: Mapping[str, str]) -> float:
    """OpenAI's own client also takes milliseconds, and fractions of a second."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if _NUMBER.fullmatch(value := headers.get(name, "")):
            return float(value) * unit
    with suppress(urllib3.exceptions.InvalidHeader):
        return RETRY.parse_retry_after(value)
    return 0
