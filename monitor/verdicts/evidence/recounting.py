"""Lets the paired test judge something other than wrong picks."""

from collections.abc import Callable

from msgspec.structs import replace

from pickwatch.estimators.counts import Pairs
from pickwatch.monitor.verdicts.evidence import FirstPart, VerdictInput


def recounted(given: VerdictInput, pairs_of: Callable[[FirstPart], Pairs]) -> VerdictInput:
    """A paired input, with another count of the broken and the fixed pairs in each first part."""
    pairing = given.pairing
    assert pairing is not None

    def part(old: FirstPart) -> FirstPart:
        return replace(old, pairs=pairs_of(old))

    parts = tuple(map(part, pairing.first_parts))
    answered = max(
        (each for each in (part(pairing.whole), *parts) if not each.unanswered),
        key=lambda each: each.pairs.n,
        default=None,
    )
    changed = replace(
        pairing,
        whole=part(pairing.whole),
        first_parts=parts,
        sample=pairing.sample and part(pairing.sample),
        answered=answered.pairs if answered else pairing.answered,
    )
    return replace(given, pairing=changed)
