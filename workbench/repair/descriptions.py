"""Other descriptions for a tool: the user's, and those that a model proposes."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from pickwatch.events.atomic import replacing
from pickwatch.events.errors import BadInputError
from pickwatch.events.names import is_spelling_of
from pickwatch.workbench.records import as_document, read_document
from pickwatch.workbench.repair.fixes import Library, description_of
from pickwatch.workbench.replay.loading import digest

PROPOSALS_FILE = "proposals.json"
_MOST_VICTIMS = 5
_PROMPT = """An agent picks a tool by its description. It picks this tool for requests that belong to others:

{tool}

These are the others:

{victims}

Rewrite the first tool's description, so that it says exactly what that tool does and is not mistaken for \
the others. Claim nothing new for it. Reply with the new description alone, in at most 60 words."""


class Descriptions:
    """`write` gives a model's reply to a prompt, which holds no query: what it writes may be shipped."""

    def __init__(
        self,
        library: Library,
        own: Path | None,
        write: Callable[[str], str] | None,
        folder: Path,
        writer: str,
    ) -> None:
        self._library, self._write, self._writer = library, write, writer
        self._own = read_document(own, dict[str, str | list[str]]) if own else {}
        for name in sorted(self._own.keys() - library.tools.keys()):
            near = [f": did you mean {each!r}?" for each in library.tools if is_spelling_of(name, each)]
            raise BadInputError(
                f"{own} names {name!r}, which is not among the tools to repair{''.join(near[:1])}"
            )
        self._path = folder / PROPOSALS_FILE
        self._proposed = read_document(self._path, dict[str, str]) if self._path.is_file() else {}

    def __call__(self, name: str, victims: Sequence[str]) -> list[str]:
        own = self._own.get(name, [])
        texts = [own] if isinstance(own, str) else own
        return list(filter(str.strip, [*texts, self._proposal(name, victims)]))

    def _proposal(self, name: str, victims: Sequence[str]) -> str:
        """Only for a tool that the candidate added or reworded, and only once."""
        tools = self._library.recorded | self._library.tools
        victims = [each for each in victims if each in tools][:_MOST_VICTIMS]
        if (
            self._write is None
            or not victims
            or not any(self._library.fixes_of(name, ()))
            or name not in tools
        ):
            return ""
        if (key := digest([self._writer, tools[name]])) not in self._proposed:
            tool, *others = (
                json.dumps({"name": each, "description": description_of(tools[each])}, ensure_ascii=False)
                for each in (name, *victims)
            )
            self._proposed[key] = self._write(_PROMPT.format(tool=tool, victims="\n".join(others))).strip()
            with replacing(self._path) as file:
                file.writelines(as_document(self._proposed))
        return self._proposed[key]
