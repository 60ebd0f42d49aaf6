"""Calls the candidate on one recorded call after another, until more pairs would not help."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from pickwatch.estimators.counts import Verdict
from pickwatch.events.calls import Json
from pickwatch.events.errors import PickwatchError
from pickwatch.events.model import Decision
from pickwatch.monitor.verdicts.wording import names
from pickwatch.workbench.analysis.gate import GateResult
from pickwatch.workbench.replay.calling import Caller, call_in_rounds
from pickwatch.workbench.shadow.pairs import Pair, tools_in_doubt
from pickwatch.workbench.shadow.replies import Replies, Reply

Candidate = Callable[[Json, Caller], Reply]
Judge = Callable[[list[Decision], list[Decision]], GateResult]

_FAILURES_IN_A_ROW = 10
_SMALLEST_ROUND = 50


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


@dataclass
class Shadow:
    """`pairs` are in hash order, and the logs are always a first part of it, so any stop is a fair sample."""

    pairs: Sequence[Pair]
    tag: str
    replies: Replies
    budget: Budget
    _failures_in_a_row: int = 0

    def unpaid(self) -> list[Pair]:
        return [
            pair
            for pair in self.pairs
            if pair.request is not None and not (pair.key in self.replies and self.replies[pair.key].final)
        ]

    def done(self) -> list[Pair]:
        return list(takewhile(lambda pair: pair.request is None or pair.key in self.replies, self.pairs))

    def logs(self) -> tuple[list[Decision], list[Decision]]:
        done = self.done()
        after = [pair.after(self.replies.get(pair.key), self.tag) for pair in done]
        # An `unmatched` line of the baseline's would excuse the candidate's, and its pick is only unknown.
        return [pair.call.decision for pair in done if not pair.call.decision.unmatched], after

    def in_doubt(self) -> list[str]:
        return tools_in_doubt(self.pairs, len(self.done()), self.replies)

    def has_enough(self, judge: Judge) -> bool:
        if not self.done():
            return False
        result = judge(*self.logs())
        if result.decision == Verdict.ALLOW:
            return not self.in_doubt()
        return bool(result.enough_pairs)

    def verdict(self, judge: Judge) -> GateResult:
        """The gate's, except that a run which its budget cut short does not allow what it meant to try."""
        result = judge(*self.logs())
        if result.decision != Verdict.ALLOW or not (tools := self.in_doubt()):
            return result
        reason = (
            f"Too few of the recorded calls of {names(list(map(repr, tools)))} have been tried to tell"
            " whether they are still picked. Run this again to go on."
        )
        return replace(result, decision=Verdict.NEED_MORE_DATA, reason=reason, enough_pairs=False)

    def run(
        self, candidate: Candidate, is_enough: Callable[[], bool], *, workers: int, timeout: float
    ) -> Iterator[None]:
        """Yields after each call. Calls that failed in an earlier run are made again first."""
        unpaid = self.unpaid()
        failed = [pair for pair in unpaid if pair.key in self.replies]
        fresh = [pair for pair in unpaid if pair.key not in self.replies]

        def rounds() -> Iterator[list[Pair]]:
            yield failed
            at = 0
            while at < len(fresh) and not (self._must_stop() or is_enough()):
                size = max(_SMALLEST_ROUND, workers, len(self.replies) // 10)
                yield fresh[at : at + size]
                at += size

        def put(pair: Pair, call: Caller) -> None:
            if pair.request is not None and not self._must_stop() and self.budget.take(pair.tokens):
                self._keep(pair, candidate(pair.request, call))

        yield from call_in_rounds(put, rounds(), workers=workers, timeout=timeout)
        if self._failures_in_a_row >= _FAILURES_IN_A_ROW:
            raise PickwatchError(f"stopped after {_FAILURES_IN_A_ROW} failed calls in a row")
        replies = [self.replies[pair.key] for pair in self.pairs if pair.key in self.replies]
        if replies and all(each.failure for each in replies):
            raise PickwatchError("every call failed")

    def _keep(self, pair: Pair, reply: Reply) -> None:
        is_news = pair.key not in self.replies  # that old failures fail again does not show an outage
        self.replies.keep(pair.key, reply)
        self.budget.correct(0 if reply.tokens is None else reply.tokens - pair.tokens)
        self._failures_in_a_row = self._failures_in_a_row + is_news if reply.failure else 0

    def _must_stop(self) -> bool:
        return self.budget.is_spent or self._failures_in_a_row >= _FAILURES_IN_A_ROW
