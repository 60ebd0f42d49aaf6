"""Calls on the service that runs a judge."""

import os
from collections.abc import Mapping
from typing import Any

import urllib3

from pickwatch.collector.dialects.values import fields_of, parsed
from pickwatch.collector.pull.api import RETRY, Api
from pickwatch.events.errors import UnavailableError

KEY_VARIABLE = "PICKWATCH_JUDGE_KEY"
_HINTS = {
    400: "it may refuse the model's name, or a field that `request` in the formulations file can remove",
    401: f"set {KEY_VARIABLE} to a key that it accepts",
    404: "check --protocol and --model, and whether the address should end in /v1",
}
_RETRY = RETRY.new(total=4, allowed_methods=None)  # asking twice does no harm


class JudgeApi(Api):
    def __init__(self, url: str, timeout: float) -> None:
        key = os.environ.get(KEY_VARIABLE, "").strip()
        super().__init__("the judge", url, f"Bearer {key}" if key else None, _HINTS)
        self._timeout = timeout

    def call(self, path: str, body: Mapping[str, Any] | None) -> Mapping[str, Any]:
        try:
            response = self._pool.request(
                "GET" if body is None else "POST",
                self.url + path,
                json=body,
                headers=self._headers,
                redirect=False,
                retries=_RETRY,
                timeout=self._timeout,
            )
        except urllib3.exceptions.HTTPError as error:
            raise UnavailableError(
                f"no answer from {self._place}: {getattr(error, 'reason', error)}"
            ) from None
        if response.status != 200:
            raise self._failure(response.status, path)
        return fields_of(parsed(response.data.decode(errors="replace")))
