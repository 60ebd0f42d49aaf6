"""A set of tools as it is kept: each name, and a digest of its definition."""

from collections.abc import Iterable, Mapping
from hashlib import blake2b
from typing import Any

import msgspec

from pickwatch.events.model import MAX_NAME_LENGTH

SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema", "parametersJsonSchema")


def tool_digests(definitions: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """Only the description and the arguments count, so that the provider's wrapping does not."""
    digests = {}
    for definition in definitions:
        inner = definition.get("function")
        tool = inner if isinstance(inner, Mapping) else definition
        name = tool.get("name")
        if isinstance(name, str) and name.isprintable() and 0 < len(name) <= MAX_NAME_LENGTH:
            schema = next((tool[key] for key in SCHEMA_KEYS if tool.get(key)), None)
            digests[name] = digest([tool.get("description") or "", schema])
    return digests


def digest(value: object) -> str:
    packed = msgspec.msgpack.encode(value, enc_hook=str, order="sorted")
    return blake2b(packed, digest_size=4).hexdigest()
