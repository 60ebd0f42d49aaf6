"""Codex, whose log records name each tool that it ran. They name its conversation, and not the turn."""

import re
from typing import Final

from pickwatch.collector.dialects.coding.runs import LoggedRun, seconds_in
from pickwatch.collector.dialects.common.messages import call
from pickwatch.collector.dialects.values import name_of
from pickwatch.collector.otlp.view import View

# Codex loads a skill by reading its file in the shell, and then logs the skill as well.
_READS_A_SKILL: Final = re.compile(r"\b(cat|sed|head|nl|type|Get-Content)\b[^|;&>]{0,500}SKILL\.md")


def logged_run(event: str, record: View) -> LoggedRun | None:
    conversation = record.text("conversation.id")
    if event == "codex.skill_invocation":
        load = call("load_skill")
        load.skill = name_of(record.text("skill.name"))
        run = LoggedRun(load, conversation, conversation)
        run.forced = record.text("skill.invocation_type") == "explicit"  # the user named it
        return run
    if event != "codex.tool_result" or _READS_A_SKILL.search(arguments := record.text("arguments")):
        return None
    name, namespace = record.text("tool_name"), record.text("tool_namespace")
    if namespace.startswith("mcp__") and not name.startswith(namespace):
        name = f"{namespace.removesuffix('__')}__{name}"
    seconds = seconds_in(record.value("duration_ms"))
    return LoggedRun(call(name, record.text("call_id"), arguments), conversation, conversation, seconds)
