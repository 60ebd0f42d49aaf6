"""The demo's two stories: one library grows with its skills intact, and another while they decay."""

from pickwatch.monitor.verdicts.wording import percent
from pickwatch.workbench.analysis.diagnose import DiagnosisResult, diagnose
from pickwatch.workbench.simulation.simulate import LIBRARY_SIZES, growing_library

_QUERIES = 2_000


def growth_story(*, seed: int, decays: bool) -> DiagnosisResult:
    """The diagnosis of the largest library against the smallest."""
    decisions = list(growing_library(_QUERIES, seed=seed, decays=decays))
    return diagnose(decisions[:_QUERIES], decisions[-_QUERIES:])


def stories(seed: int) -> str:
    lines = [
        f"\nWhen accuracy falls, why? A library grows from {LIBRARY_SIZES[0]} to {LIBRARY_SIZES[-1]} skills:"
    ]
    for name, decays in (("skills intact", False), ("skills decay", True)):
        result = growth_story(seed=seed, decays=decays)
        old, new = result.baseline, result.current
        eps, forced = _move(old.eps, new.eps), _move(old.a_forced, new.a_forced)
        lines += [
            f"  {name:<15}{result.verdict}",
            f"  {'':<15}ε {eps}, forced accuracy {forced}",
        ]
    return "\n".join(lines)


def _move(*rates: float | None) -> str:
    return " to ".join(percent(rate) for rate in rates if rate is not None)
