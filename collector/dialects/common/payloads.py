"""A model call that is recorded as the provider's own request and response."""

from collections.abc import Mapping
from typing import Any

from pickwatch.collector.dialects.common import outcomes
from pickwatch.collector.dialects.common.messages import (
    finish_reasons_in,
    request_answers_a_tool,
    responses_in,
)
from pickwatch.collector.dialects.common.options import Options
from pickwatch.collector.dialects.common.requests import offer_of_request
from pickwatch.collector.dialects.values import fields_of, id_of, parsed
from pickwatch.collector.otlp.view import View
from pickwatch.monitor.traces.facts import SpanFact


def read_model(
    span: View, fact: SpanFact, options: Options, keys: tuple[str, str], parameters: Mapping[str, Any]
) -> list[SpanFact]:
    """`keys` are those of the request and the response. `parameters` stand in for what the request lacks."""
    request, output = parsed(span.value(keys[0])), span.value(keys[1])
    response = parsed(output)
    outcomes.record_offer(fact, offer_of_request({**parameters, **fields_of(request)}))
    fact.ending = "failed" if span.failed else outcomes.ending_of(finish_reasons_in(response))
    fact.after_tool = request_answers_a_tool(request)
    fact.response_id = id_of(fields_of(response).get("id"))
    return outcomes.record_responses(fact, options, responses_in(response), outcomes.why_unseen(output))
