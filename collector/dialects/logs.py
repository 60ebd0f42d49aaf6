"""GenAI log records that describe a model call, whose span then has no content."""

from typing import Final

from pickwatch.collector.dialects import genai, outcomes
from pickwatch.collector.dialects.messages import calls_in
from pickwatch.collector.dialects.values import fields_of, parsed, text_of
from pickwatch.collector.otlp.view import View
from pickwatch.events.errors import BadInputError
from pickwatch.monitor.traces.facts import SpanFact

CHOICE_EVENT: Final = "gen_ai.choice"
MODEL_EVENTS: Final = (CHOICE_EVENT, genai.DETAILS_EVENT)
_MAX_CHOICES: Final = 128  # OpenAI's limit on `n`


def event_name(record: View) -> str:
    """Older SDKs have the name in an attribute."""
    return text_of(record.record.event_name) or record.text("event.name")


def read(record: View, fact: SpanFact) -> list[SpanFact]:
    if event_name(record) == CHOICE_EVENT:
        return _read_choice(record, fact)
    if (record.text(genai.OPERATION) or "chat") not in genai.MODEL_OPERATIONS:
        return []
    fact.carrier = "details"
    return genai.read_details(record, fact)


def _read_choice(record: View, fact: SpanFact) -> list[SpanFact]:
    body = fields_of(parsed(record.body()))
    index = body.get("index") or 0
    if type(index) is not int or not 0 <= index < _MAX_CHOICES:
        raise BadInputError(f"the index of a `{CHOICE_EVENT}` must be a whole number below {_MAX_CHOICES}")
    fact.carrier, fact.choice = "choice", index
    fact.ending = outcomes.ending_of(body.get("finish_reason"))
    # Gemini's instrumentors write `content`, and OpenLLMetry puts the calls beside the message.
    message = fields_of(body.get("message") or body.get("content"))
    calls = calls_in(message) or calls_in({"tool_calls": body.get("tool_calls")})
    return outcomes.record_responses(fact, [calls] if calls or message else None)
