"""Calls on the service that runs a judge."""

import os
from collections.abc import Mapping
from typing import Any

from pickwatch.collector.client.http import RETRY, Service, authorization
from pickwatch.collector.dialects.values import fields_of, parsed

KEY_VARIABLE = "PICKWATCH_JUDGE_KEY"
_HINTS = {
    400: "it may refuse the model's name, or a field that `request` in the formulations file can remove",
    401: f"set {KEY_VARIABLE} to a key that it accepts",
    404: "check --protocol and --model, and whether the address should end in /v1",
}


class JudgeApi(Service):
    def __init__(self, url: str, timeout: float) -> None:
        self._headers = authorization("Bearer", os.environ.get(KEY_VARIABLE), KEY_VARIABLE)
        super().__init__("the judge", url, _HINTS, retries=RETRY.new(total=4), timeout=timeout)

    def call(self, path: str, body: Mapping[str, Any] | None) -> Mapping[str, Any]:
        response = self.request("GET" if body is None else "POST", path, json=body, headers=self._headers)
        if response.status != 200:
            raise self.failure(response.status, path)
        return fields_of(parsed(response.data.decode(errors="replace")))
