"""What a model request offered, and whether it left the model a choice."""

from collections.abc import Mapping
from typing import Any, Final

from pickwatch.collector.dialects.common.messages import TRANSFER_TOOL
from pickwatch.collector.dialects.common.options import SKILL_TOOLS
from pickwatch.collector.dialects.values import fields_of, is_list, items_of, parsed, remembering, text_of

_FREE_CHOICES: Final = ("", "auto", "validated", "mode_unspecified")
_ANY_TOOL: Final = ("required", "any")
_GEMINI_MODES: Final = {2: "any", 3: "none"}  # as protobuf numbers them


class Offer:
    def __init__(
        self,
        pool_size: int | None = None,
        handoff_pool: int | None = None,
        skill_pool: int | None = None,
        forced: bool = False,
        must_call: bool = False,
        alternatives: bool = False,
    ) -> None:
        self.pool_size: Final = pool_size
        self.handoff_pool: Final = handoff_pool
        self.skill_pool: Final = skill_pool
        self.forced: Final = forced  # the request named the tool, or forbade all of them
        self.must_call: Final = must_call
        self.alternatives: Final = alternatives  # it asked for several responses


NO_OFFER: Final = Offer()


@remembering
def offer_of_tools(definitions: Any) -> Offer:
    """From a list of tool definitions or names."""
    return Offer(*_pool(parsed(definitions)))


@remembering
def offer_of_request(request: Any) -> Offer:
    """From a provider's raw request, or its parameters alone."""
    fields = fields_of(parsed(request))
    fields = {**fields, **fields_of(fields.get("config"))}
    config = fields_of(_either(fields, "tool_config", "toolConfig"))  # Gemini's and Bedrock's
    gemini = fields_of(_either(config, "function_calling_config", "functionCallingConfig"))
    choice = (
        _either(fields, "tool_choice", "toolChoice")
        or fields.get("function_call")
        or config.get("toolChoice")
    )
    allowed = _either(gemini, "allowed_function_names", "allowedFunctionNames")
    if (named := fields_of(choice)).get("type") == "allowed_tools":
        named = fields_of(named.get("allowed_tools")) or named
        choice, allowed = named.get("mode"), named.get("tools")
    mode = _mode(choice or gemini.get("mode"))
    size, agents, skills = _pool(fields.get("tools") or fields.get("functions") or config.get("tools"))
    return Offer(
        size,
        agents,
        skills,
        forced=len(items_of(allowed)) == 1 if mode in _ANY_TOOL else mode not in _FREE_CHOICES,
        must_call=mode in _ANY_TOOL,
        alternatives=(fields.get("n") or _either(fields, "candidate_count", "candidateCount") or 1) != 1,
    )


def _either(fields: Mapping[str, Any], snake_case: str, camel_case: str) -> Any:
    return fields.get(snake_case) or fields.get(camel_case)


def _mode(choice: Any) -> str:
    """A mode such as `auto`, or else some word that stands for one named tool."""
    if fields := fields_of(choice):
        # Bedrock has the mode as the only key.
        choice = fields.get("type") or next(iter(fields))
    if type(choice) is int:
        return _GEMINI_MODES.get(choice, "")
    return "any" if choice is True else text_of(choice).lower().removeprefix("functioncallingconfigmode.")


def _pool(definitions: Any) -> tuple[int | None, int | None, int | None]:
    """The number of tools, and of the agents and the skills that one tool among them offers."""
    if not is_list(definitions):
        return None, None, None
    # Gemini puts all functions in one entry.
    tools = [
        tool
        for entry in definitions
        for tool in items_of(_either(fields_of(entry), "function_declarations", "functionDeclarations"))
        or [entry]
    ]
    agents = skills = None
    for tool in map(fields_of, tools):
        tool = fields_of(tool.get("function")) or tool
        name = text_of(tool.get("name"))
        if name == TRANSFER_TOOL:
            agents = _listed_values(tool, ("agent_name",))
        elif name in SKILL_TOOLS:
            skills = _listed_values(tool, SKILL_TOOLS[name]) or None
    return len(tools), agents, skills


def _listed_values(tool: Mapping[str, Any], arguments: tuple[str, ...]) -> int:
    schema = _either(tool, "parameters_json_schema", "parametersJsonSchema") or tool.get("parameters")
    properties = fields_of(fields_of(schema or tool.get("input_schema")).get("properties"))
    return max(len(items_of(fields_of(properties.get(name)).get("enum"))) for name in arguments)
