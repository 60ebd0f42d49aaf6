"""The versions of the tool library, and how a step's text becomes a tool's arguments."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.tools import tool

from plan_agent import tools

_OPERAND = re.compile(r'"(?P<str>[^"]*)"|(?P<date>\d{4}-\d\d-\d\d)|(?P<float>-?\d+(?:,\d{3})*(?:\.\d+)?)')


class Tool:
    """`example` is a request that the model is shown this tool answering."""

    def __init__(self, function: Callable[..., object], example: str) -> None:
        self.name, self.description, self.example = function.__name__, inspect.getdoc(function), example
        self._kinds = {
            name: p.annotation.__name__ for name, p in inspect.signature(function).parameters.items()
        }
        self._traced = tool(function)

    def fits(self, step: str) -> bool:
        """Whether the step holds this tool's operands, and no others."""
        return sorted(kind for kind, _ in operands(step)) == sorted(self._kinds.values())

    def run(self, step: str) -> str:
        """Each parameter takes the step's next operand of its type. Too few fail the tool's validation."""
        waiting = dict(self._kinds)
        arguments: dict[str, Any] = {}
        for kind, text in operands(step):
            if name := next((name for name in waiting if waiting[name] == kind), None):
                arguments[name] = text.replace(",", "") if waiting.pop(name) == "float" else text
        result = self._traced.invoke(arguments)
        return f"{result:.10g}" if isinstance(result, float) else str(result)


@dataclass(frozen=True)
class Library:
    """One that `shortlists` lets the model pick only among the tools that fit the step."""

    tools: Mapping[str, Tool]
    shortlists: bool = False

    def shortlist(self, offered: Mapping[str, Tool], step: str) -> list[str]:
        fitting = [name for name, each in offered.items() if self.shortlists and each.fits(step)]
        return fitting or list(offered)


def as_operand(result: str) -> str:
    """A tool's result, written so that a later step can pass it on."""
    return result if _OPERAND.fullmatch(result) else f'"{result}"'


def operands(step: str) -> list[tuple[str, str]]:
    return [(kind, found[kind]) for found in _OPERAND.finditer(step) if (kind := found.lastgroup)]


def _by_name(*listed: Tool) -> dict[str, Tool]:
    return {each.name: each for each in listed}


_FIRST = _by_name(
    Tool(tools.add, "What is 2 plus 3?"),
    Tool(tools.multiply, "What is 4 times 6?"),
    Tool(tools.square_root, "What is the square root of 9?"),
    Tool(tools.miles_to_km, "What is 3 miles in kilometres?"),
    Tool(tools.celsius_to_fahrenheit, "What is 5 Celsius in Fahrenheit?"),
    Tool(tools.count_words, 'How many words are in "a big dog"?'),
    Tool(tools.reverse_text, 'Write "cat" backwards.'),
    Tool(tools.weekday, "What day of the week is 2001-02-03?"),
)
# Each resembles the tool in the same place above.
_LOOKALIKES = _by_name(
    Tool(tools.add_percent, "What is 50 plus 10 percent?"),
    Tool(tools.square, "What is 7 times itself?"),
    Tool(tools.cube_root, "What is the cube root of 8?"),
    Tool(tools.km_to_miles, "What is 6 kilometres in miles?"),
    Tool(tools.fahrenheit_to_celsius, "What is 70 Fahrenheit in Celsius?"),
    Tool(tools.count_letters, 'How many letters are in "a red hat"?'),
    Tool(tools.reverse_words, 'Swap the order of the words in "up we go".'),
    Tool(tools.week_number, "What week of the year is 2004-05-06?"),
)
LIBRARIES = {
    "v1": Library(_FIRST),
    "v2": Library(_FIRST | _LOOKALIKES),
    "v3": Library(_FIRST | _LOOKALIKES, shortlists=True),
    "none": Library({}),
}
