"""Keeps the connections of a port to a number, so that idle ones cannot use up the process's files."""

import os
import socket
import sys
import threading
from contextlib import suppress

READ_CONNECTIONS = 128  # each has a thread
_OTHER_FILES = 256  # the state, Kafka and forwarding
_FEWEST = 16


def files_for_each_port() -> int:
    """How many connections each of the two write ports may have, within the limit on open files."""
    files = 2**13
    if sys.platform != "win32":
        files = os.sysconf("SC_OPEN_MAX")
    return max((files - READ_CONNECTIONS - _OTHER_FILES) // 2, _FEWEST)


class Connections:
    """A new connection is always let in. When there is no room, the one unused for longest is closed."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._lock = threading.Lock()
        self._by_last_use: dict[int, socket.socket] = {}

    def admit(self, connection: socket.socket) -> None:
        with self._lock:
            if len(self._by_last_use) >= self._most:
                self._by_last_use = {
                    fd: each for fd, each in self._by_last_use.items() if each.fileno() == fd
                }
            if len(self._by_last_use) >= self._most:
                stalest = self._by_last_use.pop(next(iter(self._by_last_use)))
                with suppress(OSError):  # whatever is reading from it sees the end, and closes it
                    socket.socket.shutdown(stalest, socket.SHUT_RDWR)
            self._by_last_use.pop(connection.fileno(), None)
            self._by_last_use[connection.fileno()] = connection

    def note_use(self, descriptor: int) -> None:
        with self._lock:
            if connection := self._by_last_use.pop(descriptor, None):
                self._by_last_use[descriptor] = connection
