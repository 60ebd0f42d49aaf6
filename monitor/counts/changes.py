"""Changes to the tallies, as the journal holds them."""

import math
from typing import Any, Literal

from msgspec import Struct, field

from pickwatch.monitor.pipeline.outcome import Series

Key = tuple[Any, ...]
Family = Literal[
    "selections",  # ()
    "unlabelled",  # ()
    "picks",  # (name,)
    "margins",  # (level,)
    "sampling",  # (threshold,)
    "shown",  # (what,): the displayed counts, which include everything and have no time
    "confusions",  # (target, pick), with no time
    "heard",  # (): gold labels, by when they were received
    "delays",  # (delay level, wrong, corrected)
    "counted",  # one a unit: (wrong or None, gold delayed, judge level or None, judge delayed, crowded)
    "targets",  # (target, wrong, delayed): likewise
    "probes",  # (target or UNNAMED, failed, delayed): likewise, for forced runs
    "unmatched",  # (selector or None, service or None, kind or None), under ANY_SELECTOR
    "diverted",  # likewise
    "pickless",  # (): unmatched runs that were reported as events
    "strays",  # (state,), under NO_SERIES or ANY_SELECTOR
]

# No real name is empty.
ANY_SELECTOR = UNNAMED = ""
NO_SERIES: Series = ("", "")
JUDGE_SCALE = 1_000_000  # scores are summed as integers, which cancel exactly


class Promotion(Struct, frozen=True, array_like=True, gc=False):
    at: float
    over: str | None  # the baseline setting that it replaced


class Change(Struct, array_like=True, gc=False):
    """What one transaction did to one series."""

    counts: dict[tuple[Family, Key, int], int] = field(default_factory=dict)
    first: float = math.inf
    last: float = 0.0
    touched: float = 0.0
    epoch: float = 0.0  # a later one than the tally's empties it first, and an earlier one is void
    promotion: Promotion | None = None


Changes = dict[Series, Change]
