"""How a live judge does against gold, from the histogram of its scores."""

from dataclasses import dataclass

import numpy as np

from pickwatch.estimators.calibration.metrics import Forecasts
from pickwatch.estimators.counts import JUDGE_LEVELS, Counts, Judged, judge_level

_FIRST_FLAGGED = judge_level(0.5)
_CELLS = Forecasts(np.tile(np.linspace(0, 1, JUDGE_LEVELS), 2), np.repeat([0, 1], JUDGE_LEVELS), bins=100)


@dataclass(frozen=True, slots=True)
class JudgeQuality:
    """The shares of wrong picks and of right picks that the judge calls wrong, and its calibration error."""

    recall: float | None
    false_block: float | None
    ece: float | None


def judge_quality(judged: Judged) -> JudgeQuality:
    if not judged.gold.n:
        return JudgeQuality(None, None, None)
    recall, false_block = (
        Counts(sum(histogram), sum(histogram[_FIRST_FLAGGED:])).rate
        for histogram in (judged.gold_wrong, judged.gold_right)
    )
    return JudgeQuality(
        recall, false_block, _CELLS.ece(np.array(judged.gold_right + judged.gold_wrong, float))
    )
