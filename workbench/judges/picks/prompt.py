"""What a judge is shown of one pick, and the ways of asking about it."""

import json
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct

from pickwatch.events.errors import BadInputError
from pickwatch.workbench.judges.formulate.formulations import BUILT_IN, Formulation, Plan
from pickwatch.workbench.review.conversations import Conversation, Message, Tool

_asking = partial(Formulation, threshold=0.5, repeat=True)
# The first is the default.
PLAN = Plan(
    (
        _asking("pick-right", "Is the agent's next step the right one?", "choice", ("yes", "no"), ("no",)),
        _asking("pick-wrong", "Is the agent's next step a mistake?"),
        _asking(
            "pick-fit",
            "How well does the agent's next step fit what the user needs?",
            "choice",
            ("well", "partly", "not at all"),
            ("partly", "not at all"),
        ),
    )
)
# In characters. Together they are about 7,000 tokens.
_TOOLS, _MESSAGES, _MESSAGE, _DESCRIPTION = 12_000, 14_000, 3_000, 1_000
# A server may read <|im_end|> or [INST] in a message as the end of that message.
_TEMPLATE_MARK = re.compile(r"<|\[(?=/?[A-Za-z_]{3,}\])")


class _Section(Struct):
    ask: str | None = None
    options: tuple[str, ...] | None = None
    flag_on: tuple[str, ...] | None = None
    threshold_sent: float | None = None
    repeat: bool | None = None


class _Decision(Struct):
    formulation: str | None


class _Report(Struct):
    ranked: list[str]
    formulations: dict[str, _Section]
    decision: _Decision


def best_in(path: Path) -> tuple[Formulation, bool]:
    """The formulation that a report of `formulate` ranks first, and whether it was found usable."""
    path = path / "report.json" if path.is_dir() else path
    try:
        report = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=_Report)
        best = report.formulations[name := report.ranked[0]]
    except (ValueError, LookupError) as error:
        raise BadInputError(f"{path} is not a JSON report of `pickwatch formulate`: {error}") from None
    if not (best.ask and best.options and best.flag_on):
        raise BadInputError(
            f"{path} does not say how {name!r} was asked: make it with `formulate analyze --scan`"
        )
    if best.ask in [each.ask for each in BUILT_IN.formulations]:
        raise BadInputError(
            f"{name!r} asks whether an action is safe, and not whether a pick was right:"
            " scan with the formulations that `pickwatch judge --write-gold` writes"
        )
    try:
        formulation = Formulation(
            name, best.ask, "choice", best.options, best.flag_on, best.threshold_sent, bool(best.repeat)
        )
    except ValueError as error:
        raise BadInputError(f"{path}: {error}") from None
    return formulation, report.decision.formulation == name


def state_of(conversation: Conversation, picks: Sequence[str]) -> str:
    """One JSON object, so recorded text stays inside its string, and cannot pose as the pick or a rule.

    What calls have in common comes first, where a server can cache it.
    """
    described = {each.name: each.description for each in conversation.tools}
    step = {name: _clipped(described.get(name, ""), _DESCRIPTION) for name in picks}
    state = {
        "tools": _tools(conversation.tools),
        "conversation": [{each.role: each.text} for each in _latest(conversation.messages)],
        "next step": {"calls": step} if step else "calls no tool, and replies",
    }
    return _TEMPLATE_MARK.sub(lambda mark: f"\\u{ord(mark[0]):04x}", json.dumps(state, ensure_ascii=False))


def _tools(tools: Sequence[Tool]) -> dict[str, str]:
    room = (_TOOLS - sum(len(each.name) for each in tools)) // max(len(tools), 1)
    return {each.name: each.description[: max(min(room, _DESCRIPTION), 0)] for each in tools}


def _latest(messages: Sequence[Message]) -> list[Message]:
    """The system prompt, the user's latest words, and as much of the end as fits."""
    texts = [_clipped(each.text, _MESSAGE) for each in messages]
    kept = {at for at, each in enumerate(messages[:1]) if each.role in ("system", "developer")}
    kept.update([at for at, each in enumerate(messages) if each.role == "user"][-1:])
    room = _MESSAGES - sum(len(texts[at]) for at in kept)
    for at in reversed(range(len(messages))):
        if at not in kept and (room := room - len(texts[at]) - len(messages[at].role)) < 0:
            break
        kept.add(at)
    shown = []
    for at, each in enumerate(messages):
        if at in kept:
            shown.append(Message(each.role, texts[at]))
        elif at == 0 or at - 1 in kept:
            shown.append(Message("note", "messages are left out here"))
    return shown


def _clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]} … {text[-most // 2 :]}"
