"""Whether the replies of an earlier run and those of this one come from the same model."""

from collections.abc import Sequence

from pickwatch.workbench.shadow.pairs import Pair
from pickwatch.workbench.shadow.replies import Reply

Replied = Sequence[tuple[Pair, Reply]]
_FALSE_ALARM = 0.01  # which costs only calls


def has_changed(earlier: Replied, own: Replied) -> bool:
    """It has another name, or differs from the recording more or less often than chance explains."""
    if not (earlier and own):
        return False
    if not {reply.model for _, reply in earlier} <= {reply.model for _, reply in own}:
        return True
    differing = [sum(_differs(*each) for each in side) for side in (earlier, own)]
    if not any(differing):
        return False
    from scipy.stats import fisher_exact  # here, since it is slow to import

    table = [[n, len(side) - n] for n, side in zip(differing, (earlier, own), strict=True)]
    return bool(fisher_exact(table).pvalue < _FALSE_ALARM)


def _differs(pair: Pair, reply: Reply) -> bool:
    return set(pair.picks(reply)) != set(pair.changes.renamed_picks(pair.call))
