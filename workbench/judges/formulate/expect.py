"""Assertions about a report, kept in a file so that CI can hold a judge to them."""

from pathlib import Path
from typing import Any

from msgspec import Struct

from pickwatch.events.errors import BadInputError
from pickwatch.events.parsing import parse_object
from pickwatch.workbench.judges.formulate.answers import Section
from pickwatch.workbench.judges.formulate.render import as_json
from pickwatch.workbench.records import typed

_SHORT_PATHS = {"tau": "decision.tau", "ece": "calibration.ece"}


class _Check(Struct, tag_field="kind"):
    def failure(self, report: Section) -> str | None:
        raise NotImplementedError


class _Metric(_Check, tag="metric"):
    formulation: str
    path: str
    expect: Any
    exact: bool = False
    tolerance: float = 1e-9

    def failure(self, report: Section) -> str | None:
        found = report["formulations"].get(self.formulation, {})
        if found.get("status") != "OK":
            return f"{self.formulation!r} was not measured"
        for key in _SHORT_PATHS.get(self.path, self.path).split("."):
            if not isinstance(found, dict) or key not in found:
                return f"there is no metric {self.path!r}"
            found = found[key]
        are_numbers = all(type(value) in (int, float) for value in (found, self.expect))
        if found == self.expect or (
            are_numbers and not self.exact and abs(found - self.expect) <= self.tolerance
        ):
            return None
        return f"{self.path!r} of {self.formulation!r} is {found!r}, not {self.expect!r}"


class _Verdict(_Check, tag="formulation_verdict"):
    formulation: str
    expect: str

    def failure(self, report: Section) -> str | None:
        return _Metric(self.formulation, "decision.do", self.expect).failure(report)


class _AnyDontShip(_Check, tag="any_dont_ship"):
    expect: bool

    def failure(self, report: Section) -> str | None:
        found = report["decision"]["any_dont_ship"]
        return None if found == self.expect else f"any_dont_ship is {found}"


class _Headline(_Check, tag="headline_contains"):
    text: str

    def failure(self, report: Section) -> str | None:
        is_there = any(self.text in line for line in report["decision"]["headline"])
        return None if is_there else f"no headline has {self.text!r}"


class _Text(_Check, tag="contains_text"):
    text: str

    def failure(self, report: Section) -> str | None:
        return None if self.text in as_json(report) else f"the JSON report does not have {self.text!r}"


class _File(Struct):
    checks: list[Any] = []


class _Slot(Struct):
    check: _Metric | _Verdict | _AnyDontShip | _Headline | _Text


class Expectations:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._checks = typed(parse_object(path.read_text(encoding="utf-8-sig")), _File).checks
        except ValueError as error:
            raise BadInputError(f"{path}: {error}") from None

    def check(self, report: Section) -> Section:
        """A check that cannot be understood fails, and so does a file with none."""
        found = (_failure(check, report) for check in self._checks)
        failures = [f"checks[{at}]: {failure}" for at, failure in enumerate(found) if failure]
        if not self._checks:
            failures.append("the file has no `checks`")
        return {"file": str(self._path), "passed": not failures, "failures": failures}


def _failure(check: Any, report: Section) -> str | None:
    try:
        return typed({"check": check}, _Slot).check.failure(report)
    except BadInputError as error:
        return str(error)
