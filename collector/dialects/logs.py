"""Log records: GenAI's, about a model call whose span has no content, and a coding agent's tool runs."""

from typing import Final

from pickwatch.collector.dialects import genai
from pickwatch.collector.dialects.coding import claude_code, codex, gemini_cli
from pickwatch.collector.dialects.coding.runs import LoggedRun
from pickwatch.collector.dialects.common import outcomes
from pickwatch.collector.dialects.common.messages import calls_in
from pickwatch.collector.dialects.common.options import Options
from pickwatch.collector.dialects.values import fields_of, parsed, text_of
from pickwatch.collector.otlp.view import View
from pickwatch.events.errors import BadInputError
from pickwatch.monitor.traces.facts import SpanFact

CHOICE_EVENT: Final = "gen_ai.choice"
_MAX_CHOICES: Final = 128  # OpenAI's limit on `n`


def event_name(record: View) -> str:
    """Older SDKs have the name in an attribute. So has Codex, whose own field holds a place in its source."""
    return record.text("event.name") or text_of(record.record.event_name)


def logged_run(name: str, record: View) -> LoggedRun | None:
    if record.scope == claude_code.LOGS or name.startswith("claude_code."):
        return claude_code.logged_run(name, record)
    if name == gemini_cli.TOOL_CALL:
        return gemini_cli.logged_run(record)
    return codex.logged_run(name, record) if name.startswith("codex.") else None


def is_about_a_model(name: str, record: View) -> bool:
    # Gemini CLI's have no output, and name traces that its spans are taken out of.
    return name in (CHOICE_EVENT, genai.DETAILS_EVENT) and record.scope != gemini_cli.SCOPE


def read(record: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    if event_name(record) == CHOICE_EVENT:
        return _read_choice(record, fact, options)
    if (record.text(genai.OPERATION) or "chat") not in genai.MODEL_OPERATIONS:
        return []
    fact.carrier = "details"
    return genai.read_details(record, fact, options)


def _read_choice(record: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    body = fields_of(parsed(record.body()))
    index = body.get("index") or 0
    if type(index) is not int or not 0 <= index < _MAX_CHOICES:
        raise BadInputError(f"the index of a `{CHOICE_EVENT}` must be a whole number below {_MAX_CHOICES}")
    fact.carrier, fact.choice = "choice", index
    fact.ending = outcomes.ending_of(body.get("finish_reason"))
    # Gemini's instrumentors write `content`, and OpenLLMetry puts the calls beside the message.
    message = fields_of(body.get("message") or body.get("content"))
    calls = calls_in(message) or calls_in({"tool_calls": body.get("tool_calls")})
    return outcomes.record_responses(fact, options, [calls] if calls or message else None)
