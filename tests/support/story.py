"""Seeded traffic for two versions, on a monitor whose clock only the test moves."""

import random
from itertools import count

from pickwatch import Decision, Monitor
from support.rig import DAY, HOUR

MIDNIGHT = 20_800 * DAY
SKILLS = ("search", "refund", "weather", "book", "cancel")


class Story:
    """Times are seconds after a midnight. `verdicts` has the verdict on v2 at every look."""

    def __init__(self, seed=0, **rules):
        self.rng, self.now, self.verdicts = random.Random(seed), 0.0, []
        self.monitor = Monitor(clock=lambda: MIDNIGHT + self.now, **rules)
        self._ids, self._truth = count(1), {}

    def chance(self, rate):
        return self.rng.random() < rate

    def pick(self, tag, at, eps, *, gold=True, skill=None, **fields):
        """`gold` may be a function of whether the pick is wrong."""
        skill, wrong, event_id = skill or self.rng.choice(SKILLS), self.chance(eps), f"e{next(self._ids)}"
        self._truth[event_id] = wrong
        chosen = self.rng.choice([each for each in SKILLS if each != skill]) if wrong else skill
        target = skill if (gold(wrong) if callable(gold) else gold) else None
        fields = {"chosen": chosen, "target": target, **fields}
        return Decision(tag=tag, ts=MIDNIGHT + at, event_id=event_id, **fields)

    def run(self, tag, at, steps, **fields):
        """One trace, with the ε of each step."""
        trace_id = f"{next(self._ids):032x}"
        return [
            self.pick(tag, at + step / 100, eps, trace_id=trace_id, span_id=f"{step + 1:016x}", **fields)
            for step, eps in enumerate(steps)
        ]

    def is_wrong(self, decision):
        return self._truth[decision.event_id]

    def send(self, make, start, end, sizes):
        """`make(tag, time)` gives a decision or several, and is called `sizes[tag]` times."""
        made = []
        for tag, n in sizes.items():
            for at in range(n):
                some = make(tag, start + (end - start) * (at + 0.5) / (n + 1))
                made += some if isinstance(some, list) else [some]
        self.now = end
        self.monitor.extend(made)
        return made

    def answer(self, decisions):
        for each in decisions:
            self.monitor.label(event_id=each.event_id, wrong=self.is_wrong(each), label_source="gold")

    def look(self, tag="v2"):
        status = self.monitor.verdict(tag)
        self.verdicts.append(status.decision)
        return status

    def canary(self, make, n, *, hours=2, start=0):
        """v1 runs alone for an hour, and then beside v2, with `n` each an hour. Returns the last status."""
        self.send(make, start, start + HOUR, {"v1": 50})
        for hour in range(1, hours + 1):
            self.send(make, start + hour * HOUR, start + (hour + 1) * HOUR, {"v1": n, "v2": n})
            status = self.look()
        return status
