"""Calls the candidate on one recorded call after another, until more pairs would not help."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from pickwatch.estimators.counts import Pairs, Verdict
from pickwatch.estimators.sequential.gate import compare_paired
from pickwatch.events.calls import Json
from pickwatch.events.errors import PickwatchError
from pickwatch.events.model import Decision
from pickwatch.workbench.analysis.gate import GateResult
from pickwatch.workbench.replay.calling import Caller, call_each
from pickwatch.workbench.shadow.continuity import has_changed
from pickwatch.workbench.shadow.pairs import Pair
from pickwatch.workbench.shadow.rare_tools import RareTools
from pickwatch.workbench.shadow.replies import Replies, Reply

Candidate = Callable[[Json, Caller], Reply]
Logs = tuple[list[Decision], list[Decision]]
Judge = Callable[[list[Decision], list[Decision]], GateResult]

_FAILURES_IN_A_ROW = 10
_LISTING_TOOLS = 30  # the first lines, which are a sample, are enough to say which tools changed
_LEAST_STEP = 25  # pairs from one look to the next
_AHEAD = 16  # calls for each worker that may start past the last look, so that a slow one idles no others


@dataclass
class Budget:
    """The limits of one run. A call is charged its estimate at the start, and its real size at the end."""

    max_calls: int
    max_tokens: int | None = None
    calls: int = 0
    tokens: int = 0
    is_spent: bool = False
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def take(self, tokens: int) -> bool:
        with self._lock:
            too_large = self.max_tokens is not None and self.tokens + tokens > self.max_tokens
            self.is_spent |= too_large or self.calls >= self.max_calls
            if not self.is_spent:
                self.calls, self.tokens = self.calls + 1, self.tokens + tokens
            return not self.is_spent

    def correct(self, tokens: int) -> None:
        with self._lock:
            self.tokens += tokens


class _Queue:
    """Hands out calls in order, and within the budget, up to a `limit` that each look moves on."""

    def __init__(self, calls: Sequence[tuple[int, Pair]], budget: Budget) -> None:
        self._calls, self._budget = deque(calls), budget
        self._limit, self._is_stopped = 0, False
        self._changed = threading.Condition()

    def take(self) -> Pair | None:
        with self._changed:
            self._changed.wait_for(lambda: not self._calls or self._is_stopped or self._is_due())
            if not (self._calls and self._is_due() and self._budget.take(self._calls[0][1].tokens)):
                self.close()
                return None
            return self._calls.popleft()[1]

    def allow(self, limit: int | None) -> None:
        """With None, no more are made in their turn."""
        with self._changed:
            self._limit, self._is_stopped = limit or 0, limit is None
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._calls.clear()
            self._changed.notify_all()

    def _is_due(self) -> bool:
        return self._calls[0][0] < self._limit


@dataclass
class Shadow:
    """`pairs` are in hash order, and the logs are always a first part of it, so any stop is a fair sample."""

    pairs: Sequence[Pair]
    tag: str
    replies: Replies
    budget: Budget
    min_margin: float = 0.0
    # Earlier replies that this run doubts. They stand only if its own, of which it gets some, are like them.
    doubted: set[str] = field(default_factory=set)
    dropped: int = 0
    _failures_in_a_row: int = 0

    def doubt_earlier_replies(self) -> None:
        kept = ((each.key, self.replies.get(each.key)) for each in self.pairs)
        self.doubted = {key for key, reply in kept if reply and reply.final}

    def is_finished(self, result: GateResult) -> bool:
        """Whether a second run would have nothing to go on with."""
        is_cut = self.budget.is_spent or (
            "unmatched" in result.withheld and any(map(self._is_unpaid, self.done()))
        )
        return result.decision is not Verdict.NEED_MORE_DATA or not is_cut

    def unpaid(self) -> list[Pair]:
        return [pair for pair in self.pairs if self._is_unpaid(pair)]

    def done(self) -> list[Pair]:
        return list(takewhile(self._is_done, self.pairs))

    def logs(self, pairs: Sequence[Pair], untried: Sequence[Pair] = ()) -> Logs:
        before, after = [], []
        for at, pair in enumerate([*pairs, *untried]):
            reply, lists_tools = self.replies.get(pair.key) if at < len(pairs) else None, at < _LISTING_TOOLS
            after.append(pair.after(reply, self.tag, self.min_margin, lists_tools=lists_tools))
            # An `unmatched` line of the baseline's would excuse the candidate's, yet its pick is unknown.
            if not pair.call.decision.unmatched:
                before.append(pair.before(lists_tools=lists_tools))
        return before, after

    def final_logs(self, judge: Judge) -> Logs:
        """Where a run that was cut short could be allowed, the calls that it owes are shown as missing."""
        done = self.done()
        if done and (owed := self._rare_tools().owed()):
            result = judge(*self.logs(done))
            best = Pairs(result.pairs or 0, 0, result.disagreements or 0)
            could_pass = compare_paired(best, delta=result.delta, alpha=result.alpha).verdict is Verdict.ALLOW
            if could_pass and result.decision is not Verdict.BLOCK:
                return self.logs(done, owed)
        return self.logs(done)

    def has_enough(self, result: GateResult) -> bool:
        """`result` is the verdict so far."""
        if result.decision is Verdict.BLOCK:
            return True
        done = self.done()
        missing = sum(pair.request is None or bool(self.replies[pair.key].failure) for pair in done)
        if "unmatched" in result.withheld and missing >= result.delta * len(done):
            return True  # no number of pairs makes up for them
        return bool(result.enough_pairs) and not self._rare_tools().is_any_suspect()

    def run(
        self, candidate: Candidate, is_enough: Callable[[], bool], *, workers: int, timeout: float
    ) -> Iterator[None]:
        """Yields after each call, and looks while others are in flight. Earlier failures are tried first."""
        first, before = [pair for pair in self.unpaid() if pair.key in self.replies], None
        # The calls that were in flight at a stop, and those of rare tools, may reopen the question.
        while (first or before != self.budget.calls) and not (self.budget.is_spent or self._is_down()):
            before = self.budget.calls
            try:
                yield from self._until_enough(candidate, is_enough, first, workers, timeout)
            finally:
                self._drop_if_changed()
            first = self._rare_tools().to_try()
        if self._is_down():
            raise PickwatchError(f"stopped after {_FAILURES_IN_A_ROW} failed calls in a row")
        replies = [self.replies[pair.key] for pair in self.pairs if pair.key in self.replies]
        if replies and all(each.failure for each in replies):
            raise PickwatchError("every call failed")

    def _until_enough(
        self,
        candidate: Candidate,
        is_enough: Callable[[], bool],
        first: list[Pair],
        workers: int,
        timeout: float,
    ) -> Iterator[None]:
        calls, awaited = [(-1, pair) for pair in first], {pair.key for pair in first}
        calls += [
            (at, each)
            for at, each in enumerate(self.pairs)
            if not (self._is_done(each) or each.key in awaited)
        ]
        queue = _Queue(calls, self.budget)
        done = look_at = 0

        def look() -> None:
            nonlocal done, look_at
            while done < len(self.pairs) and self._is_done(self.pairs[done]):
                done += 1
            if look_at <= done < len(self.pairs) and not awaited:
                step = max(_LEAST_STEP, done // 20)
                if done and self._has_own_replies() and is_enough():
                    look_at = len(self.pairs)
                    queue.allow(None)
                else:
                    look_at = done + step
                    queue.allow(done + max(2 * step, _AHEAD * workers))

        def put(_: object, call: Caller) -> Pair | None:
            if (pair := queue.take()) and pair.request is not None:
                self._keep(pair, candidate(pair.request, call))
                if self._is_down():
                    queue.close()
            return pair

        try:
            look()
            for pair in filter(None, call_each(put, calls, workers=workers, timeout=timeout)):
                awaited.discard(pair.key)
                look()
                yield
        finally:
            queue.close()

    def _has_own_replies(self) -> bool:
        return not self.doubted or sum(each.key not in self.doubted for each in self.done()) >= _LEAST_STEP

    def _drop_if_changed(self) -> None:
        done = self.done() if self.doubted else []
        replied = [
            (each, reply) for each in done if (reply := self.replies.get(each.key)) and not reply.failure
        ]
        earlier, own = (
            [each for each in replied if (each[0].key in self.doubted) == side] for side in (True, False)
        )
        if has_changed(earlier, own):
            self.replies.drop(stale := [each.key for each in self.pairs if each.key in self.doubted])
            self.dropped, self.doubted = len(stale), set()

    def _rare_tools(self) -> RareTools:
        return RareTools(self.pairs, len(self.done()), self.replies)

    def _is_down(self) -> bool:
        return self._failures_in_a_row >= _FAILURES_IN_A_ROW

    def _is_done(self, pair: Pair) -> bool:
        return pair.request is None or pair.key in self.replies

    def _is_unpaid(self, pair: Pair) -> bool:
        return pair.request is not None and not (pair.key in self.replies and self.replies[pair.key].final)

    def _keep(self, pair: Pair, reply: Reply) -> None:
        is_news = pair.key not in self.replies  # that old failures fail again does not show an outage
        self.replies.keep(pair.key, reply)
        self.budget.correct(0 if reply.tokens is None else reply.tokens - pair.tokens)
        if not self._is_down():  # a late success does not take back the stop
            self._failures_in_a_row = self._failures_in_a_row + is_news if reply.failure else 0
