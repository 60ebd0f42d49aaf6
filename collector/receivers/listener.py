"""Accepts the write port's connections itself, since aiohttp has no limit on their number."""

import asyncio
import errno
import logging
import socket
import ssl
from collections.abc import Coroutine
from contextlib import suppress

from aiohttp import web

from pickwatch.monitor.transport.connections import Connections

_BACKLOG = 1_024
_PAUSE_SECONDS = 0.1


class Listener:
    """Serves an application on the running loop, at every address that the host has."""

    def __init__(self, app: web.Application, connections: Connections, drain_seconds: float) -> None:
        self._connections = connections
        self._runner = web.AppRunner(
            app,
            logger=_logger,
            access_log=None,
            auto_decompress=False,
            read_bufsize=2**21,
            shutdown_timeout=drain_seconds,
        )
        self._sockets: list[socket.socket] = []
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self, host: str, port: int, tls: ssl.SSLContext | None) -> int:
        """Returns the port."""
        await self._runner.setup()
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        for family, address in dict.fromkeys((each[0], each[4]) for each in found):
            try:
                listening = socket.create_server(
                    (address[0], port, *address[2:]), family=family, backlog=_BACKLOG
                )
            except OSError as error:
                # A name may have an IPv6 address on a machine that has no IPv6.
                if len(found) > 1 and error.errno in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
                    continue
                raise
            listening.setblocking(False)
            self._sockets.append(listening)
            self._spawn(self._accept(listening, tls))
            port = listening.getsockname()[1]
        if not self._sockets:
            raise OSError
        return port

    async def stop(self) -> None:
        """Requests that are under way are answered."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for listening in self._sockets:
            listening.close()
        await self._runner.cleanup()

    async def _accept(self, listening: socket.socket, tls: ssl.SSLContext | None) -> None:
        while True:
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(listening)
            except OSError:  # such as no file to spare, which may pass
                await asyncio.sleep(_PAUSE_SECONDS)
            else:
                self._connections.admit(connection)
                self._spawn(self._serve(connection, tls))

    async def _serve(self, connection: socket.socket, tls: ssl.SSLContext | None) -> None:
        assert self._runner.server is not None
        with suppress(OSError):  # the client left, or does not speak TLS
            await asyncio.get_running_loop().connect_accepted_socket(self._runner.server, connection, ssl=tls)

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def _without_input(record: logging.LogRecord) -> bool:
    """aiohttp's errors quote the line that it could not parse, which may be a token or part of a prompt."""
    if record.exc_info and record.exc_info[0]:
        record.msg, record.args = "a request failed: %s", (record.exc_info[0].__name__,)
        record.exc_info = None
    return True


_logger = logging.getLogger("pickwatch.http")
_logger.addFilter(_without_input)
