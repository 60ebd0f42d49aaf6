"""The settings that a dialect reads, and the tools whose calls are not picks of that tool."""

from typing import Final

# A skill is loaded through one tool, whose argument is the real choice. The first key that is there holds.
SKILL_TOOLS: Final[dict[str, tuple[str, ...]]] = {
    "load_skill": ("skill_name", "skillName", "name"),  # Google ADK, Agent Framework, Mastra
    "Skill": ("skill", "skill_name", "command"),  # Claude Code and its Agent SDK
    "skills": ("skill_name",),  # Strands
    "skill": ("name",),  # Mastra
    "activate_skill": ("name",),  # Gemini CLI
    "load_capability": ("id",),  # pydantic-ai
}
# These look for what could be picked, or work on a skill that has been picked already.
_HELPER_TOOLS: Final = (
    *("search_tools", "load_tool", "tool_search", "ToolSearch", "toolSearchTool"),
    *("tool_search_tool_regex", "tool_search_tool_bm25", "list_skills", "search_skills", "skill_search"),
    *("load_skill_resource", "read_skill_resource", "skill_read", "run_skill_script"),
    *("unload_skill", "unload_capability"),
)


class Options:
    """`scores` keeps those of all documents. A skill tool that is given no argument is an ordinary tool."""

    def __init__(self, scores: bool, skill_tools: dict[str, str]) -> None:
        self.scores: Final = scores
        named = SKILL_TOOLS | {tool: (argument,) for tool, argument in skill_tools.items()}
        self.skill_tools: Final = {tool: keys for tool, keys in named.items() if all(keys)}
        self.helper_tools: Final = frozenset(_HELPER_TOOLS).difference(skill_tools)
