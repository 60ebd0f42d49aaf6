"""The gauges of an archive's safety case, which is made afresh for each snapshot that is scraped."""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from pickwatch.events.errors import PickwatchError

_VERDICTS = ("safe", "caution", "unsafe")
_STATUSES = ("pass", "warn", "fail")
_EXAMS = ("passed", "unexamined", "flagged", "demoted")
_logger = logging.getLogger("pickwatch")


class Check(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def status(self) -> str: ...


class SafetyCase(Protocol):
    """It also has the number of rules under each name in `_EXAMS`."""

    @property
    def verdict(self) -> str: ...
    @property
    def checks(self) -> Sequence[Check]: ...


class ArchiveCollector(Collector):
    """With nothing to assess, the gauges have no samples."""

    def __init__(self, assess: Callable[[], SafetyCase] | None) -> None:
        self._assess = assess

    def collect(self) -> Iterator[Metric]:
        verdict, checks, counts = self._look()
        verdicts = _gauge("verdict", "1 for the archive's verdict and 0 for the other two.", "verdict")
        for state in _VERDICTS if verdict else ():
            verdicts.add_metric([state], state == verdict)
        statuses = _gauge("check", "1 for each check's status and 0 for the other two.", "check", "status")
        for name, status in checks.items():
            for state in _STATUSES:
                statuses.add_metric([name, state], state == status)
        rules = _gauge("rules", "The archive's rules, by their exam.", "exam")
        for exam, count in counts.items():
            rules.add_metric([exam], count)
        yield from (verdicts, statuses, rules)

    def _look(self) -> tuple[str | None, dict[str, str], dict[str, int]]:
        if self._assess is None:
            return None, {}, {}
        try:
            case = self._assess()
        except (PickwatchError, OSError) as error:  # a file that has gone must not take /metrics with it
            _logger.warning("the archive counts as unsafe: %s", error)
            return "unsafe", {"readable": "fail"}, {}
        checks = {check.name: check.status for check in case.checks}
        return case.verdict, checks, {exam: getattr(case, exam) for exam in _EXAMS}


def _gauge(name: str, text: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"pickwatch_archive_{name}", text, labels=labels)
