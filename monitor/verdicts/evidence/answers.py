"""Settles a disagreement by its query's target, where that says clearly which pick was right."""

from functools import cache

from pickwatch.events.model import acceptable, misses, target_name
from pickwatch.events.names import is_spelling_of, plain
from pickwatch.monitor.verdicts.evidence.pairing import Matcher, Pair


def settle(matcher: Matcher, *, trusts_names: bool) -> list[str]:
    """Fill in `wrong` wherever a target allows it. Returns the targets that had to be set aside."""
    picked = matcher.picked[0] | matcher.picked[1]
    plain_names = set(map(plain, picked))

    @cache
    def spellings(name: str) -> set[str]:
        return {plain(pick) for pick in picked if is_spelling_of(name, pick)}

    def meant(name: str, pair: Pair) -> list[str] | None:
        """The pair's picks that a name stands for, or None if that is in doubt."""
        near = [pick for pick in (*pair.before, *pair.after) if is_spelling_of(name, pick)]
        if all(pick == name for pick in near):
            return near
        if name in matcher.picked[1] and (name in matcher.picked[0] or name in near):
            return [name]  # it is a tool of its own, so the picks that look like it are other tools
        return near if len(spellings(name)) == 1 or trusts_names else None

    set_aside = []
    for pair in matcher.differing:
        if pair.wrong is not None or pair.stated is None:
            continue
        names = matcher.rename(acceptable(pair.stated))
        found = [meant(name, pair) for name in names]
        right = (*names, *(pick for picks in found for pick in picks or ()))
        wrong = misses(pair.before, right), misses(pair.after, right)
        # A slip, or a note such as "unsure", would make both picks wrong, and so hide a broken query.
        is_unknown = (
            all(wrong)
            and misses((), names)
            and not trusts_names
            and any(plain(name) not in plain_names and not spellings(name) for name in names)
        )
        if None in found or is_unknown:
            set_aside.append(target_name(names))
        else:
            as_picked = (picks[0] if picks else name for name, picks in zip(names, found, strict=True))
            pair.wrong, pair.target = wrong, target_name(tuple(as_picked))
    return set_aside
