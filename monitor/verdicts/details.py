"""What a status and `gate` show beside the verdict: runs, slices, changed tools and examples."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from heapq import nlargest
from itertools import islice
from typing import Any

from msgspec.structs import replace

from pickwatch.estimators.counts import Counts
from pickwatch.estimators.sequential.betting import Books
from pickwatch.estimators.sequential.rate import book_intervals
from pickwatch.events.identity import span_of
from pickwatch.events.links import link_to
from pickwatch.events.model import Decision
from pickwatch.monitor.counts import keys
from pickwatch.monitor.counts.counters import Counters
from pickwatch.monitor.verdicts.checks.causes import AGENT_SLICE, regressed_slices
from pickwatch.monitor.verdicts.checks.runs import looping, moved, repeating
from pickwatch.monitor.verdicts.evidence import EXAMPLES_SHOWN, Basis, Example, VerdictInput
from pickwatch.monitor.verdicts.status import Confusion, PoolSizeRate, RunFigures
from pickwatch.monitor.verdicts.verdict import VerdictResult
from pickwatch.monitor.verdicts.wording import percent, printable

_MOST_SHOWN = 10  # of pool sizes, and of worse targets with examples


def details_of(counters: Counters, result: VerdictResult, confusions: Sequence[Confusion]) -> dict[str, Any]:
    """The fields of `Details`."""
    given = result.given
    worse = regressed_slices(given, given.rules.alpha)
    return {
        "confusions": confusions,
        "runs": _run_figures(given),
        "regressed_slices": tuple(name for name in worse if not name.startswith(AGENT_SLICE)),
        "regressed_agents": tuple(
            name.removeprefix(AGENT_SLICE) for name in worse if name.startswith(AGENT_SLICE)
        ),
        "tool_changes": given.tool_changes,
        "examples": _examples(counters, result, confusions),
        "by_pool_size": counters.derived(_by_pool_size, given.basis, given.rules.alpha),
    }


def sentences_on(runs: RunFigures | None, examples: Sequence[Example]) -> Iterator[str]:
    """What `gate` prints below the reason."""
    if runs is not None and runs.wrong is not None and (runs.steps or 0) > 1:
        yield f"{percent(runs.wrong)} of the candidate's runs have a wrong step."
    shown = defaultdict[tuple[str, str], list[str]](list)
    for each in examples:
        shown[each.chosen, each.target].append(each.link or each.reference)
    for (chosen, target), places in islice(shown.items(), _MOST_SHOWN):
        yield printable(f"Examples of {chosen!r} for {target!r}: {' '.join(places)}")


def _run_figures(given: VerdictInput) -> RunFigures | None:
    old, new = given.runs
    if not new.n:
        return None
    return RunFigures(
        counted=new.n,
        steps=new.steps,
        wrong=new.gold.rate,
        wrong_stop=new.stops.rate,
        unsuccessful=new.tasks.rate,
        failed=new.failed.rate,
        tool_error=new.tool_errors.rate,
        pickless=new.pickless.rate,
        repeating=repeating(new).rate,
        looping=looping(new).rate,
        other_length=moved(old.lengths, new.lengths),
        other_ending=moved(old.endings, new.endings),
    )


def _examples(
    counters: Counters, result: VerdictResult, confusions: Sequence[Confusion]
) -> tuple[Example, ...]:
    """For each confusion that is shown, and for each worse target by its commonest confusions."""
    given, known = result.given, defaultdict[tuple[str, str], list[Example]](list)
    for each in given.pairing.examples if given.pairing else ():
        known[each.target, each.chosen].append(each)

    def of(target: str, chosen: str) -> list[Example]:
        own = counters.examples.get((target, chosen), [])[:EXAMPLES_SHOWN]
        return known.get((target, chosen)) or [
            Example(target, chosen, key.event_id, key.trace_id) for key in own
        ]

    def of_target(target: str) -> Iterator[Example]:
        pairs = sorted(pair for pair in {*known, *counters.examples} if pair[0] == target)
        for pair in sorted(
            pairs, key=lambda pair: -counters[keys.Confused(*pair)].total - len(known.get(pair, ()))
        ):
            yield from of(*pair)

    found = [example for each in confusions for example in of(each.target, each.chosen)]
    found += [
        each
        for name in result.found.regressed[:_MOST_SHOWN]
        for each in islice(of_target(name), EXAMPLES_SHOWN)
    ]
    return tuple(_linked(each, given.rules.link) for each in dict.fromkeys(found))


def _linked(example: Example, template: str | None) -> Example:
    if template is None:
        return example
    _, span_id = span_of(example.event_id or example.query_id or "") or (None, None)
    ids = Decision(None, event_id=example.event_id, trace_id=example.trace_id, span_id=span_id)
    return replace(example, link=link_to(ids, template))


def _by_pool_size(counters: Counters, basis: Basis, alpha: float) -> tuple[PoolSizeRate, ...]:
    """For the commonest sizes, where there are several."""
    sizes = defaultdict[int, Counts](Counts)
    for key, line in counters.family(keys.ByPoolSize):
        stands = key.standing.first if basis == "first" else key.standing.drawn
        if key.among == "counted" and key.name and stands:
            sizes[int(key.name)] += Counts(line.total, line.total * bool(key.wrong))
    if len(sizes) < 2:
        return ()
    shown = sorted(nlargest(_MOST_SHOWN, sizes, key=lambda size: (sizes[size].n, size)))
    rates = book_intervals(Books([sizes[size] for size in shown]), alpha=alpha)
    return tuple(
        PoolSizeRate(size, sizes[size].n, rate.estimate, rate.lo, rate.hi)
        for size, rate in zip(shown, rates, strict=True)
    )
