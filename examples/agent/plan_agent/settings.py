"""Every setting of the agent. Each is a variable: `max_steps` is `AGENT_MAX_STEPS`."""

import os
from typing import Annotated, Literal, Self

import msgspec
from msgspec import Meta

from pickwatch.events.errors import BadInputError

_PREFIX = "AGENT_"
Count = Annotated[int, Meta(ge=1)]


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    base_url: str = "http://127.0.0.1:8080/v1"
    model: str = "local"
    api_key: str = "unused"
    constraint: Literal["grammar", "json_schema"] = "grammar"
    script: str | None = None
    library: Literal["v1", "v2", "v3", "none"] = "v1"
    evidence: Literal["samples", "keywords"] = "samples"
    samples: Annotated[int, Meta(ge=2)] = 5
    temperature: Annotated[float, Meta(gt=0, le=2)] = 0.7  # at 0, samples would agree whatever was asked
    confidence: str | None = None
    defer_below: Annotated[float, Meta(ge=0, le=1)] = 0.6  # untrained, 4 samples in 5 must agree
    max_steps: Count = 3
    max_replans: Annotated[int, Meta(ge=0)] = 1
    otlp: str | None = None
    state: str = "agent-state"
    postgres: str | None = None
    workers: Count = 1
    queue: Count = 64

    @classmethod
    def from_environment(cls) -> Self:
        variables = {field: os.environ.get(_PREFIX + field.upper()) for field in cls.__struct_fields__}
        try:
            return msgspec.convert({k: v for k, v in variables.items() if v}, cls, strict=False)
        except msgspec.ValidationError as error:
            raise BadInputError(f"an {_PREFIX}* variable is invalid: {error}") from None
