"""The image's health check. It goes through no proxy, and asks only this container's own read port."""

import os
import sys
from contextlib import suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from ssl import CERT_NONE, create_default_context

host, _, port = os.environ["PICKWATCH_METRICS"].rpartition(":")
address = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(host, host) + f":{port}"
# The certificate names the service and not loopback, and no secret is sent.
tls = create_default_context()
tls.check_hostname, tls.verify_mode = False, CERT_NONE

for connection in (HTTPConnection(address, timeout=4), HTTPSConnection(address, timeout=4, context=tls)):
    with suppress(OSError, HTTPException):
        connection.request("GET", "/readyz")
        sys.exit(connection.getresponse().status != 200)
sys.exit(1)
