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
# Numbers, words, and runs of symbols such as `>=`. Markup and the punctuation of a sentence are no tokens.
_TOKEN = re.compile(r"(?<![\w)])-?\d+(?:[.,]\d+)*(?!\w)|\w+|!=|[^\w\s.,;:!?\"'`\u2018-\u201f\u3001\u3002]+")
_MARKUP = re.compile(r"(?<!\w)\*\*|\*\*(?!\w)")
_FILLERS = frozenset(("the", "an", "is", "are", "it", "of"))
_NEGATIONS = frozenset(("no", "not", "never", "non", "neither", "nor", "cannot", "t"))  # "t" ends "isn't"
_PARTLY = 0.5
_Tokens = tuple[str, ...]
_REFUSAL = re.compile(
    r"\s*$|\W*(?:sorry\W+(?:but )?)?"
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


def _likeness(one: _Tokens, other: _Tokens) -> float:
    """1 if the two say the same, 0.5 if one only adds to the other, and 0 if they differ anywhere.

    Shared words earn nothing, since the one word in which two sentences differ is usually the answer.
    """
    if one == other:
        return 1.0
    shorter, longer = sorted((one, other), key=len)
    rest = iter(longer)
    is_within = all(token in rest for token in shorter)  # and in the same order
    return _PARTLY if is_within and _negations(shorter) == _negations(longer) else 0.0


def is_refusal(sample: str) -> bool:
    return _REFUSAL.match(sample) is not None


def consensus(
    samples: Sequence[str],
    *,
    similarity: Callable[[str, str], float] | None = None,
    refuses: Callable[[str], bool] = is_refusal,
) -> Consensus:
    """What several answers to one question say together. A refusal agrees with nothing."""
    n = len(samples)
    if isinstance(samples, str) or n < 2:
        raise ValueError("agreement needs a list of at least 2 samples")
    answers = Counter(sample for sample in samples if not refuses(sample))
    tokens = {answer: _tokens(answer) for answer in answers}
    alike = similarity or (lambda one, other: _likeness(tokens[one], tokens[other]))
    support = {
        answer: copies - 1 + sum(k * alike(answer, other) for other, k in answers.items() if other != answer)
        for answer, copies in answers.items()
    }
    agreement = sum(answers[answer] * each for answer, each in support.items()) / (n * (n - 1))
    distinct = len(set(tokens.values())) + n - answers.total()
    values = agreement, answers.total() / n, (distinct - 1) / (n - 1)
    medoid = max(support, key=support.__getitem__, default=None)
    return Consensus(medoid, dict(zip(SAMPLE_SIGNALS, values, strict=True)))


def _tokens(text: str) -> _Tokens:
    tokens = _TOKEN.findall(_MARKUP.sub("", text.casefold()))
    return tuple([token for token in tokens if token not in _FILLERS] or tokens or [text.strip()])


def _negations(tokens: _Tokens) -> int:
    return sum(token in _NEGATIONS for token in tokens)
