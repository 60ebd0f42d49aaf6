"""The answers of a decision model, which picks one of the options that each question lists."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from pickwatch.collector.dialects.common.documents import is_number
from pickwatch.collector.dialects.common.outcomes import MAX_PICKS, why_unseen
from pickwatch.collector.dialects.values import fields_of, items_of, name_of, parsed
from pickwatch.monitor.traces.facts import Origin, SpanFact


def record_choices(fact: SpanFact, output: Any) -> list[SpanFact]:
    """A fact for each question of choice. One that has a name is a selector of its own."""
    fact.role = "stated"
    response = fields_of(parsed(output))
    answers = response.get("answers") or [response]
    named: list[tuple[Any, Any]] = [*fields_of(answers).items()]
    named += [(fields_of(each).get("name"), each) for each in items_of(answers)]
    facts = []
    for at, (question, answer) in enumerate(named[:MAX_PICKS]):
        if pick := _option(fields_of(answer).get("choice")):
            scores = _chances(answer)
            own = replace(
                fact, choice=at, picks=(pick,), scores=scores or None, pool_size=len(scores) or None
            )
            origin = fact.origin
            if (name := name_of(question)) and not origin.selector:
                selector = name_of(f"{origin.service}/{name}" if origin.service else name)
                own.origin = Origin(origin.service, selector, origin.tag)
            facts.append(own)
    if not facts:
        fact.gap = "no_choice" if "answers" in response else why_unseen(output)
    return facts or [fact]


def _option(value: Any) -> str | None:
    return str(value).lower() if isinstance(value, bool) else name_of(value)


def _chances(answer: Mapping[str, Any]) -> dict[str, float]:
    given = answer.get("probabilities")
    pairs: list[tuple[Any, Any]] = list(fields_of(given).items())
    pairs += [(each.get("value"), each.get("probability")) for each in map(fields_of, items_of(given))]
    return {name: float(chance) for value, chance in pairs if (name := _option(value)) and is_number(chance)}
