"""The sidecar's settings. Each is a flag, a PICKWATCH_* variable and a key of the TOML file."""

import re
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit

from pickwatch.collector.content.folder import MEGABYTES, SECONDS
from pickwatch.events.errors import BadInputError
from pickwatch.monitor.config import Duration

HTTP_ADDRESS = "127.0.0.1:4318"
METRICS_ADDRESS = "127.0.0.1:9464"
IN_MEMORY = "memory"
_MOST_WORKERS = 32


@dataclass(frozen=True, kw_only=True)
class Serving:
    grpc: str = "127.0.0.1:4317"
    """HOST:PORT for OTLP over gRPC. Port 0 takes any free one."""
    http: str = HTTP_ADDRESS
    """HOST:PORT for OTLP over HTTP, events, labels, promote and reset."""
    metrics: str = METRICS_ADDRESS
    """HOST:PORT for the live page, metrics, status and verdicts."""
    state: str = "pickwatch-state"
    """The folder that holds the state, or "memory" to keep none."""
    workers: int = 0
    """How many further processes read spans, to use more than one core. More than two seldom help."""
    token: str | None = field(default=None, repr=False)
    """The bearer token that writes need. Give it in PICKWATCH_TOKEN, since other users can see flags."""
    admin_token: str | None = field(default=None, repr=False)
    """The bearer token that promote and reset need."""
    read_token: str | None = field(default=None, repr=False)
    """The token that the read port needs. Beyond loopback, `sample` is off without one."""
    allow_remote_writes: bool = False
    """Listen for writes beyond loopback with no token, so that whoever can connect can change a verdict."""
    tls_cert: Path | None = None
    """A PEM certificate chain, which turns on TLS for both write ports."""
    tls_key: Path | None = None
    """The PEM key of that certificate."""
    read_tls: bool = False
    """Use that certificate on the read port too."""
    forward: str | None = None
    """Pass each OTLP request on, unchanged, to this http(s):// or grpc(s):// endpoint."""
    forward_headers: str = field(default="", repr=False)
    """Headers for that endpoint, as in OTEL_EXPORTER_OTLP_HEADERS: name=value,name=value."""
    events_out: Path | None = None
    """Append each decision to this JSONL file."""
    record: Path | None = None
    """Keep a sample of whole model calls in this folder, for `pickwatch shadow`. They hold prompts."""
    record_mb: float = MEGABYTES
    """The most megabytes that the folder holds. The sample gets thinner to fit."""
    record_age: Duration = Duration(SECONDS)  # noqa: RUF009
    """How long a recorded call is kept."""
    confidence: Path | None = None
    """A model from `pickwatch calibrate`, which judges the decisions of its selector by their scores."""
    archive: Path | None = None
    """Export the safety case of this archive of learned rules, as `pickwatch safety` makes it."""
    archive_audit: Path | None = None
    """That archive's audit file."""
    archive_bias_threshold: float = 0.1
    """The largest gain bias that a seedable rule may have."""
    archive_min_exam: Literal["passed", "flagged", "none"] = "passed"
    """The lowest exam that may seed."""

    def __post_init__(self) -> None:
        split_address(self.metrics)
        if not 0 <= self.workers <= _MOST_WORKERS:
            raise BadInputError(f"workers must be 0 to {_MOST_WORKERS}, not {self.workers}")
        remote = [address for address in (self.grpc, self.http) if not is_loopback(split_address(address)[0])]
        if remote and self.token is None and not self.allow_remote_writes:
            raise BadInputError(
                f"{remote[0]} would take writes from other machines, and a forged label changes a verdict:"
                " set PICKWATCH_TOKEN, or pass --allow-remote-writes"
            )
        for token in (self.token, self.admin_token, self.read_token):
            check_token(token)
        if self.token is not None and self.token == self.admin_token:
            raise BadInputError("the admin token must differ from the token that every writer holds")
        if self.read_token is not None and self.read_token in (self.token, self.admin_token):
            raise BadInputError("the read token must differ from the others, or every reader could write")
        if self.read_tls and self.tls_cert is None:
            raise BadInputError("--read-tls needs --tls-cert and --tls-key")
        if (self.tls_cert is None) != (self.tls_key is None):
            raise BadInputError("TLS needs both --tls-cert and --tls-key")
        if self.archive_audit and not self.archive:
            raise BadInputError("--archive-audit needs --archive")

    def headers_to_forward(self) -> dict[str, str]:
        pairs = [pair.partition("=") for pair in self.forward_headers.split(",") if pair.strip()]
        if not all(equals for _, equals, _ in pairs):
            raise BadInputError("headers to forward must be name=value, separated by commas")
        return {name.strip(): unquote(value.strip()) for name, _, value in pairs}


def check_token(token: str | None) -> None:
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise BadInputError("a token must be printable ASCII without spaces, and not empty")


def state_directory(state: str | Path | None) -> Path | None:
    if state == "":
        raise BadInputError(f'state must be a folder or "{IN_MEMORY}"')
    return None if state is None or state == IN_MEMORY else Path(state).expanduser()


def split_address(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port is not None and parts.netloc == address:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise BadInputError(f"{address!r} is not HOST:PORT, such as 127.0.0.1:4318 or [::1]:4318")


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
