"""What the page is told. Who picked what, and what the judge thinks, are only ever in `Revealed`."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from pickwatch.estimators.counts import Verdict
from pickwatch.events.model import misses, target_name
from pickwatch.monitor.verdicts.checks.disagreements import HOW
from pickwatch.workbench.review.answers import Answer
from pickwatch.workbench.review.conversations import Conversation, Conversations, Message, Tool
from pickwatch.workbench.review.items import MARKS, Assessment, Item, Opinion, Picks

_MOST_SKILLS, _MOST_EXAMPLES, _EXAMPLE_LENGTH = 12, 3, 300
_TINY = 1e-9


class Question(Struct):
    """`tools` has those on offer first, which are `offered` in number, and then the other known names."""

    picks: list[Picks]
    messages: Sequence[Message]
    tools: list[Tool]
    offered: int
    problem: str | None
    source: str


class RevealedPick(Struct):
    tag: str
    names: Picks
    is_wrong: bool
    judge_wrong: float | None


class Revealed(Struct):
    key: str
    picks: list[RevealedPick]


class Progress(Struct):
    """`share` is of the way to a verdict. Pairs have `disagreements`, and a sample has `needed`."""

    baseline: str | None
    candidate: str
    answered: int
    unsure: int
    share: float
    disagreements: int | None
    needed: int | None


class Example(Struct):
    request: str
    picked: str


class Skill(Struct):
    name: str
    count: int
    is_shown_worse: bool
    examples: list[Example]


class Result(Struct):
    verdict: Verdict
    reason: str
    pairs: int | None
    disagreements: int | None
    skills: list[Skill]
    more_skills: int


class State(Struct, kw_only=True):
    """There is a `result` once it is time to stop, and only while it takes in every answer."""

    progress: Progress
    key: str | None
    question: Question | None
    last: Revealed | None
    result: Result | None
    is_updating: bool
    trouble: str | None
    notice: str | None
    file: str
    time: float


def question(item: Item, conversation: Conversation, known: Collection[str]) -> Question:
    picks, offered = item.choices, {each.name for each in conversation.tools}
    others = sorted(
        {*known, *(name for pick in item.picks for name in pick.names)} - offered - MARKS, key=str.casefold
    )
    source = f"Query {item.query_id}" if item.query_id else f"Trace {item.trace_id}"
    tools = [*conversation.tools, *map(Tool, others)]
    return Question(picks, conversation.messages, tools, len(offered), conversation.problem, source)


def revealed(answer: Answer, opinion: Opinion | None) -> Revealed:
    """What could not be told may be asked again, so it stays hidden."""
    item, target = answer.item, answer.target
    if target is None:
        return Revealed(item.key, [])
    chances = zip(item.picks, opinion or [None] * len(item.picks), strict=True)
    return Revealed(item.key, [RevealedPick(p.tag, p.names, misses(p.names, target), c) for p, c in chances])


def progress(found: Assessment, answers: Mapping[str, Answer], items: Mapping[str, Item]) -> Progress:
    unsure = sum(each.target is None and key in items for key, each in answers.items())
    given = [(key, each.item) for key, each in answers.items() if each.target is not None]
    if found.disagreements is None or found.unanswered is None:
        answered = sum(item.picks[0].tag in (found.baseline, found.candidate) for _, item in given)
        needed = found.labels_needed
    else:
        # The gate's own count has labels from elsewhere, and leaves out answers about other versions.
        answered = found.disagreements - found.unanswered + sum(key in items for key, _ in given)
        needed = None
    share = _share(found, answered)
    return Progress(found.baseline, found.candidate, answered, unsure, share, found.disagreements, needed)


def _share(found: Assessment, answered: int) -> float:
    """An interval narrows as the root of the evidence, so this is the share of the evidence that is in.

    It is steadier than the labels needed, which swing tenfold while the estimate lies between 0 and δ.
    """
    by_count = answered / max(answered + (found.labels_needed or len(found.open)), 1)
    if (change := found.change) is None or change.lo > 0 or change.hi < found.delta or not answered:
        return by_count  # something other than ε is awaited
    to_block = max(change.estimate, 0) / max(change.estimate - change.lo, _TINY)
    to_allow = max(found.delta - change.estimate, 0) / max(change.hi - change.estimate, _TINY)
    return max(
        to_block**2, to_allow**2, answered / max(found.disagreements or 0, 1) * bool(found.disagreements)
    )


def result(assessment: Assessment, conversations: Conversations) -> Result:
    counts = Counter(dict.fromkeys(assessment.regressed, 0))
    counts.update(each.target for each in assessment.mistakes)
    names = sorted(counts, key=lambda name: (name not in assessment.regressed, -counts[name], name))

    def skill(name: str) -> Skill:
        items = [each.item for each in assessment.mistakes if each.target == name][:_MOST_EXAMPLES]
        examples = [_example(each, conversations.of(each)) for each in items]
        return Skill(name, counts[name], name in assessment.regressed, examples)

    return Result(
        assessment.verdict,
        assessment.reason.replace(f" {HOW}", ""),
        assessment.pairs,
        assessment.disagreements,
        list(map(skill, names[:_MOST_SKILLS])),
        len(names[_MOST_SKILLS:]),
    )


def _example(item: Item, conversation: Conversation) -> Example:
    text = conversation.request or item.query_id or item.event_id or ""
    shown = text if len(text) <= _EXAMPLE_LENGTH else f"{text[:_EXAMPLE_LENGTH]}…"
    return Example(shown, target_name(item.picks[-1].names))
