"""Measures how often an agent's selector picks wrong, and says whether a new version may ship."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pickwatch.collector.conventions import Conventions as Conventions
    from pickwatch.collector.processor import SelectionSpanProcessor as SelectionSpanProcessor
    from pickwatch.collector.pull.connectors import from_langfuse_observation as from_langfuse_observation
    from pickwatch.collector.pull.connectors import from_phoenix_span as from_phoenix_span
    from pickwatch.collector.pull.connectors import pull_langfuse as pull_langfuse
    from pickwatch.collector.pull.connectors import pull_phoenix as pull_phoenix
    from pickwatch.estimators.forgetting import Window as Window
    from pickwatch.estimators.forgetting import attribute as attribute
    from pickwatch.estimators.signals import consensus as consensus
    from pickwatch.events.jsonl import read_decisions as read_decisions
    from pickwatch.events.log import DecisionLog as DecisionLog
    from pickwatch.events.model import Decision as Decision
    from pickwatch.events.model import Label as Label
    from pickwatch.live import Monitor as Monitor
    from pickwatch.monitor.kafka.settings import Kafka as Kafka
    from pickwatch.workbench.cases import Case as Case
    from pickwatch.workbench.confidence.calibrate import calibrate as calibrate
    from pickwatch.workbench.confidence.model import ConfidenceModel as ConfidenceModel
    from pickwatch.workbench.diagnose import diagnose as diagnose
    from pickwatch.workbench.gate import gate as gate
    from pickwatch.workbench.gate import gate_eps as gate_eps
    from pickwatch.workbench.hooks import pin_retrieval as pin_retrieval
    from pickwatch.workbench.hooks import pinnable as pinnable
    from pickwatch.workbench.hooks import pinned_tools as pinned_tools
    from pickwatch.workbench.hooks import tool_choice as tool_choice
    from pickwatch.workbench.ppi import judge_eps as judge_eps
    from pickwatch.workbench.ppi import ppi_rate as ppi_rate
    from pickwatch.workbench.probes import cases_from_log as cases_from_log
    from pickwatch.workbench.probing import merge_file as merge_file
    from pickwatch.workbench.probing import merge_results as merge_results
    from pickwatch.workbench.probing import run_probes as run_probes
    from pickwatch.workbench.safety.audit import judge_audit as judge_audit
    from pickwatch.workbench.safety.exam import examine as examine
    from pickwatch.workbench.safety.report import safety_report as safety_report
    from pickwatch.workbench.safety.seeding import verified_rules as verified_rules
    from pickwatch.workbench.selector import Selector as Selector
    from pickwatch.workbench.targets.selector import StateSelector as StateSelector

# Names load on first use, so an agent that wants the span processor never imports gRPC or scipy.
_HOMES = {
    "Kafka": "monitor.kafka.settings",
    "Conventions": "collector.conventions",
    "SelectionSpanProcessor": "collector.processor",
    "Monitor": "live",
    "Decision": "events.model",
    "DecisionLog": "events.log",
    "Label": "events.model",
    "Window": "estimators.forgetting",
    "attribute": "estimators.forgetting",
    "diagnose": "workbench.diagnose",
    "gate": "workbench.gate",
    "gate_eps": "workbench.gate",
    "judge_eps": "workbench.ppi",
    "ppi_rate": "workbench.ppi",
    "calibrate": "workbench.confidence.calibrate",
    "ConfidenceModel": "workbench.confidence.model",
    "consensus": "estimators.signals",
    "pin_retrieval": "workbench.hooks",
    "pinnable": "workbench.hooks",
    "pinned_tools": "workbench.hooks",
    "tool_choice": "workbench.hooks",
    "cases_from_log": "workbench.probes",
    "merge_file": "workbench.probing",
    "merge_results": "workbench.probing",
    "run_probes": "workbench.probing",
    "Selector": "workbench.selector",
    "Case": "workbench.cases",
    "read_decisions": "events.jsonl",
    "judge_audit": "workbench.safety.audit",
    "examine": "workbench.safety.exam",
    "safety_report": "workbench.safety.report",
    "verified_rules": "workbench.safety.seeding",
    "StateSelector": "workbench.targets.selector",
    "from_langfuse_observation": "collector.pull.connectors",
    "from_phoenix_span": "collector.pull.connectors",
    "pull_langfuse": "collector.pull.connectors",
    "pull_phoenix": "collector.pull.connectors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pickwatch' has no attribute {name!r}")
    return getattr(import_module(f"pickwatch.{_HOMES[name]}"), name)
