"""Semantic Kernel, where a function is a tool span whether the model or the application called it."""

import re
from typing import Final

from pickwatch.collector.dialects.common.options import Options
from pickwatch.collector.otlp.view import View
from pickwatch.monitor.traces.facts import SpanFact

FUNCTIONS: Final = "sk.available_functions"
PYTHON_SCOPE: Final = "semantic_kernel."
SCOPES: Final = (PYTHON_SCOPE, "Microsoft.SemanticKernel")
_NAMELESS_PROMPT: Final = re.compile(r"\w+_[0-9a-f]{32}")


def read_loop(span: View, fact: SpanFact, options: Options) -> list[SpanFact]:
    """The span around a model's calls of functions."""
    names = span.text(FUNCTIONS)
    fact.role, fact.pool_size = "agent", names.count(",") + 1 if names else None
    fact.is_call_loop = True
    return [fact]


def may_be_the_apps_call(span: View, name: str, call_id: str) -> bool:
    """In Python a model's call brings its id. In .NET none does, but a prompt has a name that is made up."""
    return not call_id if span.scope.startswith(PYTHON_SCOPE) else bool(_NAMELESS_PROMPT.fullmatch(name))
