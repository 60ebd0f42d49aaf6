"""For each target that got worse: by how much, and which wrong pick the rise went to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from pickwatch.monitor.counts import keys
from pickwatch.monitor.verdicts.evidence import VerdictInput
from pickwatch.monitor.verdicts.evidence.question import Question, Source
from pickwatch.monitor.verdicts.status import WorseTarget

Mistakes = defaultdict[str, Counter[str]]  # by target, and by what was picked


def worse_targets(question: Question, given: VerdictInput, names: Sequence[str]) -> tuple[WorseTarget, ...]:
    if not names or question.baseline is None or given.baseline is None:
        return ()
    if (pairing := given.pairing) is not None:
        broken = _by_target((key[0], key[1], n) for key, n in pairing.confusions.items())
        return tuple(WorseTarget(name, _most(broken[name])) for name in names)
    old, new = _mistakes(question.baseline), _mistakes(question.candidate)
    found = []
    for name in names:
        before, after = (arm.targets[name].rate or 0.0 for arm in (given.baseline, given.candidate))
        # The commonest wrong pick may be an old rival, which takes no more than it always did.
        rises = {
            chosen: after * n / new[name].total() - before * old[name][chosen] / max(old[name].total(), 1)
            for chosen, n in new[name].items()
        }
        found.append(WorseTarget(name, _most(rises), before, after))
    return tuple(found)


def _mistakes(source: Source) -> Mistakes:
    return _by_target((k.target, k.chosen, line.total) for k, line in source.counters.family(keys.Confused))


def _by_target(entries: Iterable[tuple[str, str, int]]) -> Mistakes:
    found = Mistakes(Counter)
    for target, chosen, n in entries:
        found[target][chosen] += n
    return found


def _most(amounts: Counter[str] | dict[str, float]) -> str | None:
    return max(sorted(amounts), key=lambda name: amounts[name], default=None)
