"""Paged reads from a backend's REST API."""

from collections.abc import Callable, Iterator, Mapping
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

import urllib3

from pickwatch.collector.client.http import Service
from pickwatch.collector.dialects.values import fields_of, is_list, parsed
from pickwatch.events.errors import PickwatchError, UnavailableError

Query = Mapping[str, Any]
_TIMEOUT = urllib3.Timeout(connect=10, read=120)


class Api(Service):
    """No error quotes the body of an answer, which could repeat the credentials."""

    def __init__(self, product: str, url: str, headers: Mapping[str, str], hints: Mapping[int, str]) -> None:
        super().__init__(product, url, hints, headers=headers, timeout=_TIMEOUT)

    def pages(
        self,
        path: str,
        query: Query,
        turn: Callable[[Query, Query], Query],
        shrink: Callable[[Query], Query | None] | None = None,
    ) -> Iterator[list[Any]]:
        """The `data` of each page. `turn` takes an answer and its query, and says how to ask for the next.

        `shrink` is for a backend that answers 422 when a query times out, and says how to ask for less.
        """
        while True:
            given = {name: value for name, value in query.items() if value is not None}
            response = self.request("GET", f"{path}?{urlencode(given, doseq=True)}")
            if shrink and response.status == HTTPStatus.UNPROCESSABLE_ENTITY:
                if (smaller := shrink(query)) is None:
                    raise UnavailableError(str(self.failure(response.status, path)))
                query = {**query, **smaller}
                continue
            answer = self._answer(response, path)
            yield answer["data"]
            following = turn(answer, query)
            if not all(following.values()):
                return
            if following.items() <= query.items():
                raise PickwatchError(f"{self.place} gives the same page of {path} again and again")
            query = {**query, **following}

    def _answer(self, response: urllib3.BaseHTTPResponse, path: str) -> Query:
        if response.status != 200:
            raise self.failure(response.status, path)
        answer = fields_of(parsed(response.data.decode(errors="replace")))
        if not is_list(answer.get("data")):
            raise PickwatchError(f"{self.place} did not answer {path} with a list: is that its address?")
        return answer
