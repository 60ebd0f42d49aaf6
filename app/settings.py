"""The sidecar's settings. Each is a flag, a PICKWATCH_* variable and a key of the TOML file."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from pickwatch.events.errors import BadInputError

HTTP_ADDRESS = "127.0.0.1:4318"
METRICS_ADDRESS = "127.0.0.1:9464"
IN_MEMORY = "memory"


@dataclass(frozen=True, kw_only=True)
class Serving:
    grpc: str = "127.0.0.1:4317"
    """HOST:PORT for OTLP over gRPC. Port 0 takes any free one."""
    http: str = HTTP_ADDRESS
    """HOST:PORT for OTLP over HTTP, events, labels, promote and reset."""
    metrics: str = METRICS_ADDRESS
    """HOST:PORT for metrics, status and verdicts."""
    state: str = "pickwatch-state"
    """The folder that holds the state, or "memory" to keep none."""

    def __post_init__(self) -> None:
        for address in (self.grpc, self.http, self.metrics):
            split_address(address)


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
