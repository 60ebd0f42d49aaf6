"""What the verdict would be if people answered the open disagreements as the judge does. It is no verdict."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pickwatch.estimators.counts import Verdict
from pickwatch.events.model import Label, target_name
from pickwatch.workbench.judges.picks.scores import Score
from pickwatch.workbench.review.from_logs import LogPairs
from pickwatch.workbench.review.items import Item, Pick

# A judge that says the same of every pick would find no harm in any version, and so forecast ALLOW.
_LEAST_TOLD_APART = 1 / 3


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """`decision` and `reason` are the gate's, on people's labels alone. The counts are of disagreements."""

    decision: Verdict
    reason: str
    forecast: Verdict | None
    forecast_reason: str
    judge_name: str
    prefers_baseline: int
    prefers_candidate: int
    no_preference: int
    unjudged: int


def forecast(
    pairs: LogPairs, labels: Sequence[Label], score: Callable[[Item, Pick], Score | None], judge_name: str
) -> Forecast:
    actual = pairs.with_labels(labels)
    flags, guesses = Counter[tuple[bool | None, ...]](), []
    for item in actual.open:
        flagged = tuple(each.flagged if (each := score(item, pick)) else None for pick in item.picks)
        flags[flagged] += 1
        if None not in flagged:
            right = [pick for pick, flag in zip(item.picks, flagged, strict=True) if not flag] or item.picks
            target = tuple({name: None for pick in right for name in pick.names or [target_name(())]})
            guesses.append(Label(query_id=item.query_id, selector=item.selector, target=target))
    told_apart = flags[False, True] + flags[True, False]
    verdict: Verdict | None = None
    if not guesses:
        why = "The judge has answered no open disagreement."
    elif told_apart < _LEAST_TOLD_APART * len(guesses):
        why = f"The judge tells the two picks apart in {told_apart:,} of {len(guesses):,} disagreements."
    else:
        guessed = pairs.with_labels([*labels, *guesses])
        verdict, why = guessed.verdict, guessed.reason
    return Forecast(
        decision=actual.verdict,
        reason=actual.reason,
        forecast=verdict,
        forecast_reason=why,
        judge_name=judge_name,
        prefers_baseline=flags[False, True],
        prefers_candidate=flags[True, False],
        no_preference=len(guesses) - told_apart,
        unjudged=len(actual.open) - len(guesses),
    )
