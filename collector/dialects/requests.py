"""What a model request offered, and whether it left the model a choice."""

from typing import Any, Final

from pickwatch.collector.dialects.messages import TRANSFER_TOOL
from pickwatch.collector.dialects.values import fields_of, is_list, items_of, parsed, remembering, text_of

_FREE_CHOICES: Final = ("", "auto", "allowed_tools", "validated", "mode_unspecified")
_ANY_TOOL: Final = ("required", "any")


class Offer:
    def __init__(
        self,
        pool_size: int | None = None,
        handoff_pool: int | None = None,
        forced: bool = False,
        must_call: bool = False,
        alternatives: bool = False,
    ) -> None:
        self.pool_size: Final = pool_size
        self.handoff_pool: Final = handoff_pool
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
    fields = fields_of(fields.get("config")) or fields
    gemini = fields_of(fields_of(fields.get("tool_config")).get("function_calling_config"))
    choice = _mode(fields.get("tool_choice") or fields.get("function_call") or gemini.get("mode"))
    names_one = len(items_of(gemini.get("allowed_function_names"))) == 1
    return Offer(
        *_pool(fields.get("tools") or fields.get("functions")),
        forced=names_one if choice in _ANY_TOOL else choice not in _FREE_CHOICES,
        must_call=choice in _ANY_TOOL,
        alternatives=(fields.get("n") or fields.get("candidate_count") or 1) != 1,
    )


def _mode(choice: Any) -> str:
    """A mode such as `auto`, or else some word that stands for one named tool."""
    if fields := fields_of(choice):
        # Bedrock has the mode as the only key.
        choice = fields.get("type") or next(iter(fields))
    return text_of(choice).lower()


def _pool(definitions: Any) -> tuple[int | None, int | None]:
    if not is_list(definitions):
        return None, None
    # Gemini puts all functions in one entry.
    tools = [
        tool
        for entry in definitions
        for tool in items_of(fields_of(entry).get("function_declarations")) or [entry]
    ]
    transfer = next((tool for tool in map(fields_of, tools) if tool.get("name") == TRANSFER_TOOL), None)
    if transfer is None:
        return len(tools), None
    schema = fields_of(transfer.get("parameters") or transfer.get("parameters_json_schema"))
    agents = fields_of(fields_of(schema.get("properties")).get("agent_name")).get("enum")
    return len(tools), len(items_of(agents))
