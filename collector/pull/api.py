"""Paged reads from a backend's REST API."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote, urlencode
from urllib.request import getproxies, proxy_bypass

import urllib3

from pickwatch.collector.dialects.values import fields_of, is_list, parsed
from pickwatch.events.errors import BadInputError, PickwatchError, UnavailableError

Query = Mapping[str, Any]
# Waits as long as Retry-After says. Nothing follows a redirect, so a key reaches no other host.
RETRY = urllib3.Retry(
    total=8,
    connect=2,
    read=2,
    other=0,
    backoff_factor=0.5,
    backoff_max=15,
    status_forcelist=(408, 429, 500, 502, 503, 504),
    raise_on_status=False,
)
_TIMEOUT = urllib3.Timeout(connect=10, read=120)


class NotFoundError(PickwatchError):
    """The backend answered 404."""


class Api:
    """No error quotes the credentials, or the body of an answer, which could repeat them."""

    def __init__(self, product: str, url: str, authorization: str | None, hints: Mapping[int, str]) -> None:
        try:
            parts = urllib3.util.parse_url(url.strip())
        except ValueError:
            parts = urllib3.util.Url()
        if parts.scheme not in ("http", "https") or not parts.host or parts.auth or parts.query:
            raise BadInputError(f"the address of {product} must look like https://HOST, with no credentials")
        if authorization and not (authorization.isascii() and authorization.isprintable()):
            raise BadInputError(f"the key for {product} has a character that no key has")
        self.url = parts.url.rstrip("/")
        self._place = f"{product} at {self.url}"
        self._hints = hints
        self._headers = {"Authorization": authorization} if authorization else {}
        proxy = None if proxy_bypass(parts.host) else getproxies().get(parts.scheme)
        self._pool = _proxied(proxy) if proxy else urllib3.PoolManager()

    def pages(self, path: str, query: Query, turn: Callable[[Query, Query], Query]) -> Iterator[list[Any]]:
        """The `data` of each page. `turn` takes an answer and its query, and says how to ask for the next."""
        while True:
            answer = self._get(path, query)
            yield answer["data"]
            following = turn(answer, query)
            if not all(following.values()):
                return
            if following.items() <= query.items():
                raise PickwatchError(f"{self._place} gives the same page of {path} again and again")
            query = {**query, **following}

    def _get(self, path: str, query: Query) -> Query:
        given = {name: value for name, value in query.items() if value is not None}
        url = f"{self.url}{path}?{urlencode(given, doseq=True)}"
        try:
            response = self._pool.request(
                "GET", url, headers=self._headers, redirect=False, retries=RETRY, timeout=_TIMEOUT
            )
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", error)
            raise UnavailableError(f"no answer from {self._place}: {cause.__cause__ or cause}") from None
        if response.status != 200:
            raise self._failure(response.status, path)
        answer = fields_of(parsed(response.data.decode(errors="replace")))
        if not is_list(answer.get("data")):
            raise PickwatchError(f"{self._place} did not answer {path} with a list: is that its address?")
        return answer

    def _failure(self, status: int, path: str) -> PickwatchError:
        hint = "redirects are not followed, so give the final address" if status // 100 == 3 else ""
        hint = self._hints.get(401 if status == 403 else status, hint)
        message = f"{self._place} answered {status} to {path}{hint and ': '}{hint}"
        if status in (RETRY.status_forcelist or ()):
            return UnavailableError(message)
        return NotFoundError(message) if status == 404 else PickwatchError(message)


def _proxied(proxy: str) -> urllib3.PoolManager:
    try:
        parts = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        headers = urllib3.make_headers(proxy_basic_auth=parts.auth and unquote(parts.auth))
        return urllib3.ProxyManager(parts._replace(auth=None).url, proxy_headers=headers)
    except ValueError:
        raise BadInputError("the proxy in the environment must look like http://HOST:PORT") from None
