"""Hands out the items, takes the answers, and keeps the verdict up to date behind them."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import chain
from typing import Annotated, Literal, NamedTuple, Protocol

from msgspec import Meta, Struct

from pickwatch.estimators.counts import Verdict
from pickwatch.events.errors import BadInputError, PickwatchError
from pickwatch.events.model import TOGETHER, target_name
from pickwatch.workbench.review import view
from pickwatch.workbench.review.answers import Answer, AnswerFile
from pickwatch.workbench.review.conversations import Conversations
from pickwatch.workbench.review.items import Assessment, Item, Opinion, Picks

Choice = Literal["first", "second", "both", "nothing", "tool", "unsure"]
# After an answer the next item waits this long for the verdict, which otherwise follows it.
_PATIENCE = 0.12
_CURRENT_SECONDS = 8  # an older verdict is not shown, as when a sidecar has stopped replying


class Subject(Protocol):
    def assess(self, file: AnswerFile) -> Assessment: ...

    def withdraw(self, answer: Answer) -> None: ...


class Request(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`key` is the item on screen. What could not be told before `skips_since` is asked again."""

    reviewer: Annotated[str, Meta(pattern=r"\A[0-9a-z]{1,32}\Z")]
    key: str | None = None
    choice: Choice | None = None
    tool: str | None = None
    skips_since: float = 0.0


class _Assessed(NamedTuple):
    content: bytes  # of the file of answers, when the work began
    assessment: Assessment
    items: Mapping[str, Item]  # the open ones, by key
    time: float
    trouble: str | None = None


class Session:
    """Any thread may call it."""

    def __init__(
        self,
        subject: Subject,
        conversations: Conversations,
        file: AnswerFile,
        opinion: Callable[[Item], Opinion | None] = lambda _: None,
    ) -> None:
        self._subject, self._conversations, self.file, self._opinion = subject, conversations, file, opinion
        self._pool, self._starting = ThreadPoolExecutor(1, "pickwatch-review"), threading.Lock()
        self._job: Future[None] | None = None
        self._seen: dict[str, Item] = {}  # an item may leave the list while it is on someone's screen
        self._latest = self._assess()

    def look(self, request: Request) -> view.State:
        """An item is included only if it is not the one on screen."""
        self._refresh()
        return self._state(request, request.key)

    def answer(self, request: Request) -> view.State:
        """The first answer to an item stands, so a repeat or a second reviewer's changes nothing."""
        if request.key not in self._seen:
            raise BadInputError("that item is not known: reload the page")
        item, notice = self._seen[request.key], None
        answer = Answer.of(item, self._target(item, request), request.reviewer)
        with self.file.locked():
            earlier = self.file.answers().get(item.key)
            if earlier is None or earlier.target is None:
                self.file.change(add=answer, remove=earlier)
            elif earlier.target != answer.target or not earlier.is_by(request.reviewer):
                notice = f"Someone answered that one first, with {target_name(earlier.target)}. That stands."
        self._refresh()
        return self._state(request, None, notice)

    def undo(self, request: Request) -> view.State:
        """Take back this reviewer's answer to `key`, and show that item again."""
        with self.file.locked():
            answer = self.file.answers().get(request.key or "")
            if answer is not None and answer.is_by(request.reviewer):
                self._subject.withdraw(answer)
                self.file.change(remove=answer)
                self._seen[answer.item.key] = answer.item
        self._refresh()
        return self._state(request, request.key, resend=True)

    def settled(self) -> Assessment:
        """With every answer so far, however long that takes."""
        self._pool.submit(self._update).result()
        if self._latest.trouble:
            raise PickwatchError(self._latest.trouble)
        return self._latest.assessment

    def close(self) -> None:
        self._pool.shutdown()
        self.file.release()

    def _refresh(self) -> None:
        with self._starting:
            if self._job is None or self._job.done():
                self._job = self._pool.submit(self._update)
            job = self._job
        if wait([job], _PATIENCE).done:
            job.result()

    def _update(self) -> None:
        try:
            self._latest = self._assess()
        except (PickwatchError, OSError) as error:
            self._latest = self._latest._replace(trouble=str(error))

    def _assess(self) -> _Assessed:
        content = self.file.content()
        assessment = self._subject.assess(self.file)
        answered = [each.item for each in self.file.answers().values()]
        self._conversations.prepare(
            [*assessment.open, *(each.item for each in assessment.mistakes), *answered]
        )
        return _Assessed(content, assessment, {each.key: each for each in assessment.open}, time.monotonic())

    def _target(self, item: Item, request: Request) -> Picks | None:
        match request.choice, item.choices:
            case "first", [names]:
                return names
            case ("first", [names, other]) | ("second", [other, names]):
                # As a list of acceptable names, it would make a part of these calls right too.
                return (TOGETHER.join(sorted(set(names))),) if other and {*other} < {*names} else names
            case "both", [one, other]:
                return tuple(sorted({*(one or [target_name(())]), *(other or [target_name(())])}))
            case "nothing", _:
                return ()
            case "unsure", _:
                return None
            case "tool", _ if request.tool in {each.name for each in self._question(item).tools}:
                return (request.tool,)
        raise BadInputError("that is not one of the answers to this item")

    def _question(self, item: Item) -> view.Question:
        return view.question(item, self._conversations.of(item), self._latest.assessment.names)

    def _state(
        self, request: Request, held: str | None, notice: str | None = None, *, resend: bool = False
    ) -> view.State:
        latest = self._latest
        with self.file.locked():
            answers, is_current = self.file.answers(), latest.content == self.file.content()
            waiting = _waiting(latest.items, answers, request.skips_since)
            # What is on screen stays there, or a key could land on an item that the reviewer has not read.
            key = self.file.claim(request.reviewer, [held] if held in self._seen else waiting)
        if key is not None and key not in self._seen:
            self._seen[key] = latest.items[key]
        own = [each for each in answers.values() if each.is_by(request.reviewer)]
        is_current &= time.monotonic() < latest.time + _CURRENT_SECONDS
        is_sure = is_current and latest.trouble is None
        is_over = key is None or latest.assessment.verdict is not Verdict.NEED_MORE_DATA
        return view.State(
            progress=view.progress(latest.assessment, answers, latest.items),
            key=key,
            question=self._question(self._seen[key]) if key and (resend or key != held) else None,
            last=view.revealed(own[-1], self._opinion(own[-1].item)) if own else None,
            result=view.result(latest.assessment, self._conversations) if is_sure and is_over else None,
            is_updating=not is_current and latest.trouble is None,
            trouble=latest.trouble,
            notice=notice,
            file=str(self.file.path),
            time=time.time(),
        )


def _waiting(items: Mapping[str, Item], answers: Mapping[str, Answer], skips_since: float) -> Iterator[str]:
    again = (key for key, each in answers.items() if each.target is None and each.ts < skips_since)
    return chain((key for key in again if key in items), (key for key in items if key not in answers))
