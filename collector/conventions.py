"""The settings that change how spans are read."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from pickwatch.events.errors import BadInputError
from pickwatch.events.model import MAX_NAME_LENGTH, MAX_SLICES, Decision

EvaluationUse = Literal["gold", "feedback", "judge", "gold-inverted", "feedback-inverted", "judge-inverted"]
_NOT_STATED = (
    *("trace_id", "span_id", "unmatched", "pickless", "sample_rate", "trajectory", "asked"),
    *(
        "agent",
        "slices",
        "tool_digests",
        "tool_error",
        "run_failed",
        "pickless_runs",
        "of_part",
        "pickless_failures",
    ),
)
STATED_FIELDS = tuple(name for name in (*Decision.__struct_fields__, "samples") if name not in _NOT_STATED)
MAX_POOL_SIZE = 2**53


@dataclass(frozen=True)
class Conventions:
    """How to read what the spans do not say in a standard way."""

    attributes: dict[str, str] = field(default_factory=dict)
    """Another attribute to read for a `pickwatch.*` field, as in `target = "eval.expected_tool"`."""

    tag: str | None = None
    """The tag of spans that have no `pickwatch.tag`. It outranks `service.version`."""

    fallback_tag: str | None = None
    """The tag of spans that have neither `pickwatch.tag` nor `service.version`."""

    pool_sizes: dict[str, int] = field(default_factory=dict)
    """The pool size where spans hide it, by selector, by kind or for `skill`, as in `retrieval = 12000`."""

    evaluations: dict[str, EvaluationUse] = field(default_factory=dict)
    """The evaluations that are labels, by name. A score of 1 means right, or wrong with `-inverted`."""

    skill_tools: dict[str, str] = field(default_factory=dict)
    """A tool that loads a skill, and the argument that names it, as in `use_playbook = "title"`."""

    slice: tuple[str, ...] = ()
    """An attribute of the span, its ancestors or the resource, by whose values to say who got worse."""

    tag_by_tools: bool = False
    """Add a digest of the tools on offer to each tag, so that a change of tools is a new version."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "slice", _attribute_names(self.slice))
        for name, attribute in self.attributes.items():
            if name not in STATED_FIELDS:
                raise BadInputError(f"`{name}` is not a field; the fields are {', '.join(STATED_FIELDS)}")
            if not (attribute and isinstance(attribute, str)):
                raise BadInputError(f"the attribute for `{name}` needs a name")
        for tag in (self.tag, self.fallback_tag):
            if tag is not None and not (isinstance(tag, str) and 0 < len(tag) <= MAX_NAME_LENGTH):
                raise BadInputError(f"a tag must be text of 1 to {MAX_NAME_LENGTH} characters")
        for name, size in self.pool_sizes.items():
            if type(size) is not int or not 0 < size <= MAX_POOL_SIZE:
                raise BadInputError(f"the pool size of `{name}` must be a whole number above 0, not {size!r}")
        for tool, argument in self.skill_tools.items():
            if not isinstance(argument, str):
                raise BadInputError(
                    f"the skill tool `{tool}` needs the name of its argument, not {argument!r}"
                )
        uses = get_args(EvaluationUse)
        for name, use in self.evaluations.items():
            if use not in uses:
                raise BadInputError(f"evaluation `{name}` must map to one of {', '.join(uses)}, not {use!r}")


def _attribute_names(given: str | tuple[str, ...]) -> tuple[str, ...]:
    names = (given,) if isinstance(given, str) else tuple(given)
    if len(names) > MAX_SLICES or not all(each and "=" not in each for each in names):
        raise BadInputError(f"slice takes the names of up to {MAX_SLICES} attributes, with no values")
    return names
