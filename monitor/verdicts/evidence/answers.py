"""Settles a disagreement by its query's target, where that says clearly which pick was right."""

from pickwatch.events.model import DEFERRED, SHORTLIST, TOGETHER, acceptable, misses, target_name
from pickwatch.events.names import Spellings, is_spelling_of, respelt
from pickwatch.monitor.verdicts.evidence.pairing import Matcher, Picks


def settle(matcher: Matcher, *, trusts_names: bool) -> list[str]:
    """Fill in `wrong` wherever a target allows it. Returns the targets that had to be set aside."""
    picked = (matcher.picked[0] | matcher.picked[1]) - {DEFERRED, SHORTLIST}
    real = picked | (matcher.targets.offered - {DEFERRED, SHORTLIST})

    spellings = Spellings(picked).of

    def is_wrong(picks: Picks, names: Picks, own: set[str]) -> bool | None:
        """None if it takes a name that fits several tools to make the picks right."""
        # A name that this version picks elsewhere is a tool of its own, and no spelling of another.
        loose = [name for name in names if name not in own]
        fitting = {pick: name for pick in picks for name in loose if is_spelling_of(name, pick)}
        if misses(picks, (*names, *fitting)):
            return True
        return (
            None if any(len(spellings(name)) > 1 for name in fitting.values()) and not trusts_names else False
        )

    set_aside = []
    for pair in matcher.differing:
        if pair.wrong is not None or pair.stated is None:
            continue
        names, (old, new) = matcher.rename(acceptable(pair.stated)), matcher.picked
        was, now = is_wrong(pair.before, names, old), is_wrong(pair.after, names, new)
        # A slip, or a note such as "unsure", would make both picks wrong, and so hide a broken query.
        fits_neither = (was or pair.before == (DEFERRED,)) and (now or pair.after == (DEFERRED,))
        tools = (part for name in names for part in ([name] if name in real else name.split(TOGETHER)))
        is_unknown = (
            fits_neither and misses((), names) and not all(each in real or spellings(each) for each in tools)
        )
        if was is None or now is None or (is_unknown and not trusts_names):
            set_aside.append(target_name(names))
        else:
            pair.wrong, pair.target = (was, now), target_name(respelt(names, pair.before + pair.after))
    return set_aside
