"""Lists that are flattened into numbered attributes, such as `llm.tools.7.tool.json_schema`."""

import re
from functools import cache
from typing import Final

from pickwatch.collector.otlp.view import Attributes

_KEPT_KEYS: Final = 1024


class Indexed(dict[int, str]):
    """The key of each index. Keys are built once, since formatting one costs more than looking it up."""

    def __init__(self, template: str) -> None:
        self._template = template
        self._last_count = 1

    def __missing__(self, index: int) -> str:
        key = self._template.format(index)
        if index < _KEPT_KEYS:
            self[index] = key
        return key

    def count(self, attributes: Attributes) -> int:
        """The length of a list that has no holes. The search starts from the last answer."""
        if self[0] not in attributes:
            return 0
        count = self._last_count
        while self[count - 1] not in attributes:
            count //= 2
        while self[count] in attributes:
            count += 1
        self._last_count = count
        return count

    def surviving(self, attributes: Attributes) -> list[int]:
        """The indexes present in a list that may have holes, in order."""
        return [index for (index,) in indexes_in(attributes, self._template)]

    def size_after_overflow(self, attributes: Attributes) -> int | None:
        """SDKs before 1.46 evict the oldest keys, so the last index stays. Later ones lose the end."""
        indexes = self.surviving(attributes)
        return indexes[-1] + 1 if indexes and indexes[0] > 0 else None


def indexes_in(attributes: Attributes, template: str) -> list[tuple[int, ...]]:
    """The numbers in each key that fits a template, in order. This goes through every key, so it is slow."""
    pattern = _pattern(template)
    matches = filter(None, map(pattern.fullmatch, [key for key in list(attributes) if isinstance(key, str)]))
    return sorted({tuple(map(int, match.groups())) for match in matches})


@cache
def _pattern(template: str) -> re.Pattern[str]:
    # Six digits at most: a larger index is no position in a real list.
    return re.compile(re.escape(template).replace(r"\{\}", r"([0-9]{1,6})"))
