"""What the names say: targets that could not be picked, the mix of targets, and lost picks."""

import re
from collections import Counter, defaultdict
from difflib import get_close_matches
from functools import lru_cache

import numpy as np
from msgspec.structs import replace

from pickwatch.estimators.counts import Counts
from pickwatch.estimators.fixed_sample.homogeneity import matching_weights, mixes_differ, surprise
from pickwatch.events.names import is_spelling_of, plain
from pickwatch.monitor.counts import keys
from pickwatch.monitor.counts.counters import Counters
from pickwatch.monitor.verdicts.evidence import NO_JUDGE, Arm, Subset
from pickwatch.monitor.verdicts.evidence.designs import Labels

# With more names they are documents, most of which are never picked, and many of which look alike.
_MOST_TOOLS = 500
_CLOSE = 0.85  # the share of two names that must match: one or two slips in a name of usual length
LOST_SHARE, LOST_PICKS = 1 / 3, 6
_LOST_SURPRISE = 3.0  # about 2.5 standard errors, or among many rare tools some would always seem lost


def picked_by(counters: Counters) -> frozenset[str]:
    return frozenset(key.name for key, _ in counters.family(keys.Picked))


def with_names_checked(arm: Arm, labels: Labels, picked: frozenset[str]) -> Arm:
    """Set aside the labels whose target is a slip, or fits several picks. `picked` is by either tag."""
    own = labels.counters.derived(picked_by)
    suspect = {
        name: counts
        for name, counts in arm.targets.items()
        if counts.wrong == counts.n
        and name not in picked
        and len(picked) <= _MOST_TOOLS
        and is_slip(name, picked)
    }
    matches, really_wrong = defaultdict[str, Counter[str]](Counter), Counter[str]()
    for key, n in labels.sizes(keys.Respelt):
        matches[key.name][key.pick] += n
    for name, picks in matches.items():
        # With a prefix, a tool of the baseline's may have been renamed, or have lost out to a namesake.
        is_prefixed = name in picked and any(plain(pick) != plain(name) for pick in picks)
        if name in own:  # it is a tool of its own, so the picks that looked like it were wrong
            really_wrong[name] = picks.total()
        elif name in arm.targets and (is_prefixed or sum(is_spelling_of(name, pick) for pick in own) > 1):
            suspect[name] = arm.targets[name]
    if not (suspect or really_wrong):
        return arm
    targets = {
        name: Counts(each.n, min(each.wrong + really_wrong[name], each.n))
        for name, each in arm.targets.items()
        if name not in suspect
    }
    # The results by target have no weights, so they are scaled to the gold labels that do.
    scale = min(arm.gold.n / max(sum(arm.labelled_picks.values()), 1), 1.0)
    gone = sum(suspect.values(), Counts())
    n = max(arm.gold.n - round(scale * gone.n), 0)
    wrong = arm.gold.wrong + round(scale * (really_wrong.total() - gone.wrong))
    set_aside = {name: each.n for name, each in suspect.items()}
    return replace(
        arm, gold=Counts(n, min(max(wrong, 0), n)), targets=targets, set_aside=set_aside, judged=NO_JUDGE
    )


@lru_cache(maxsize=4096)
def is_slip(target: str, picked: frozenset[str]) -> bool:
    """Whether a name that nothing matches is close to one that was picked."""
    if " | " in target:
        return any(name not in picked and is_slip(name, picked) for name in target.split(" | "))
    if any(is_spelling_of(target, pick) for pick in picked):
        return False
    name = plain(target)
    rivals = [each for each in map(plain, picked) if re.sub(r"\d", "", each) != re.sub(r"\d", "", name)]
    lacks_prefix = any(pick.casefold().endswith(f"_{target.casefold()}") for pick in picked)
    return lacks_prefix or bool(get_close_matches(name, rivals, 1, _CLOSE))


def on_shared_targets(before: Arm, after: Arm) -> Subset | None:
    """Both tags at the same mix of targets, or None if their mixes are alike or cannot be known."""
    arms = before, after
    named = [sum(arm.targets.values(), Counts()) for arm in arms]
    # A bare `wrong` hides its target, and a series tells only so many apart.
    if any(
        2 * each.wrong < arm.gold.wrong or each.n < 0.9 * arm.gold.n
        for each, arm in zip(named, arms, strict=True)
    ):
        return None
    if not mixes_differ(*({name: each.n for name, each in arm.targets.items()} for arm in arms)):
        return None
    shared = sorted(before.targets.keys() & after.targets.keys())
    tables = [
        np.array([(arm.targets[name].n, arm.targets[name].wrong) for name in shared], float).reshape(-1, 2)
        for arm in arms
    ]
    matched = []
    for arm, each, table, weights in zip(
        arms, named, tables, matching_weights(*(t[:, 0] for t in tables)), strict=True
    ):
        n, wrong = weights @ table
        unnamed = max(arm.gold.wrong - each.wrong, 0) * n / each.n
        matched.append(Counts(round(n + unnamed), round(wrong + unnamed)))
    return Subset(*matched)


def lost_picks(before: Labels, after: Labels) -> dict[str, float]:
    """The tools that have clearly lost a third of their picks, and the share that each has lost."""
    if before.counters.names is None or after.counters.names is None:
        return {}
    old, new = before.derived(_picks), after.derived(_picks)
    n_old, n_new, lost = old.total(), new.total(), {}
    for name, n in old.items() if n_new else ():
        expected = n * n_new / n_old
        if expected - new[name] >= max(LOST_PICKS, LOST_SHARE * expected) and (
            surprise(Counts(n_old, n), Counts(n_new, new[name])) >= _LOST_SURPRISE
        ):
            lost[name] = 1 - new[name] / expected
    return lost


def per_run(labels: Labels, tool: str) -> float:
    counters = labels.counters
    return counters[keys.Picked(tool)].total / max(counters[keys.Runs(True)].total, 1)


def _picks(labels: Labels) -> Counter[str]:
    counters, times = labels.counters, labels.times
    until = counters.bucket_end(times.until, keys.Picked)
    return +Counter(
        {key.name: line.between(times.since, until) for key, line in counters.family(keys.Picked)}
    )
