"""Which spans are worth reading, and by which dialect."""

import re
from typing import Any, Final

from pickwatch.collector.conventions import Conventions
from pickwatch.collector.dialects.common.options import Options
from pickwatch.collector.dialects.stated import StatedDialect, slices_on
from pickwatch.collector.dialects.table import (
    AGENT_KEY,
    AGENT_SPAN_KEYS,
    BY_SCOPE,
    CONVERSATION_KEYS,
    DIALECTS,
)
from pickwatch.collector.dialects.values import name_of
from pickwatch.collector.otlp.tool_sets import ToolSets
from pickwatch.collector.otlp.twin_responses import TwinResponses
from pickwatch.collector.otlp.view import Attributes, View
from pickwatch.monitor.traces.facts import AGENT, Named, SpanFact, TraceFacts

_THRESHOLD: Final = re.compile(r"(?:^|,)\s*ot=(?:[^,;]*;)*th:([0-9a-f]{1,14})(?=[;,\s]|$)")
_THRESHOLD_DIGITS: Final = 14
# Going through this many keys of a protobuf map costs as much as looking up every mark in it.
_FEW_ATTRIBUTES: Final = 12
_MOST_SHAPES: Final = 1_024
_LONGEST_SHAPE: Final = 1_024  # characters


class Recogniser:
    """It is shared between threads."""

    def __init__(self, conventions: Conventions, scores: bool, joins_twins: bool = True) -> None:
        self.conventions = conventions
        self._twins = TwinResponses() if joins_twins else None
        self.tool_sets = ToolSets(conventions.tag_by_tools)
        self.options = Options(scores, conventions.skill_tools)
        self.stated = StatedDialect(conventions)
        self._ranked = list(
            dict.fromkeys([*DIALECTS, CONVERSATION_KEYS[0], *self.stated.keys, *conventions.slice])
        )
        self._slices = conventions.slice
        self._marks_by_shape: dict[tuple[Any, ...], list[str]] = {}

    def join_twins(self, traces: list[TraceFacts]) -> None:
        if self._twins is not None:
            self._twins.join(traces)

    def marks_on(self, attributes: Attributes) -> list[str]:
        """The keys that make a span worth reading, with the mark of its dialect first."""
        if len(attributes) > _FEW_ATTRIBUTES:
            return [mark for mark in self._ranked if mark in attributes]
        shape = tuple(attributes)  # the spans of one library repeat a few
        marks = self._marks_by_shape.get(shape)
        if marks is None:
            if len(self._marks_by_shape) >= _MOST_SHAPES:
                self._marks_by_shape.clear()
            marks = [mark for mark in self._ranked if mark in shape]
            if len(repr(shape)) <= _LONGEST_SHAPE:
                self._marks_by_shape[shape] = marks
        return marks

    def read(self, span: View, fact: SpanFact, marks: list[str]) -> list[SpanFact]:
        """Fill in a fact that has only the span's ids and times. Alternative responses give more."""
        if state := span.record.trace_state:
            fact.sampling = _threshold(state)
        for key in CONVERSATION_KEYS:
            if key in span.attributes:
                fact.conversation_id = _conversation_id(span.value(key))
                break
        dialect = BY_SCOPE.get(span.scope) or DIALECTS.get(marks[0])
        facts = [fact] if dialect is None else dialect(span, fact, self.options)
        if fact.role != "model":  # whose dialect knows more ways for a call to fail
            fact.has_error = span.failed
        if self._slices or fact.role == "agent" or AGENT_KEY in span.attributes:
            slices = _agent_of(span, fact) or fact.slices
            slices += slices_on(span, self._slices) if self._slices else ()
            for each in facts:
                each.slices = slices
        for mark in marks:
            if mark in self.stated.keys:
                return self.stated.read(span, facts, marks)
        return facts


def _agent_of(span: View, fact: SpanFact) -> Named:
    for key in AGENT_SPAN_KEYS if fact.role == "agent" else (AGENT_KEY,):
        if name := name_of(span.text(key)):
            return ((AGENT, name),)
    return ()


def _conversation_id(value: Any) -> str | None:
    name = name_of(value.strip('"') if type(value) is str else value)  # MLflow writes it as JSON
    # Agent Framework puts the previous response's id here, which would split one conversation into many.
    return None if name and name.startswith("resp_") else name


def _threshold(trace_state: str | bytes) -> int | None:
    found = _THRESHOLD.search(trace_state) if isinstance(trace_state, str) else None
    return int(found[1].ljust(_THRESHOLD_DIGITS, "0"), 16) if found else None
