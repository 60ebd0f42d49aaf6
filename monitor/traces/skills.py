"""A call that loads a skill is a pick of that skill, which any of the spans that describe it may name."""

from pickwatch.monitor.traces.duplicate_spans import Selection
from pickwatch.monitor.traces.facts import SpanFact


def with_skills(picks: tuple[str, ...], selection: Selection) -> tuple[str, ...] | None:
    """The picks, with each skill in place of the tool that loaded it. None if one of them is hidden."""
    named = {tool: _loaded_by(tool, selection) for fact in selection.describing() for tool, _ in fact.skills}
    if any(len(skills) < picks.count(tool) for tool, skills in named.items()):
        return None
    return tuple([named[pick].pop(0) if pick in named else pick for pick in picks])


def _loaded_by(tool: str, selection: Selection) -> list[str]:
    """As the response lists them, or else as their runs do."""
    listed = _most(tool, selection.facts)
    if listed and len(listed) >= (selection.shown.picks or ()).count(tool):
        return listed
    return [skill for run in selection.runs for skill in _most(tool, run.facts)]


def _most(tool: str, facts: list[SpanFact]) -> list[str]:
    return max(([skill for name, skill in fact.skills if name == tool and skill] for fact in facts), key=len)
