"""What a paired comparison still waits for: answers to disagreements, or more pairs."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import chain

from msgspec.structs import replace

from pickwatch.estimators.counts import Pairs
from pickwatch.estimators.labels_needed import Needed
from pickwatch.estimators.sequential.disagreements import bracket, compare_first_parts
from pickwatch.estimators.sequential.gate import compare_paired
from pickwatch.events.model import Disagreement, target_name
from pickwatch.monitor.verdicts.checks import ALLOW, BLOCK, NEED_MORE_DATA, Finding, block_alpha, withheld
from pickwatch.monitor.verdicts.checks.drift import ACCEPT
from pickwatch.monitor.verdicts.estimates import Estimates
from pickwatch.monitor.verdicts.evidence import Pairing, VerdictInput
from pickwatch.monitor.verdicts.wording import change_in_points, names

HOW = "`pickwatch sample --paired` lists them in the order to answer."
_WIDEST = 0.99
_MOST_ASKED = 100  # open disagreements, beyond which answers are worth more than further pairs
_OFTEN_ENOUGH, _USUALLY_ENOUGH = 15, 60  # answers that settle ε


def undecided(pairing: Pairing, figure: str, pairs_needed: int) -> Finding:
    """For a change in ε that is still too uncertain, on pairs that do not all have a label."""
    n, unanswered = pairing.whole.pairs.n, len(pairing.open)
    if pairing.unsure:
        sentence = (
            "The labels often call the same pick right in the baseline and wrong here, so pairs that pick"
            " alike need labels too."
        )
        return Finding(NEED_MORE_DATA, f"{figure} {sentence}", Needed(pairs_needed, pairs_needed))
    if not unanswered:
        more = f"about {pairs_needed:,} more" if pairs_needed else "more"
        sentence = f"No disagreement is open among the {n:,} pairs, so put {more} queries to both versions."
        return Finding(NEED_MORE_DATA, f"{figure} {sentence}")
    needed = min(math.ceil((pairs_needed or n) * pairing.disagreements / n), unanswered)
    return Finding(NEED_MORE_DATA, f"{figure} {still_open(pairing)}", Needed(needed))


def still_open(pairing: Pairing) -> str:
    return (
        f"The versions disagree on {pairing.disagreements:,} of {pairing.whole.pairs.n:,} queries, and"
        f" {len(pairing.open):,} of those have no answer yet. {HOW}"
    )


def lost_tools(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    """Where the labels are a sample of the traffic, `targets.lost_picks` reads them instead."""
    if (pairing := given.pairing) is None:
        return
    if gone := [(name, tool) for name, tool in pairing.at_risk.items() if tool.missing]:
        name, tool = gone[0]
        why = f"{tool.missing:,} of the {tool.picks:,} queries on which the baseline picked {name}"
        yield withheld("lost_picks", f"{why} have no decision here. Put them to this version again.")
    if pairing.sample is not None:
        return
    held = {
        name: tool
        for name, tool in pairing.at_risk.items()
        if tool.open or (name in given.lost_picks and not tool.missing)
    }
    if not held:
        return
    name, tool = next(iter(held.items()))
    others = f", and {names(list(held)[1:])} lost many too" if len(held) > 1 else ""
    unanswered = len({query for each in held.values() for query in each.open})
    advice = (
        f"{unanswered:,} of those disagreements have no answer yet. {HOW} If a tool has a new name, say so"
        " with `--renamed OLD=NEW`."
        if unanswered
        else "The answers say that many of those picks were right. Put more of its queries to both versions."
    )
    yield withheld("lost_picks", f"{name} lost {tool.lost:,} of its {tool.picks:,} picks{others}. {advice}")


def anchor(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    """Each release may be allowed with up to δ of its queries unanswered, and those could add up."""
    if given.since_anchor is None:
        return
    (tag, pairing), delta = given.since_anchor, given.rules.delta
    whole = pairing.whole
    if whole.pairs.broken + whole.unanswered - whole.pairs.fixed <= delta * whole.pairs.n:
        return
    parts = [bracket(part.pairs, part.unanswered) for part in (whole, *pairing.first_parts)]
    compared = partial(compare_first_parts, parts, pairing.answered)
    change = compared(delta=delta, alpha=block_alpha(given, "anchor"), block_above=delta).change
    if change is not None and change.lo > delta:
        sentence = (
            f"Small rises have added up: since {tag}, ε changed by {change_in_points(change)}. {ACCEPT}"
        )
        yield Finding(BLOCK, sentence, kind="anchor")
    elif (
        pairing.open
        and compared(delta=min(2 * delta, _WIDEST), alpha=given.rules.alpha, block_above=1).verdict
        is not ALLOW
    ):
        why = f"small rises may have added up, and {len(pairing.open):,} disagreements with {tag} are open."
        yield withheld("anchor", f"{why} {HOW}")


def no_picks(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    if given.pairing and given.pairing.sample is None and not given.pairing.has_picks:
        yield withheld("baseline", "neither version ever picks anything, so picking alike shows nothing.")


def unclear_answers(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    if given.pairing and (set_aside := given.pairing.set_aside):
        yield Finding(
            None,
            f"The answers {names(sorted(set_aside, key=lambda name: -set_aside[name]))} leave their"
            " disagreements open: they name nothing that either version ever picked, or fit several picks."
            " Write each as its pick is named, or use `--trust names` if it is right.",
        )


def to_answer(given: VerdictInput, found: Estimates) -> list[Disagreement]:
    """The open disagreements. Those of a tool that lost many picks come as soon as ε may be settled."""
    if (pairing := given.pairing) is None:
        return []
    in_order = _in_order(pairing, is_settled=_is_settled(found))
    if given.since_anchor and _is_settled(found) and any(anchor(given, found)):
        # A query's target answers it for every pair of tags, so none is listed twice.
        listed = [*given.since_anchor[1].open, *in_order]
        in_order = list({each.query_id: each for each in listed}.values())
    return [replace(each, selector=given.selector or None) for each in in_order]


def has_enough_pairs(given: VerdictInput, found: Estimates) -> bool:
    """Whether answers are now a better way to a verdict than more pairs are. It is a planning figure."""
    if (pairing := given.pairing) is None or not pairing.open:
        return False
    if _is_settled(found):
        return True
    pairs, unanswered, rules = pairing.whole.pairs, len(pairing.open), given.rules
    if pairs.broken + unanswered - pairs.fixed < rules.delta / 2 * pairs.n:
        return False  # more pairs may allow it with no further label
    even = Pairs(pairs.n, pairs.broken + unanswered - unanswered // 2, pairs.fixed + unanswered // 2)
    # With a margin, so that a version which is a little worse can be decided too.
    result = compare_paired(even, delta=rules.delta * 3 / 4, alpha=rules.alpha)
    return unanswered >= _MOST_ASKED or result.verdict is ALLOW


def _in_order(pairing: Pairing, *, is_settled: bool) -> list[Disagreement]:
    """A sheet may be answered to its end without a second look, so it plans for what the first rows show."""
    by_query, tools = {each.query_id: each for each in pairing.open}, pairing.at_risk
    few = [query for tool in tools.values() for query in tool.open[: tool.to_clear]]
    # What a tool gained counts in its favour until it is answered.
    gained = defaultdict[str, list[str]](list)
    for each in pairing.open:
        for name in each.after or [target_name(())]:
            gained[name].append(each.query_id)
    rest = [query for name, tool in tools.items() for query in (*tool.open, *gained[name])]
    # Where many tools lost picks, ε is likely to block first.
    plain, start = [] if is_settled else list(by_query), max(_OFTEN_ENOUGH, len(few) * 3 // 2)
    turns = chain(plain[:start], few, plain[: start + _USUALLY_ENOUGH], rest, by_query)
    return [by_query[query] for query in dict.fromkeys(turns)]


def _is_settled(found: Estimates) -> bool:
    return found.change is not None and found.change.verdict is not NEED_MORE_DATA
