"""Measures how often an agent's selector picks wrong, and says whether a new version may ship."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pickwatch.collector.conventions import Conventions as Conventions
    from pickwatch.collector.pull.connectors import from_langfuse_observation as from_langfuse_observation
    from pickwatch.collector.pull.connectors import from_phoenix_span as from_phoenix_span
    from pickwatch.collector.pull.connectors import pull_langfuse as pull_langfuse
    from pickwatch.collector.pull.connectors import pull_phoenix as pull_phoenix
    from pickwatch.collector.sdk.processor import SelectionSpanProcessor as SelectionSpanProcessor
    from pickwatch.estimators.calibration.signals import consensus as consensus
    from pickwatch.estimators.forgetting import Window as Window
    from pickwatch.estimators.forgetting import attribute as attribute
    from pickwatch.events.jsonl import read_decisions as read_decisions
    from pickwatch.events.log import DecisionLog as DecisionLog
    from pickwatch.events.model import Decision as Decision
    from pickwatch.events.model import Label as Label
    from pickwatch.live import Monitor as Monitor
    from pickwatch.monitor.kafka.settings import Kafka as Kafka
    from pickwatch.workbench.analysis.diagnose import diagnose as diagnose
    from pickwatch.workbench.analysis.gate import gate as gate
    from pickwatch.workbench.analysis.gate import gate_eps as gate_eps
    from pickwatch.workbench.analysis.ppi import judge_eps as judge_eps
    from pickwatch.workbench.analysis.ppi import ppi_rate as ppi_rate
    from pickwatch.workbench.judges.confidence.calibrate import calibrate as calibrate
    from pickwatch.workbench.judges.confidence.model import ConfidenceModel as ConfidenceModel
    from pickwatch.workbench.repair.selector import Selector as Selector
    from pickwatch.workbench.replay.cases import Case as Case
    from pickwatch.workbench.replay.hooks import pin_retrieval as pin_retrieval
    from pickwatch.workbench.replay.hooks import pinnable as pinnable
    from pickwatch.workbench.replay.hooks import pinned_tools as pinned_tools
    from pickwatch.workbench.replay.hooks import tool_choice as tool_choice
    from pickwatch.workbench.replay.probes import cases_from_log as cases_from_log
    from pickwatch.workbench.replay.probing import merge_file as merge_file
    from pickwatch.workbench.replay.probing import merge_results as merge_results
    from pickwatch.workbench.replay.probing import run_probes as run_probes
    from pickwatch.workbench.safety.audit import judge_audit as judge_audit
    from pickwatch.workbench.safety.exam import examine as examine
    from pickwatch.workbench.safety.report import safety_report as safety_report
    from pickwatch.workbench.safety.seeding import verified_rules as verified_rules
    from pickwatch.workbench.targets.selector import StateSelector as StateSelector

# Names load on first use, so an agent that wants the span processor never imports gRPC or scipy.
_HOMES = {
    "Kafka": "monitor.kafka.settings",
    "Conventions": "collector.conventions",
    "SelectionSpanProcessor": "collector.sdk.processor",
    "Monitor": "live",
    "Decision": "events.model",
    "DecisionLog": "events.log",
    "Label": "events.model",
    "Window": "estimators.forgetting",
    "attribute": "estimators.forgetting",
    "diagnose": "workbench.analysis.diagnose",
    "gate": "workbench.analysis.gate",
    "gate_eps": "workbench.analysis.gate",
    "judge_eps": "workbench.analysis.ppi",
    "ppi_rate": "workbench.analysis.ppi",
    "calibrate": "workbench.judges.confidence.calibrate",
    "ConfidenceModel": "workbench.judges.confidence.model",
    "consensus": "estimators.calibration.signals",
    "pin_retrieval": "workbench.replay.hooks",
    "pinnable": "workbench.replay.hooks",
    "pinned_tools": "workbench.replay.hooks",
    "tool_choice": "workbench.replay.hooks",
    "cases_from_log": "workbench.replay.probes",
    "merge_file": "workbench.replay.probing",
    "merge_results": "workbench.replay.probing",
    "run_probes": "workbench.replay.probing",
    "Selector": "workbench.repair.selector",
    "Case": "workbench.replay.cases",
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
