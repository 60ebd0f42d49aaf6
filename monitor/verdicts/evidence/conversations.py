"""One run stands for a conversation, which compares like with like only if each stays with one tag.

Where every turn is routed on its own, a small canary sees most long conversations and few short ones.
"""

import math

from pickwatch.estimators.counts import Counts
from pickwatch.monitor.counts import keys
from pickwatch.monitor.verdicts.evidence import Split, Subset
from pickwatch.monitor.verdicts.evidence.designs import Labels

_UNLIKE = 1.3  # as a ratio from one tag to the other


def split_conversations(before: Labels, after: Labels, gold: Subset) -> Split | None:
    """None if the conversations of the two are about as long."""
    old, new = before.derived(_runs_in_each), after.derived(_runs_in_each)
    ratio = max(old / new, new / old)
    if ratio < _UNLIKE or not (gold.before.n and gold.after.n):
        return None
    (_, fewer), (_, more) = sorted([(old, _units(before)), (new, _units(after))])
    may_be_routing = more >= _UNLIKE * fewer
    was, now = _of_every_run(before, gold.before, old), _of_every_run(after, gold.after, new)
    if was is None or now is None:
        # A tag that sees one conversation in three can have at most three times the ε of all.
        rate, ratio = gold.before.rate or 0.0, max(ratio, more / fewer)
        low, high = (Subset(_at(gold.before, each), gold.after) for each in (rate / ratio, rate * ratio))
        return Split(old, new, to_allow=low, to_block=high, may_be_routing=may_be_routing)
    return Split(
        old, new, to_allow=Subset(was, now), to_block=Subset(was, now), may_be_routing=may_be_routing
    )


def _runs_in_each(labels: Labels) -> float:
    """1 without conversations, since the repeats of a query are no sign of anything."""
    if not any(key.kind == "turn" for key, _ in labels.family(keys.Trait)):
        return 1.0
    return max(labels.counters[keys.Runs(True)].between(*labels.window) / _units(labels), 1.0)


def _units(labels: Labels) -> int:
    return max(sum(line.between(*labels.window) for _, line in labels.family(keys.Counted)), 1)


def _of_every_run(labels: Labels, gold: Counts, runs_in_each: float) -> Counts | None:
    """The gold at the rate of all its labels. None if mostly the runs that count have any."""
    times, counters = labels.times, labels.counters
    until = min(
        counters.bucket_end(times.until, keys.Delay), times.watermark if times.gold_waits else math.inf
    )
    sizes = [(line.between(times.since, until), key.wrong) for key, line in counters.family(keys.Delay)]
    total = sum(n for n, _ in sizes)
    if labels.design == "asked" or total < gold.n * math.sqrt(runs_in_each):
        return None
    return _at(gold, sum(n * wrong for n, wrong in sizes) / total)


def _at(gold: Counts, rate: float) -> Counts:
    """The labels of one conversation are alike, so they are worth no more than those that count."""
    return Counts(gold.n, round(gold.n * min(rate, 1.0)))
