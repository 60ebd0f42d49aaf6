"""Calls on a service that runs a model: a judge for `formulate`, or the candidate of `shadow`."""

import os
import re
import time
from collections.abc import Mapping
from typing import Any

import urllib3

from pickwatch.collector.client.http import RETRY, Service, authorization
from pickwatch.collector.dialects.values import fields_of, parsed, text_of

# An error's message may quote a prompt or a key, so only codes such as `context_length_exceeded` are shown.
_CODE = re.compile(r"[a-z_]{1,40}")


class ModelApi(Service):
    """Threads may share it. When one is told to wait by Retry-After, none starts a call until then."""

    def __init__(
        self, name: str, url: str, key_variable: str, hints: Mapping[int, str], timeout: float
    ) -> None:
        self._headers = authorization("Bearer", os.environ.get(key_variable), key_variable)
        self._resume_at = 0.0
        api = self

        class Retry(urllib3.Retry):
            def get_retry_after(self, response: urllib3.BaseHTTPResponse) -> float | None:
                seconds = super().get_retry_after(response)
                api._resume_at = max(api._resume_at, time.monotonic() + (seconds or 0))
                return seconds

        retries = Retry(**vars(RETRY.new(total=4, read=0)))  # a call that timed out may have been paid for
        hints = {401: f"set {key_variable} to a key that it accepts", **hints}
        super().__init__(name, url, hints, retries=retries, timeout=timeout, maxsize=64)

    def call(self, path: str, body: Mapping[str, Any] | None) -> Mapping[str, Any]:
        time.sleep(max(self._resume_at - time.monotonic(), 0))
        response = self.request("GET" if body is None else "POST", path, json=body, headers=self._headers)
        answer = fields_of(parsed(response.data.decode(errors="replace")))
        if response.status != 200:
            error = fields_of(answer.get("error"))
            codes = [text_of(error.get(key)) for key in ("type", "code", "param")]
            raise self.failure(response.status, path, ", ".join(filter(_CODE.fullmatch, codes)))
        return answer
