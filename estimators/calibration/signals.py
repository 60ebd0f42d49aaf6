"""Signs of whether a pick is right that need no label: from its scores, or from asking several times."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

SCORE_SIGNALS = ("margin", "top_score", "spread", "second_margin", "lead", "rival_score")
SAMPLE_SIGNALS = ("agreement", "answerability", "dispersion")
TOP_SCORES = 10

_HUGE = 1e100  # squares of differences stay finite
_WORD = re.compile(r"-?\d+(?:[.,]\d+)*(?!\w)|\w+")
_REFUSAL = re.compile(
    r"\W*$|\W*(?:sorry\W+(?:but )?)?"
    r"i(?: do(?:n.?t| not) know| can(?:.?t|not)\b|(?:.m| am) (?:not sure|unable|sorry))",
    re.IGNORECASE,
)


def score_signals(
    scores: Mapping[str, float] | None, chosen: str | None, top: int = TOP_SCORES
) -> dict[str, float] | None:
    """The signals of a pick, where a higher score is better. None unless it and a rival both have one.

    Only the `top` best are read: a log may add the target's score below them, which gives the label away.
    """
    if not scores or chosen is None or chosen not in scores or len(scores) < 2:
        return None
    rivals = sorted([score for name, score in scores.items() if name != chosen], reverse=True)[: top - 1]
    own = scores[chosen]
    if max(abs(own), rivals[0], -rivals[-1]) > _HUGE:
        return None
    kept = [own, *rivals]
    mean = sum(kept) / len(kept)
    spread = math.sqrt(sum([(score - mean) ** 2 for score in kept]) / len(kept))
    values = own - rivals[0], own, spread, own - rivals[:2][-1], own - mean, rivals[0]
    return dict(zip(SCORE_SIGNALS, values, strict=True))


@dataclass(frozen=True, slots=True)
class Consensus:
    """`answer` is the medoid, the sample most like the others. It is None when every sample is a refusal."""

    answer: str | None
    signals: dict[str, float]


def word_cosine(one: str, other: str) -> float:
    a, b = Counter(_words(one)), Counter(_words(other))
    shared = sum(count * b[word] for word, count in a.items())
    return shared / math.sqrt(_squares(a) * _squares(b)) if shared else 0.0


def is_refusal(sample: str) -> bool:
    return _REFUSAL.match(sample) is not None


def consensus(
    samples: Sequence[str],
    *,
    similarity: Callable[[str, str], float] = word_cosine,
    refuses: Callable[[str], bool] = is_refusal,
) -> Consensus:
    """What several answers to one question say together. A refusal agrees with nothing."""
    n = len(samples)
    if isinstance(samples, str) or n < 2:
        raise ValueError("agreement needs a list of at least 2 samples")
    answers = Counter(sample for sample in samples if not refuses(sample))
    support = {
        answer: copies
        - 1
        + sum(k * similarity(answer, other) for other, k in answers.items() if other != answer)
        for answer, copies in answers.items()
    }
    agreement = sum(answers[answer] * each for answer, each in support.items()) / (n * (n - 1))
    distinct = len({_words(answer) for answer in answers}) + n - answers.total()
    values = agreement, answers.total() / n, (distinct - 1) / (n - 1)
    medoid = max(support, key=support.__getitem__, default=None)
    return Consensus(medoid, dict(zip(SAMPLE_SIGNALS, values, strict=True)))


def _words(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text.casefold()))


def _squares(counts: Counter[str]) -> int:
    return sum(count**2 for count in counts.values())
