"""How to reach Kafka."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pickwatch.events.errors import BadInputError
from pickwatch.monitor.config import Duration

_DEFAULT_SESSION = Duration("10s")


@dataclass(frozen=True)
class Kafka:
    hosts: str | None = None
    """Brokers, as HOST:PORT,HOST:PORT. With these, the sidecar is one replica of a cluster."""
    prefix: str = "pickwatch"
    """Begins the names of the cluster's topics and groups."""
    partitions: int = 12
    """The most replicas that can share the work. It is fixed once the topics exist."""
    compression: Literal["zstd", "lz4", "snappy", "gzip"] = "snappy"
    """The codec of what pickwatch writes. It reads all four. zstd is smaller, and costs more CPU."""
    session_timeout: Duration = _DEFAULT_SESSION
    """How long a replica may be silent before the others take over its partitions."""
    otlp_topic: str | None = None
    """Also read spans from this topic of the OpenTelemetry Collector's, such as otlp_spans."""
    tls: bool = False
    """Use TLS, trusting the system's authorities. A CA or a certificate implies it."""
    ca: Path | None = None
    """A PEM file of the authorities to trust instead."""
    cert: Path | None = None
    """A PEM file with a client certificate and its key."""
    sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    """The SASL mechanism."""
    username: str | None = None
    """The SASL user."""
    password: str | None = field(default=None, repr=False)
    """The SASL password. Give it in PICKWATCH_KAFKA_PASSWORD, since other users can see flags."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "session_timeout", Duration(self.session_timeout))
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", self.prefix):
            raise BadInputError(f"a Kafka prefix takes letters, digits and ._- only, unlike {self.prefix!r}")
        if self.partitions < 1:
            raise BadInputError(f"Kafka needs at least 1 partition, not {self.partitions}")
        if len({self.sasl is None, self.username is None, self.password is None}) > 1:
            raise BadInputError("SASL needs a mechanism, a username and a password together")
        if self.otlp_topic and not self.hosts:
            raise BadInputError("reading an OTLP topic needs Kafka's hosts")

    def name(self, part: str) -> str:
        return f"{self.prefix}.{part}"
