"""Serves /metrics through prometheus-client, which renders each snapshot once for each kind of request."""

import threading
from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.registry import Collector

from pickwatch.exporters.history import History
from pickwatch.exporters.prometheus.metrics import SnapshotCollector

_VARIES_BY = ("REQUEST_METHOD", "QUERY_STRING", "HTTP_ACCEPT", "HTTP_ACCEPT_ENCODING")


class MetricsApp:
    def __init__(self, history: History, *collectors: Collector) -> None:
        self._history = history
        self._lock = threading.Lock()
        self._present = history.look()
        self._rendered: dict[object, tuple[Any, list[bytes]]] = {}
        registry = CollectorRegistry()
        for collector in (*collectors, SnapshotCollector(lambda: self._present)):
            registry.register(collector)
        self._app = make_wsgi_app(registry)

    def __call__(self, environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        kind = tuple(map(environ.get, _VARIES_BY))
        with self._lock:
            if (present := self._history.look()) is not self._present:
                self._present, self._rendered = present, {}
            if kind not in self._rendered:
                heads: list[Any] = []
                body = list(self._app(environ, lambda *head: heads.append(head)))
                self._rendered[kind] = heads[0], body
            (status, headers), body = self._rendered[kind]
        respond(status, list(headers))  # the server adds to the list
        return body
