"""The set-up that every HTTP client shares: the address, credentials, proxy, retries and errors."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3

from pickwatch.events.errors import BadInputError, PickwatchError, UnavailableError

# Waits as long as Retry-After says.
RETRY = urllib3.Retry(
    total=8,
    connect=2,
    read=2,
    other=0,
    backoff_factor=0.5,
    backoff_max=15,
    status_forcelist=(408, 429, 500, 502, 503, 504),
    allowed_methods=None,
    raise_on_status=False,
)


class NotFoundError(PickwatchError):
    """The service answered 404."""


class Service:
    """No error quotes the credentials, and no redirect is followed, so a key reaches no other host.

    `hints` says what to do about a status. `options` go to urllib3's pool.
    """

    def __init__(
        self, name: str, url: str, hints: Mapping[int, str], *, use_proxy: bool = True, **options: Any
    ) -> None:
        try:
            parts = urllib3.util.parse_url(url.strip())
        except ValueError:
            parts = urllib3.util.Url()
        if parts.scheme not in ("http", "https") or not parts.host or parts.auth or parts.query:
            raise BadInputError(f"the address of {name} must look like http(s)://HOST, with no credentials")
        self.url = parts.url.rstrip("/")
        self.place = f"{name} at {self.url}"
        self._hints = hints
        self._retry: urllib3.Retry = options.setdefault("retries", RETRY)
        proxy = getproxies().get(parts.scheme) if use_proxy and not proxy_bypass(parts.host) else None
        self._pool = _proxied(proxy, options) if proxy else urllib3.PoolManager(**options)

    def request(self, method: str, path: str, **options: Any) -> urllib3.BaseHTTPResponse:
        try:
            return self._pool.request(method, self.url + path, redirect=False, **options)
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", error)
            raise UnavailableError(f"no answer from {self.place}: {cause.__cause__ or cause}") from None

    def failure(self, status: int, path: str, cause: str = "") -> PickwatchError:
        hint = "redirects are not followed, so give the final address" if status // 100 == 3 else cause
        hint = self._hints.get(401 if status == 403 else status, hint)
        message = f"{self.place} answered {status} to {path}{hint and ': '}{hint}"
        if status in self._retry.status_forcelist:
            return UnavailableError(message)
        return NotFoundError(message) if status == 404 else PickwatchError(message)


def authorization(scheme: str, secret: str | None, name: str) -> dict[str, str]:
    """The header, if there is a secret. `name` says which secret it is."""
    secret = (secret or "").strip()
    if not (secret.isascii() and secret.isprintable()):  # or the HTTP library's error would quote it
        raise BadInputError(f"{name} has a character that no key has")
    return {"Authorization": f"{scheme} {secret}"} if secret else {}


def _proxied(proxy: str, options: Mapping[str, Any]) -> urllib3.PoolManager:
    try:
        parts = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        headers = urllib3.make_headers(proxy_basic_auth=parts.auth and unquote(parts.auth))
        return urllib3.ProxyManager(parts._replace(auth=None).url, proxy_headers=headers, **options)
    except ValueError:
        raise BadInputError("the proxy in the environment must look like http://HOST:PORT") from None
