"""The address of a decision's trace, from the user's template."""

import re
from urllib.parse import quote

from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Decision

LINK_FIELDS = ("trace_id", "span_id", "event_id")
_PLACEHOLDER = re.compile(r"\{(\w*)\}")


def check_link(template: str) -> None:
    names = set(_PLACEHOLDER.findall(template))
    if not names or not names.issubset(LINK_FIELDS):
        raise BadInputError("a link needs {trace_id}, {span_id} or {event_id}, and takes nothing else")


def link_to(decision: Decision, template: str | None) -> str | None:
    if template is None or any(getattr(decision, name) is None for name in _PLACEHOLDER.findall(template)):
        return None
    return _PLACEHOLDER.sub(lambda found: quote(getattr(decision, found[1]), safe=""), template)
