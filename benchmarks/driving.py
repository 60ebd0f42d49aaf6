"""What several benchmarks need: a stopwatch, and a write that must be accepted whole."""

import time
from collections.abc import Callable

import msgspec
import subjects
from subjects import Server


def seconds(act: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    act(*arguments)
    return time.perf_counter() - began


def post(server: Server, route: str, records: list[dict]) -> None:
    body, headers = msgspec.json.encode(records), {"Content-Type": "application/json"}
    answer = subjects.http.request("POST", f"http://{server.http}/v1/{route}", body=body, headers=headers)
    assert answer.json()["accepted"] == len(records)
