"""What the page is told. Who picked what, and what the judge thinks, are only ever in `Revealed`."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from pickwatch.estimators.counts import Verdict
from pickwatch.events.model import misses, target_name
from pickwatch.monitor.verdicts.checks.disagreements import HOW
from pickwatch.workbench.review.answers import Answer
from pickwatch.workbench.review.conversations import Conversation, Conversations, Message, Tool
from pickwatch.workbench.review.items import Assessment, Item, Picks

_MOST_SKILLS, _MOST_EXAMPLES, _EXAMPLE_LENGTH = 12, 3, 300


class Question(Struct):
    """`tools` has those on offer first, which are `offered` in number, and then the other known names."""

    picks: list[Picks]
    messages: Sequence[Message]
    tools: list[Tool]
    offered: int
    problem: str | None
    source: str


class Opinion(Struct):
    """For each of an item's picks, the chance that it is wrong."""

    judge: str
    wrong: list[float | None]


class RevealedPick(Struct):
    tag: str
    names: Picks
    is_wrong: bool | None
    judge_wrong: float | None


class Revealed(Struct):
    key: str
    target: str | None
    picks: list[RevealedPick]
    judge: str | None


class Progress(Struct):
    """`needed` is an estimate. `left` is how many could still be asked, if that is known."""

    baseline: str | None
    candidate: str
    answered: int
    unsure: int
    needed: int | None
    left: int | None
    needs_pairs: bool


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
    picks, offered = [each.names for each in item.shuffled], {each.name for each in conversation.tools}
    others = sorted({*known, *(name for names in picks for name in names)} - offered, key=str.casefold)
    source = f"Query {item.query_id}" if item.query_id else f"Trace {item.trace_id}"
    tools = [*conversation.tools, *map(Tool, others)]
    return Question(picks, conversation.messages, tools, len(offered), conversation.problem, source)


def revealed(answer: Answer, opinion: Opinion | None) -> Revealed:
    target, picks = answer.target, answer.item.picks
    return Revealed(
        answer.item.key,
        None if target is None else target_name(target),
        [
            RevealedPick(pick.tag, pick.names, None if target is None else misses(pick.names, target), chance)
            for pick, chance in zip(picks, opinion.wrong if opinion else [None] * len(picks), strict=True)
        ],
        opinion.judge if opinion else None,
    )


def progress(assessment: Assessment, answers: Mapping[str, Answer], items: Mapping[str, Item]) -> Progress:
    unsure = sum(each.target is None and key in items for key, each in answers.items())
    answered, needed, left = (
        sum(each.target is not None for each in answers.values()),
        assessment.labels_needed,
        None,
    )
    if assessment.disagreements is not None and assessment.unanswered is not None:
        # The gate's own count has labels from elsewhere, and leaves out answers about other versions.
        fresh = sum(each.target is not None and key in items for key, each in answers.items())
        answered, left = assessment.disagreements - assessment.unanswered + fresh, len(items) - fresh - unsure
        needed = needed and min(needed, left)
    return Progress(
        assessment.baseline, assessment.candidate, answered, unsure, needed, left, assessment.needs_pairs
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
