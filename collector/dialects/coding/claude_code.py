"""Claude Code and its Agent SDK: log records by default, and spans where tracing is switched on."""

from typing import Final

from pickwatch.collector.dialects.coding.runs import LoggedRun, seconds_in
from pickwatch.collector.dialects.common import outcomes
from pickwatch.collector.dialects.common.messages import call
from pickwatch.collector.dialects.common.options import Options
from pickwatch.collector.dialects.common.requests import offer_of_tools
from pickwatch.collector.dialects.values import fields_of, id_of, parsed
from pickwatch.collector.otlp.view import View
from pickwatch.monitor.traces.facts import SpanFact

SPANS: Final = "com.anthropic.claude_code.tracing"
LOGS: Final = "com.anthropic.claude_code.events"
RUN_EVENTS: Final = ("tool_decision", "tool_result")
# Other requests name a session, suggest a prompt or sum up, and may list the tools too.
_AGENT_SOURCES: Final = ("sdk", "repl_main_thread", "agent")


def read(span: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    match span.text("span.type") or span.name.removeprefix("claude_code."):
        case "interaction":
            fact.role = "agent"
        case "llm_request" if (span.text("query_source") or "sdk").startswith(_AGENT_SOURCES):
            return _read_model(span, fact, options)
        case "tool":
            # `gen_ai.tool.name` lacks the server of an MCP tool, which the model named.
            call_id = span.text("tool_use_id") or span.text("gen_ai.tool.call.id")
            run = call(span.text("tool_name"), call_id, {"skill_name": span.text("skill_name")})
            return outcomes.record_run(fact, options, run)
    return [fact]


def _read_model(span: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    reason = span.text("stop_reason") or span.value("gen_ai.response.finish_reasons")
    has_call = span.value("response.has_tool_call")
    fact.ending = outcomes.ending_of("tool_use" if has_call is True else reason)
    if span.failed or span.value("success") is False:
        fact.ending = "failed"
    fact.response_id = id_of(span.text("gen_ai.response.id"))
    count = span.value("tools_count")
    size = count if type(count) is int and 0 < count < 2**31 else None
    outcomes.record_offer(fact, offer_of_tools(span.text("tools")), size)
    made_no_call = fact.ending is None and (reason == "end_turn" or has_call is False)
    return outcomes.record_responses(fact, options, [[]] if made_no_call else None)


def logged_run(event: str, record: View) -> LoggedRun | None:
    """A call that the user rejects has a decision and no result. Only its id shows that the two are one."""
    call_id, event = record.text("tool_use_id"), event.removeprefix("claude_code.")
    if event not in RUN_EVENTS or (event == "tool_decision" and not call_id):
        return None
    name, details = record.text("tool_name"), fields_of(parsed(record.text("tool_parameters")))
    if name == "mcp_tool":
        server, tool = details.get("mcp_server_name"), details.get("mcp_tool_name")
        name = f"mcp__{server}__{tool}" if server and tool else ""
    arguments = {**fields_of(parsed(record.text("tool_input"))), **details}
    session, seconds = record.text("session.id"), seconds_in(record.value("duration_ms"))
    return LoggedRun(call(name, call_id, arguments), session, record.text("prompt.id") or session, seconds)
