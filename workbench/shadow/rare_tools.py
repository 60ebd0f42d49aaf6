"""A few hundred pairs can bound ε and hold no call of a rare tool, though the recording has enough of them.

So a few calls of each tool are made out of turn. They stay out of the logs, and only say whether to go on.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pickwatch.events.model import target_name
from pickwatch.monitor.verdicts.evidence.targets import LOST_PICKS, LOST_SHARE
from pickwatch.workbench.shadow.pairs import Pair
from pickwatch.workbench.shadow.replies import Reply

_FIRST_CALLS = 3  # of a tool that gives no cause for doubt
_NO_PICK = {target_name(())}


@dataclass
class _Tool:
    tried: int = 0
    lost: int = 0
    lost_in_logs: int = 0
    later: list[Pair] = field(default_factory=list)  # its calls that the logs do not hold
    untried: list[Pair] = field(default_factory=list)

    @property
    def is_suspect(self) -> bool:
        return self.lost >= LOST_SHARE * self.tried > 0


class RareTools:
    """The tools that the gate cannot object to on the first `done` pairs, and could on all of them."""

    def __init__(self, pairs: Sequence[Pair], done: int, replies: Mapping[str, Reply]) -> None:
        tools = defaultdict[str, _Tool](_Tool)
        for at, pair in enumerate(pairs):
            if pair.request is None:
                continue
            reply = replies.get(pair.key)
            kept = (set(pair.picks(reply)) or _NO_PICK) if reply and not reply.failure else set()
            for name in pair.changes.renamed_picks(pair.call) or _NO_PICK:
                tool, is_lost = tools[name], reply is not None and name not in kept
                tool.tried, tool.lost = tool.tried + (reply is not None), tool.lost + is_lost
                tool.lost_in_logs += is_lost and at < done
                tool.later += [pair] * (at >= done)
                tool.untried += [pair] * (reply is None)
        self._tools = {
            name: tool
            for name, tool in tools.items()
            if tool.lost_in_logs < LOST_PICKS <= tool.lost + len(tool.untried)
        }

    def to_try(self) -> list[Pair]:
        """The calls to make out of turn."""
        return _distinct([pair for name in self._tools for pair in self._to_try(name)])

    def is_any_suspect(self) -> bool:
        return any(tool.is_suspect and not self._to_try(name) for name, tool in self._tools.items())

    def owed(self) -> list[Pair]:
        """For each tool that is still in doubt, as many of its later calls as make the gate object."""
        doubted = (tool for name, tool in self._tools.items() if tool.is_suspect or self._to_try(name))
        return _distinct([pair for tool in doubted for pair in tool.later[: LOST_PICKS - tool.lost_in_logs]])

    def _to_try(self, name: str) -> list[Pair]:
        tool = self._tools[name]
        if tool.tried >= LOST_PICKS or not tool.untried:
            return []
        has_cause = tool.lost or tool.untried[0].changes.alters(name, tool.untried[0].call)
        return tool.untried[: max((LOST_PICKS if has_cause else _FIRST_CALLS) - tool.tried, 0)]


def _distinct(pairs: list[Pair]) -> list[Pair]:
    return list({pair.key: pair for pair in pairs}.values())
