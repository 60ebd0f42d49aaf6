"""Chooses the fewest fixes that take the harm away on the queries already seen. They prove nothing there."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pickwatch.workbench.repair.fixes import PRICES, Fix, Library, min_margin
from pickwatch.workbench.repair.harm import Harm, Picked

# The picks of the candidate with some fixes, for some queries.
Ask = Callable[[Sequence[Fix], Sequence[str]], dict[str, Picked]]
# Other descriptions for a tool, given the tools whose queries it takes.
Describe = Callable[[str, Sequence[str]], Sequence[str]]
_SUSPECTS = 6  # tools whose fixes are tried in one round
_MARGINS = 20


class Choice(NamedTuple):
    fixes: list[Fix]
    picked: dict[str, Picked]
    harms: dict[str, float]

    @property
    def harm(self) -> float:
        return sum(self.harms.values())


@dataclass(frozen=True)
class Chooser:
    library: Library
    harm: Harm
    ask: Ask
    describe: Describe

    def choose(self, fixes: list[Fix], known: Mapping[str, Picked], goal: float, *, must_add: bool) -> Choice:
        """Adds to `fixes` until ε seems to rise by less than `goal`. `known` has picks from earlier runs."""
        differing = [query for query, each in known.items() if each.picks != self.harm.before[query]]
        choice = self._choice(
            fixes, {**known, **self.ask(fixes, list(known) if min_margin(fixes) else differing)}
        )
        allowed, checked, used = goal * len(known), fixes, list(fixes)
        while True:
            step = (
                self._best_step(choice, allowed, used) if must_add or self._excess(choice, allowed) else None
            )
            if step is not None:
                choice, must_add = step, False
                used.append(step.fixes[-1])
            elif any(fix.kind == "describe" and fix not in checked for fix in choice.fixes):
                # New words can take queries that the tool had nothing to do with.
                choice, checked = (
                    self._choice(choice.fixes, self.ask(choice.fixes, list(known))),
                    choice.fixes,
                )
            else:
                return choice

    def _best_step(self, now: Choice, allowed: float, used: list[Fix]) -> Choice | None:
        excess = self._excess(now, allowed)

        def worth(step: Choice) -> tuple[float, float]:
            price = PRICES[step.fixes[-1].kind]
            return (excess - self._excess(step, allowed)) / price, (now.harm - step.harm) / price

        best = max([*self._with_tools_fixed(now, used), *self._with_deferrals(now)], key=worth, default=None)
        return best if best and worth(best) > (0, 0) else None

    def _with_tools_fixed(self, now: Choice, used: list[Fix]) -> Iterator[Choice]:
        blame, victims = defaultdict[str, float](float), defaultdict[str, dict[str, None]](dict)
        for query, harm in now.harms.items():
            before, after = self.harm.before[query], now.picked[query].picks
            for name in before ^ after:
                blame[name] += harm
            for name in after - before:
                victims[name] |= dict.fromkeys(sorted(before))
        suspects = 0
        for name in sorted(
            (name for name in blame if blame[name] > 0), key=lambda name: (-blame[name], name)
        ):
            if suspects == _SUSPECTS:
                return
            fixes = self.library.fixes_of(name, self.describe(name, list(victims[name])))
            steps = [step for fix in fixes if fix not in used and (step := self._with(now, fix))]
            suspects += bool(steps)
            yield from steps

    def _with(self, now: Choice, fix: Fix) -> Choice | None:
        """Only the queries on which either version picks the tool are put again."""
        fixes = [*(each for each in now.fixes if each.tool != fix.tool), fix]
        if not self.library.with_fixes(fixes):
            return None
        queries = [q for q, each in now.picked.items() if fix.tool in each.picks | self.harm.before[q]]
        return self._choice(fixes, now.picked | self.ask(fixes, queries))

    def _with_deferrals(self, now: Choice) -> Iterator[Choice]:
        harmful = (now.picked[query].margin for query, harm in now.harms.items() if harm > 0)
        margins = sorted({each for each in harmful if each is not None and each >= min_margin(now.fixes)})
        if margins:
            picked = self.ask(now.fixes, list(now.picked))  # any fix may have moved any margin
            others = [fix for fix in now.fixes if fix.kind != "defer"]
            for margin in margins[:: -(1 + len(margins) // _MARGINS)]:
                # Just above it, in three figures.
                yield self._choice([*others, Fix("defer", margin=float(f"{margin * 1.011:.3g}"))], picked)

    def _choice(self, fixes: list[Fix], picked: dict[str, Picked]) -> Choice:
        return Choice(fixes, picked, self.harm.each(picked, min_margin(fixes)))

    def _excess(self, choice: Choice, allowed: float) -> float:
        return self.harm.excess(choice.harms, allowed)
