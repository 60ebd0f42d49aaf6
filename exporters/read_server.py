"""Serves the read port from threads of its own, so that it answers however busy the write ports are."""

import socket
import ssl
import sys
import threading
from socketserver import TCPServer, ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import WSGIApplication

from pickwatch.monitor.transport.connections import READ_CONNECTIONS, Connections


class ReadServer(ThreadingMixIn, WSGIServer):
    daemon_threads = True
    request_queue_size = 1_024

    def __init__(self, app: WSGIApplication, host: str, port: int, tls: ssl.SSLContext | None = None) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._tls = tls
        self._connections = Connections(READ_CONNECTIONS)
        super().__init__((host, port), _QuietHandler)
        self.set_app(app)
        threading.Thread(target=self.serve_forever, args=(0.1,), name="pickwatch-reads", daemon=True).start()

    def server_bind(self) -> None:
        # The inherited method looks the host's name up, which can stall for seconds.
        TCPServer.server_bind(self)
        self.server_name, self.server_port = self.socket.getsockname()[:2]
        self.setup_environ()
        self.base_environ["HTTPS"] = "on" if self._tls else "off"

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, address = self.socket.accept()
        if self._tls:  # the handshake is left to the request's own thread, where it holds up no other
            connection = self._tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        self._connections.admit(connection)
        return connection, address

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # the client left, fell silent or does not speak TLS
            super().handle_error(request, client_address)

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _QuietHandler(WSGIRequestHandler):
    timeout = 30

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes are not news."""
