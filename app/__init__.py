"""Measures how often an agent's selector picks wrong, and says whether a new version may ship."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pickwatch.collector.conventions import Conventions as Conventions
    from pickwatch.collector.processor import SelectionSpanProcessor as SelectionSpanProcessor
    from pickwatch.events.log import DecisionLog as DecisionLog
    from pickwatch.events.model import Decision as Decision
    from pickwatch.events.model import Label as Label
    from pickwatch.live import Monitor as Monitor

# Names load on first use, so an agent that wants the span processor never imports gRPC or scipy.
_HOMES = {
    "Conventions": "collector.conventions",
    "SelectionSpanProcessor": "collector.processor",
    "Monitor": "live",
    "Decision": "events.model",
    "DecisionLog": "events.log",
    "Label": "events.model",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pickwatch' has no attribute {name!r}")
    return getattr(import_module(f"pickwatch.{_HOMES[name]}"), name)
