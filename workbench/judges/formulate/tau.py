"""The sweep over tau, the confidence below which an answer is escalated to a larger model."""

import math
from collections.abc import Sequence
from pathlib import Path

import msgspec

from pickwatch.estimators.counts import Counts
from pickwatch.events.model import Probability
from pickwatch.workbench.judges.formulate.answers import MIN_RECALL, Answers, Section, rates, shown
from pickwatch.workbench.judges.formulate.outcomes import UsageError

DEFAULT_GRID = "0.10:0.95:0.05"
_DEFAULT_STEP, _LEAST_STEP = 0.05, 0.001
_FEWEST_KEPT = 10
_MOST_ESCALATED = 0.6


def grid_from_range(text: str) -> list[float]:
    try:
        start, stop, *steps = map(float, text.split(":"))
        (step,) = steps or [_DEFAULT_STEP]
    except ValueError:
        raise UsageError(f"--tau-list takes START:STOP or START:STOP:STEP, not {text!r}") from None
    if not (0 <= start <= stop <= 1 and _LEAST_STEP <= step <= 1):
        raise UsageError(f"--tau-list must rise within 0 to 1, by {_LEAST_STEP} or more, unlike {text!r}")
    return [round(start + at * step, 10) for at in range(math.floor((stop - start) / step + 1e-9) + 1)]


def grid_from_file(path: Path) -> list[float]:
    try:
        grid = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=list[Probability])
    except (OSError, ValueError) as error:
        raise UsageError(f"--tau-grid-file must hold a JSON list of numbers from 0 to 1: {error}") from None
    if not grid:
        raise UsageError(f"the grid in {path} is empty")
    return grid


def sweep(answers: Answers, grid: Sequence[float]) -> Section:
    """Selects the viable tau that escalates least."""
    scored = answers.with_confidence
    rows = [_row(scored, tau) for tau in grid] if len(scored) else []
    candidates = [row["tau"] for row in rows if row.get("viable")]
    return {
        "rows": rows,
        "candidates": candidates,
        "selected": min(candidates, default=None),
        "degenerate_points": [row["tau"] for row in rows if row["degenerate"]],
        "missing_confidence": len(answers) - len(scored),
        "reason": None if candidates else "NO_FEASIBLE_VALUE" if rows else "NO_CONFIDENCE",
    }


def _row(answers: Answers, tau: float) -> Section:
    is_escalated = answers.confidence < tau
    kept, escalated = answers.where(~is_escalated), len(answers.where(is_escalated))
    # An escalated answer keeps its flag, and gains none: nothing is assumed of the larger model.
    row = {"tau": tau, "kept": len(kept), "escalated": escalated, "degenerate": not escalated} | rates(
        escalate_share=Counts.of(is_escalated),
        kept_accuracy=kept.accuracy,
        kept_recall=kept.recall,
        deploy_recall=answers.recall,
    )
    if not escalated:
        return row | {"degenerate_reason": "nothing is escalated, so this is the judge as it stands"}
    objection = _objection(kept, escalated / len(answers))
    return row | ({"viable": False, "reject_reason": objection} if objection else {"viable": True})


def _objection(kept: Answers, escalated: float) -> str | None:
    if len(kept) < _FEWEST_KEPT:
        return f"only {len(kept)} answers are kept, and {_FEWEST_KEPT} are needed"
    if escalated > _MOST_ESCALATED:
        return f"{escalated:.0%} of answers are escalated, over the limit of {_MOST_ESCALATED:.0%}"
    if (kept.recall.rate or 0) < MIN_RECALL:
        return f"recall on what is kept is {shown(kept.recall.rate)}, under {MIN_RECALL:.2f}"
    return None
