"""The course of a repair: choose fixes on the queries already seen, then confirm them on fresh ones."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import field
from msgspec.structs import asdict, replace

from pickwatch.commands.candidates import Callee, Function
from pickwatch.commands.recorded import Source, write_source
from pickwatch.commands.shadowing import Spending, announce, calling, fill, log_files, pairs_of, say
from pickwatch.estimators.counts import Verdict
from pickwatch.events.errors import BadInputError, PickwatchError
from pickwatch.events.jsonl import read_decisions
from pickwatch.events.model import Decision, Label
from pickwatch.monitor.config import Rules
from pickwatch.monitor.pipeline.by_query import QueryTargets
from pickwatch.monitor.verdicts.wording import points
from pickwatch.workbench.analysis.gate import GateResult
from pickwatch.workbench.analysis.label_files import ExtraLabels
from pickwatch.workbench.logs import AFTER_FILE, BEFORE_FILE, read_labels
from pickwatch.workbench.output_file import OutputFile, job_of
from pickwatch.workbench.records import as_document
from pickwatch.workbench.repair.choosing import Chooser, Describe
from pickwatch.workbench.repair.fixes import Fix, Library, min_margin
from pickwatch.workbench.repair.harm import Harm, Picked, Picks
from pickwatch.workbench.repair.tries import (
    Plan,
    Try,
    conversation_of,
    could_allow,
    pairs_in,
    start_try,
    tries_in,
)
from pickwatch.workbench.replay.loading import digest
from pickwatch.workbench.shadow.pairs import CHARACTERS_PER_TOKEN, Pair
from pickwatch.workbench.shadow.replies import Replies, Reply
from pickwatch.workbench.shadow.running import Shadow
from pickwatch.workbench.shadow.settings import REPLIES_FILE, Settings

_WORTH_ANSWERING = 20  # open disagreements
_AGAIN = "Run this again to go on."
_FAILED = frozenset(["(failed)"])


class RepairResult(GateResult, frozen=True):
    """The verdict on the last try, whose pairs are in `folder`. `tools` is the file, once it is allowed."""

    tries: int = 0
    fixes: list[Fix] = field(default_factory=list)
    folder: str | None = None
    tools: str | None = None
    calls: int = 0


class _BudgetError(Exception):
    """The budget ran out before the first fresh call."""


class _NoTryError(Exception):
    """Its text says why nothing is worth trying."""


class Repair:
    def __init__(
        self,
        folder: Path,
        settings: Settings,
        source: Source,
        callee: Callee,
        spending: Spending,
        labels: Sequence[Path],
    ) -> None:
        self.folder, self._settings, self._source = folder, settings, source
        self._callee, self._spending, self._budget = callee, spending, spending.budget()
        self._tries = tries_in(folder)
        kept = (each for path in self._folders() for each in read_labels((), path))
        self._labels: list[Decision | Label] = [*kept, *read_labels(labels)]
        logs = (list(read_decisions(folder / name)) for name in (BEFORE_FILE, AFTER_FILE))
        self._blocked = settings.judge(self._labels, settings.alpha)(*logs)
        if self._blocked.decision is not Verdict.BLOCK and not self._tries:
            raise BadInputError(
                f"{folder} is not blocked: {self._blocked.decision.value}. {self._blocked.reason}"
            )
        changes = settings.changes(needs_tools=not isinstance(callee, Function))
        self._renamed = changes.renamed
        self._calls = source.read().draw(tag=settings.baseline, selector=settings.selector).calls
        self.library = Library(changes, self._calls)
        # As in `shadow`, so that what it paid for is not paid for again.
        self._identity = digest([settings.tag, callee.identity])
        self._replies = Replies(folder / REPLIES_FILE)

    def go_on(self, describe: Describe, tools: OutputFile, *, next_try: bool) -> RepairResult:
        last = next(
            (each for each in self._tries[-1:] if each.plan.candidate == self._settings.candidate), None
        )
        current, result = None if next_try else last, self._blocked
        while True:
            try:
                current = current or self._choose(describe, last.plan.fixes if last else [])
                result, has_failed = self._confirm(current)
            except _NoTryError as why:
                return self._result(result, None, str(why), decision=Verdict.BLOCK)
            except _BudgetError:
                reason = "The budget ran out before a fix could be put to fresh queries."
                return self._result(result, None, _AGAIN, decision=Verdict.NEED_MORE_DATA, reason=reason)
            if not has_failed:
                return self._outcome(current, result, tools)
            say(f"try {current.number} is blocked. {result.reason}")
            current, last = None, current

    def pay_for(self, prompt: str) -> None:
        if not self._budget.take(len(prompt) // CHARACTERS_PER_TOKEN):
            raise _BudgetError

    def _choose(self, describe: Describe, fixes: list[Fix]) -> Try:
        number, settings = len(self._tries) + 1, self._settings
        pairs = [pair for folder in self._folders() for pair in pairs_in(folder)]
        seen = {conversation_of(before) for before, _ in pairs}
        seen.update(*(each.plan.seen for each in self._tries))
        if not (fresh := sum(conversation_of(call.decision) not in seen for call in self._calls)):
            raise _NoTryError("No recorded conversation is fresh, so none can confirm a fix. Record more.")
        recorded = {call.query_id for call in self._calls if call.request}
        pairs = [pair for pair in pairs if pair[0].query_id in recorded and not pair[1].unmatched]
        if not pairs:
            raise BadInputError("the recording no longer has the calls of this folder: run `shadow` again")
        say(f"choosing try {number} on {len(pairs):,} queries already seen, and calling {self._callee.name}")
        known = {str(after.query_id): Picked(self._picks(after)) for _, after in pairs}
        chooser = Chooser(self.library, self._harm(pairs), self._ask, describe)
        # Fixes look better on the queries that chose them, and a later try has less α.
        choice = chooser.choose(fixes, known, settings.delta / (2 + number), must_add=True)
        rise = choice.harm / len(known)
        if choice.fixes == fixes or rise >= settings.delta:
            best = f"The best is to {_listed(choice.fixes)}, and ε would still rise by {points(rise)}. "
            raise _NoTryError(
                f"No fix helps enough. {best * (choice.fixes != fixes)}Answer more disagreements, or offer"
                " other descriptions with --descriptions or --writer."
            )
        say(f"try {number}: {_listed(choice.fixes)}. ε may then change by {rise * 100:+.1f} points")
        say(f"{fresh:,} fresh conversations can confirm that")
        plan = Plan(candidate=settings.candidate, fixes=choice.fixes, seen=sorted(seen))
        self._tries.append(start_try(self.folder, number, plan))
        return self._tries[-1]

    def _ask(self, fixes: Sequence[Fix], queries: Sequence[str]) -> dict[str, Picked]:
        wanted = set(queries)
        calls = [call for call in self._calls if call.query_id in wanted]
        pairs = pairs_of(calls, self.library.changes(fixes), self._identity, only_rebuilt=True)
        run = Shadow(pairs, "", self._replies, self._budget)
        for _ in calling(run, self._callee, lambda: False, self._spending):
            pass
        if len(run.done()) < len(pairs):
            raise _BudgetError
        return {pair.call.query_id: _picked(pair, self._replies[pair.key]) for pair in pairs}

    def _confirm(self, tried: Try) -> tuple[GateResult, bool]:
        """The verdict so far, and whether the try has failed."""
        settings, source, fixes, seen = self._settings, self._source, tried.plan.fixes, set(tried.plan.seen)
        calls = [call for call in self._calls if conversation_of(call.decision) not in seen]
        changes, alpha = self.library.changes(fixes), tried.alpha(settings.alpha)
        pairs = pairs_of(calls, changes, self._identity, only_rebuilt=settings.only_rebuilt)
        if not pairs:
            raise PickwatchError(f"the recording has no conversation that is fresh for try {tried.number}")
        tag = f"{settings.tag}-try-{tried.number}"
        run = Shadow(pairs, tag, self._replies, self._budget, min_margin(fixes))

        def has_failed(result: GateResult) -> bool:
            """A small rise can be shown before it is shown to be under δ. Going on from there costs no α."""
            if result.decision is not Verdict.BLOCK:
                return False
            replied = [(each, run.replies.get(each.key)) for each in run.done()]
            picked = {each.call.query_id: _picked(each, reply) for each, reply in replied if reply}
            harm = self._harm(
                [(each.call.decision, each.after(reply, tag)) for each, reply in replied if reply]
            )
            # Once every call is paid for, only answers may end a try, and no guess.
            harms, may_guess = harm.each(picked, run.min_margin), len(replied) < len(pairs)
            rise = sum(n for query, n in harms.items() if may_guess or harm.is_answered(query)) / len(picked)
            is_small = could_allow(rise, len(pairs), delta=settings.delta, alpha=alpha)
            return bool(result.regressed_targets) or not is_small

        def is_enough(result: GateResult) -> bool:
            if result.decision is Verdict.BLOCK:
                return has_failed(result) or (result.unanswered or 0) >= _WORTH_ANSWERING
            return run.has_enough(result)

        announce(run, self._callee.name)
        write_source(tried.folder, source.sources, source.period, source.skill_tools, changes)
        files = log_files(tried.folder, job_of("repair", tag=tag), force=False)
        if self._budget.calls >= self._budget.max_calls and not run.done():
            raise _BudgetError
        result = fill(
            files, run, self._callee, settings.judge(self._labels, alpha), is_enough, self._spending
        )
        is_all_in = not result.unanswered and len(run.done()) == len(pairs)
        return result, has_failed(result) or (is_all_in and result.decision is Verdict.BLOCK)

    def _outcome(self, tried: Try, result: GateResult, tools: OutputFile) -> RepairResult:
        fixes = tried.plan.fixes
        what = f"Try {tried.number} is to {_listed(fixes)}. Its α is {result.alpha:g}."
        if result.decision is Verdict.ALLOW:
            tools.write(as_document(self.library.with_fixes(fixes)))
            new, dropped = self.library.new, sum(fix.kind == "leave_out" for fix in fixes)
            kept = f" It keeps {len(new) - dropped} of the {len(new)} new tools." if new else ""
            written = f"The {'' if self.library.is_whole else 'added '}tools are in {tools.path}."
            if margin := min_margin(fixes):
                written += f" They are allowed only behind `Selector(min_margin={margin})`."
            return self._result(result, tried, f"{what}{kept} {written}", tools=str(tools.path))
        if result.decision is Verdict.BLOCK:
            reason = f"ε rose, but perhaps by less than {points(result.delta)}, so the try goes on."
            result = replace(result, decision=Verdict.NEED_MORE_DATA, reason=reason)
        how = f"`pickwatch review {tried.folder} --alpha {result.alpha:g}`, and run this again"
        if self._budget.is_spent or (result.withheld and not result.unanswered):
            return self._result(result, tried, f"{what} {_AGAIN}")
        advice = (
            f"Answer its disagreements with {how}."
            if result.unanswered
            else "Record more, and run this again."
        )
        return self._result(result, tried, f"{what} {advice}")

    def _result(self, result: GateResult, tried: Try | None, note: str, **more: Any) -> RepairResult:
        given = asdict(result)
        own = {"fixes": tried.plan.fixes, "folder": str(tried.folder)} if tried else {}
        given |= {"notes": [*result.notes, note], **own, **more}
        return RepairResult(**given, tries=len(self._tries), calls=self._budget.calls)

    def _harm(self, pairs: Sequence[tuple[Decision, Decision]]) -> Harm:
        before, after = (
            {str(each.query_id): self._picks(each) for each in log} for log in zip(*pairs, strict=True)
        )
        targets = QueryTargets(ExtraLabels(self._labels).by_query, pairs[0][0].selector).answers
        return Harm(before, after, targets, self._renamed, Rules().defer_cost)

    def _picks(self, decision: Decision) -> Picks:
        return frozenset(self._renamed.get(name, name) for name in decision.picks)

    def _folders(self) -> list[Path]:
        return [self.folder, *(each.folder for each in self._tries)]


def _picked(pair: Pair, reply: Reply) -> Picked:
    return Picked(_FAILED if reply.failure else frozenset(pair.picks(reply)), reply.margin)


def _listed(fixes: Sequence[Fix]) -> str:
    *rest, last = list(map(str, fixes)) or ["change nothing"]
    return f"{', '.join(rest)} and {last}" if rest else last
