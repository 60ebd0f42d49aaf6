"""Gemini CLI. Each model call and each batch of tools starts a trace, so its session stands for one."""

from typing import Final

from pickwatch.collector.dialects import genai
from pickwatch.collector.dialects.coding.runs import LoggedRun, seconds_in, trace_id_for
from pickwatch.collector.dialects.common import outcomes
from pickwatch.collector.dialects.common.messages import call
from pickwatch.collector.dialects.common.options import Options
from pickwatch.collector.dialects.values import fields_of, parsed
from pickwatch.collector.otlp.view import View
from pickwatch.monitor.traces.facts import SpanFact

SCOPE: Final = "gemini-cli"  # and its service's name
TOOL_CALL: Final = "gemini_cli.tool_call"


def trace_id_of(span: View) -> bytes:
    session = span.text("gen_ai.conversation.id")
    return trace_id_for(session) if session else bytes(span.record.trace_id)


def read(span: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    match span.text(genai.OPERATION):
        case "llm_call" if "gen_ai.tool.definitions" in span.attributes:  # the others route or sum up
            fact.ending = "failed" if span.failed else None
            return genai.read_details(span, fact, options)
        case "tool_call":
            call_id = span.text("gen_ai.tool.call_id") or span.text("gen_ai.tool.call.id")
            arguments = fields_of(parsed(span.text("gen_ai.input.messages"))).get("args")
            return outcomes.record_run(fact, options, call(span.text("gen_ai.tool.name"), call_id, arguments))
    return [fact]


def logged_run(record: View) -> LoggedRun:
    """By default only this has the arguments, and so the skill."""
    session, seconds = record.text("session.id"), seconds_in(record.value("duration_ms"))
    run = LoggedRun(
        call(record.text("function_name"), None, record.text("function_args")), session, session, seconds
    )
    run.leaves_its_trace = bool(session)
    return run
