"""Works out `p_flag` for recordings that have a score for each option, but do not say which options flag."""

from collections.abc import Mapping
from statistics import fmean

from msgspec.structs import replace

from pickwatch.workbench.judges.formulate.files import Prediction
from pickwatch.workbench.judges.formulate.formulations import BUILT_IN


def with_p_flag(name: str, predictions: Mapping[str, Prediction]) -> Mapping[str, Prediction]:
    scores = {key: p.option_scores for key, p in predictions.items() if p.p_flag is None and p.option_scores}
    sizes = set(map(len, scores.values()))
    if len(sizes) != 1 or not all(0 <= score <= 1 for each in scores.values() for score in each):
        return predictions
    flags_by_top: list[list[bool]] = [[] for _ in range(sizes.pop())]
    for key, each in scores.items():
        if (flagged := predictions[key].flagged) is not None:
            flags_by_top[each.index(max(each))].append(flagged)
    if not (flagging := _flagging_options(name, flags_by_top)):
        return predictions
    chances = {key: min(sum(each[at] for at in flagging), 1) for key, each in scores.items()}
    return {**predictions, **{key: replace(predictions[key], p_flag=p) for key, p in chances.items()}}


def _flagging_options(name: str, flags_by_top: list[list[bool]]) -> list[int]:
    """Each option has the flags of the answers in which it scored highest. No gold label is looked at."""
    shares = [fmean(flags) if flags else 0.5 for flags in flags_by_top]
    if len(shares) == 2:  # no and yes, unless the recording flags on no
        return [0 if shares[0] > shares[1] else 1]
    if all(flags_by_top):
        return [at for at, share in enumerate(shares) if share > 0.5]
    known = (each for each in BUILT_IN.formulations if (each.name, len(each.options)) == (name, len(shares)))
    return [each.options.index(option) for each in known for option in each.flag_on]
