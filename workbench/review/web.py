"""The page's routes. They show prompts and take gold labels, so only the page itself may reach them."""

import hmac
import re
import secrets
from collections.abc import Iterable
from http import HTTPStatus
from importlib.resources import files
from wsgiref.types import StartResponse, WSGIEnvironment

import msgspec

from pickwatch.events.errors import BadInputError, PickwatchError
from pickwatch.workbench.review.session import Request, Session

_MAX_BODY = 16 * 1024
# Any port, since a tunnel may change it. A name that merely resolves to loopback is another site's.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")
_FILES = {
    "": ("review.html", "text/html; charset=utf-8"),
    "review.css": ("review.css", "text/css; charset=utf-8"),
    "review.js": ("review.js", "text/javascript; charset=utf-8"),
    "icon.svg": ("icon.svg", "image/svg+xml"),
}
_HEADERS = [
    ("Cache-Control", "no-store"),
    (
        "Content-Security-Policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
        " base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("Cross-Origin-Opener-Policy", "same-origin"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Referrer-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
]
_Reply = tuple[HTTPStatus, str, bytes]


class ReviewApp:
    def __init__(self, session: Session) -> None:
        self.secret = secrets.token_urlsafe(24)
        self._actions = {"look": session.look, "answer": session.answer, "undo": session.undo}

    def __call__(self, environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        status, content_type, body = self._reply(environ)
        headers = [("Content-Type", content_type), *_HEADERS]
        if status is HTTPStatus.TEMPORARY_REDIRECT:
            headers.append(("Location", f"/{self.secret}/"))
        respond(f"{status.value} {status.phrase}", headers)
        return [body]

    def _reply(self, environ: WSGIEnvironment) -> _Reply:
        host, method = environ.get("HTTP_HOST", ""), environ["REQUEST_METHOD"]
        if not _LOOPBACK.fullmatch(host) or environ.get("HTTP_ORIGIN") not in (None, f"http://{host}"):
            return _text(HTTPStatus.FORBIDDEN, "Only the review page itself, on this machine, is answered.")
        secret, slash, name = environ["PATH_INFO"][1:].partition("/")
        if not hmac.compare_digest(secret.encode(), self.secret.encode()):
            return _text(HTTPStatus.FORBIDDEN, "Open the whole address that `pickwatch review` printed.")
        if not slash:
            return _text(HTTPStatus.TEMPORARY_REDIRECT, "")
        if method == "GET" and name in _FILES:
            file, content_type = _FILES[name]
            return HTTPStatus.OK, content_type, files(__package__).joinpath(file).read_bytes()
        if method != "POST" or name not in self._actions:
            return _text(HTTPStatus.NOT_FOUND, "There is no such page.")
        try:
            return (
                HTTPStatus.OK,
                "application/json",
                msgspec.json.encode(self._actions[name](_request(environ))),
            )
        except BadInputError as error:
            return _text(HTTPStatus.BAD_REQUEST, str(error))
        except (PickwatchError, OSError) as error:
            return _text(HTTPStatus.SERVICE_UNAVAILABLE, str(error))


def _request(environ: WSGIEnvironment) -> Request:
    length = environ.get("CONTENT_LENGTH", "")
    if environ.get("CONTENT_TYPE") != "application/json" or not (
        length.isdecimal() and float(length) <= _MAX_BODY
    ):
        raise BadInputError(f"a request must be application/json, of at most {_MAX_BODY:,} bytes")
    try:
        return msgspec.json.decode(environ["wsgi.input"].read(int(length)), type=Request)
    except ValueError as error:
        raise BadInputError(str(error)) from None


def _text(status: HTTPStatus, text: str) -> _Reply:
    return status, "text/plain; charset=utf-8", text.encode(errors="replace")
