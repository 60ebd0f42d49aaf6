"""Reads the bodies of HTTP requests within a shared budget, which a stalled client cannot hold on to."""

import asyncio
from dataclasses import dataclass, field

from aiohttp import http, web

from pickwatch.events.errors import BadInputError, TooLargeError, UnavailableError
from pickwatch.monitor.transport.compression import MAX_BODY_BYTES, TOO_LARGE

MAX_ARRIVING_BYTES = 4 * MAX_BODY_BYTES
UPLOAD_SECONDS = 30.0  # as long as the Collector waits for an answer
TOO_SLOW = "the request did not arrive in time"


@dataclass(eq=False)
class _Upload:
    deadline: asyncio.Timeout
    chunks: list[bytes] = field(default_factory=list)


class Uploads:
    def __init__(self) -> None:
        self._sizes: dict[_Upload, int] = {}  # the one that has been silent for longest is first
        self._total = 0

    async def read(self, request: web.Request) -> bytes:
        if (request.content_length or 0) > MAX_BODY_BYTES:
            raise TooLargeError(TOO_LARGE)
        upload = _Upload(asyncio.timeout(UPLOAD_SECONDS))
        self._sizes[upload] = 0
        try:
            async with upload.deadline:
                async for chunk in request.content.iter_any():
                    self._add(upload, chunk)
            if upload not in self._sizes:
                raise TimeoutError
            return b"".join(upload.chunks)
        except TimeoutError:
            raise UnavailableError(TOO_SLOW if upload in self._sizes else "pickwatch is overloaded") from None
        except (ConnectionError, web.RequestPayloadError, http.HttpProcessingError):
            raise BadInputError("the body is cut short or badly framed") from None
        finally:
            self._drop(upload)

    def _add(self, upload: _Upload, chunk: bytes) -> None:
        if upload not in self._sizes:
            raise TimeoutError
        upload.chunks.append(chunk)
        self._sizes[upload] = size = self._sizes.pop(upload) + len(chunk)
        self._total += len(chunk)
        if size > MAX_BODY_BYTES:
            raise TooLargeError(TOO_LARGE)
        while self._total > MAX_ARRIVING_BYTES:
            stalest = next(each for each, held in self._sizes.items() if held)
            self._drop(stalest)
            if not stalest.deadline.expired():
                stalest.deadline.reschedule(0)

    def _drop(self, upload: _Upload) -> None:
        self._total -= self._sizes.pop(upload, 0)
        upload.chunks.clear()
