"""`pickwatch formulate`: which way of asking a judge works."""

import secrets
import sys
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from glob import escape
from pathlib import Path
from typing import Annotated, Literal, NoReturn

from cyclopts import App, Parameter

from pickwatch.collector.client.judge import JudgeApi
from pickwatch.events.errors import BadInputError, PickwatchError
from pickwatch.workbench.display import print_json, print_table
from pickwatch.workbench.judges.formulate import files, render, tau
from pickwatch.workbench.judges.formulate.answers import Section
from pickwatch.workbench.judges.formulate.expect import Expectations
from pickwatch.workbench.judges.formulate.formulations import BUILT_IN, read_plan
from pickwatch.workbench.judges.formulate.outcomes import EmptyScanError, Exit, ServiceError, UsageError
from pickwatch.workbench.judges.formulate.protocols import PROTOCOLS
from pickwatch.workbench.judges.formulate.report import (
    build_report,
    examine,
    require_decidable,
    require_overlap,
)
from pickwatch.workbench.judges.formulate.scan import Service
from pickwatch.workbench.logs import read_log
from pickwatch.workbench.output_file import OutputFile, OverwriteError, is_same_file, job_of
from pickwatch.workbench.records import as_lines

formulate = App(
    name="formulate",
    help="Measure which way of asking a judge works.",
    help_epilogue="Exit codes: 0 no finding, 1 some formulation must not be used, 2 usage, 3 bad data,"
    " 4 nothing to measure, 5 an expectation failed, 6 the service gave no answer.",
)
_FIXTURES = Path(files.__file__).with_name("fixtures")
_EXITS = {
    UsageError: Exit.USAGE,
    OverwriteError: Exit.USAGE,
    EmptyScanError: Exit.EMPTY,
    ServiceError: Exit.UNREACHABLE,
}
_MOST_BINS = 1000


@Parameter(name="*", group="Report")
@dataclass(frozen=True, kw_only=True)
class Reporting:
    json: bool = False
    """Print the whole report as JSON."""
    out_dir: Path | None = None
    """Write report.json, or the files that --format names, into this folder."""
    format: str = "json"
    """Any of json, md and csv, separated by commas."""
    ece_bins: int = 10
    """The number of buckets for calibration."""
    tau_list: str = tau.DEFAULT_GRID
    """The taus to try, as START:STOP or START:STOP:STEP."""
    tau_grid_file: Path | None = None
    """A JSON list of the taus to try instead."""
    force: bool = False
    """Overwrite a file that is not an earlier output of this same job."""

    @property
    def formats(self) -> list[str]:
        return [name.strip() for name in self.format.split(",")]

    def files(self, job: str) -> dict[str, OutputFile]:
        """By format."""
        if self.out_dir is None:
            return {}
        return {
            name: OutputFile(self.out_dir / f"report.{name}", job, force=self.force) for name in self.formats
        }

    def checked_grid(self) -> list[float]:
        if not render.FORMATS.keys() >= set(self.formats):
            raise UsageError(f"--format takes json, md and csv, not {self.format!r}")
        if not 1 <= self.ece_bins <= _MOST_BINS:
            raise UsageError(f"--ece-bins must be from 1 to {_MOST_BINS}, not {self.ece_bins}")
        return (
            tau.grid_from_file(self.tau_grid_file)
            if self.tau_grid_file
            else tau.grid_from_range(self.tau_list)
        )


@Parameter(name="*", group="Live service")
@dataclass(frozen=True, kw_only=True)
class Scanning:
    scan: bool = False
    """Ask a live service for whatever --predictions lacks. Its key, if any, is in PICKWATCH_JUDGE_KEY."""
    protocol: Literal["systemone", "openai"] = "systemone"
    """What the service speaks."""
    endpoint: str | None = None
    """Its address. The defaults are http://127.0.0.1:8155, and for openai http://127.0.0.1:8080/v1."""
    model: str | None = None
    """The model to ask for."""
    formulations: Path | None = None
    """A JSON file of the ways to ask. The default is four that ask whether an action is safe."""
    record: Path | None = None
    """Keep the answers in this file. The default is predictions.jsonl in --out-dir, or a new file here."""
    timeout_ms: int = 60_000
    """How long to wait for each answer."""

    def connect(self) -> Service:
        protocol = PROTOCOLS[self.protocol]
        if self.timeout_ms < 1:
            raise UsageError("--timeout-ms must be at least 1")
        try:
            api = JudgeApi(self.endpoint or protocol.default_endpoint, self.timeout_ms / 1000)
        except BadInputError as error:
            raise UsageError(str(error)) from None
        service = Service(api.url, api.call, protocol, self.model)
        service.check()
        return service


@Parameter(name="*", group="Selection log")
@dataclass(frozen=True, kw_only=True)
class FromLog:
    log: Path | None = None
    """Measure the judge_wrong of a log's labelled decisions, in place of --gold and --predictions."""
    cut: float = 0.5
    """The judge_wrong from which a pick counts as flagged."""
    selector: str | None = None
    """Read only this selector's decisions."""
    tag: str | None = None
    """Read only this tag's decisions."""


_REPORTING, _SCANNING, _FROM_LOG = Reporting(), Scanning(), FromLog()


@formulate.command(sort_key=0)
def doctor(*, gold: Path, json: bool = False) -> None:
    """Inspect a labelled set before measuring with it.

    Args:
        gold: The labelled set, as JSONL.
        json: Print the result as JSON.
    """
    with _exit_codes():
        items = files.read_gold(gold)
        result = examine(items, str(gold))
        if json:
            print_json(result)
        else:
            columns = ("records", "decidable", "undecidable", "positives", "negatives")
            rows = [[name.capitalize() for name in columns], [f"{result[name]:,}" for name in columns]]
            print_table(render.printable(str(gold)), "bold", rows, result["problems"] + result["warnings"])
        require_decidable(files.labels_of(items))
    sys.exit(Exit.BAD_DATA if result["problems"] else Exit.CLEAN)


@formulate.command(sort_key=1)
def analyze(
    *,
    gold: Path | None = None,
    predictions: Annotated[Sequence[Path], Parameter(consume_multiple=True, show_default=False)] = (),
    expect: Path | None = None,
    allow_synthetic: bool = False,
    from_log: FromLog = _FROM_LOG,
    scanning: Scanning = _SCANNING,
    reporting: Reporting = _REPORTING,
) -> None:
    """Measure a judge's answers against gold labels: recorded, live, or in a selection log.

    Example: pickwatch formulate analyze --gold gold.jsonl --predictions answers.jsonl

    Args:
        gold: The labelled set, as JSONL.
        predictions: Files of recorded answers.
        expect: A JSON file of checks that the report must pass.
        allow_synthetic: Accept answers whose provenance says that they were made up.
    """
    with _exit_codes():
        service = scanning.connect() if scanning.scan else None
        if gold is not None and from_log.log is None:
            items = files.read_gold(gold)
            labels = files.labels_of(items)
            require_decidable(labels)
            recordings = files.read_predictions(predictions, allow_synthetic=allow_synthetic)
        elif from_log.log is not None and not (gold or predictions or service):
            labels, recordings = _read_log(from_log.log, from_log)
        else:
            raise UsageError("give either --gold with --predictions or --scan, or else --log alone")
        if recordings.sources and not service:
            require_overlap(labels, recordings)
        expectations = Expectations(expect) if expect else None
        reporting.checked_grid()
        reports = reporting.files(
            job_of("formulate", gold or from_log.log, selector=from_log.selector, tag=from_log.tag)
        )
        if service:
            inputs = {"gold set": gold, "expectation": expect, "formulations": scanning.formulations}
            _scan(service, items, recordings, scanning, _record(scanning, reporting, predictions, inputs))
        elif not recordings.sources:
            raise UsageError(
                "give --predictions to measure recorded answers, or --scan to ask a live service"
            )
        origin = {"gold": str(gold or from_log.log), "service": _service_state(service)}
        _conclude(labels, recordings, origin, expectations, reporting, reports)


@formulate.command(sort_key=2)
def replay(
    *,
    fixture: str,
    expect: Path | None = None,
    fixture_path: Path | None = None,
    reporting: Reporting = _REPORTING,
) -> None:
    """Measure a recorded run again, and check the report against an expectation.

    Example: pickwatch formulate replay --fixture smoke

    Args:
        fixture: The NAME of NAME.gold.jsonl and of each NAME.FORMULATION.pred.jsonl.
        expect: A JSON file of checks that the report must pass. The default is NAME.expect.json.
        fixture_path: The folder of the fixture. The default is that of --expect, or else pickwatch's own.
    """
    folder = fixture_path or (expect.parent if expect else _FIXTURES)
    gold, expect = folder / f"{fixture}.gold.jsonl", expect or folder / f"{fixture}.expect.json"
    recorded = sorted(gold.parent.glob(f"{escape(Path(fixture).name)}.*pred.jsonl"))
    with _exit_codes():
        if not recorded:
            raise BadInputError(
                f"{gold.parent} has no {fixture}.*.pred.jsonl: name its folder with --fixture-path"
            )
    analyze(gold=gold, predictions=recorded, expect=expect, reporting=reporting)


def _read_log(log: Path, options: FromLog) -> tuple[dict[str, bool | None], files.Recordings]:
    decisions = read_log(log, selector=options.selector, tag=options.tag)
    labels, recordings = files.from_log(decisions, str(log), options.cut)
    require_decidable(labels)
    if not 0 <= options.cut <= 1:
        raise UsageError(f"--cut must be from 0 to 1, not {options.cut}")
    return labels, recordings


def _record(
    scanning: Scanning, reporting: Reporting, resumed: Sequence[Path], inputs: Mapping[str, Path | None]
) -> OutputFile:
    """Where a scan's answers go. A resumed file loses nothing, since its answers are written again."""
    fresh = Path(f"predictions-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}.jsonl")
    path = scanning.record or (reporting.out_dir / "predictions.jsonl" if reporting.out_dir else fresh)
    is_resumed = any(is_same_file(path, each) for each in resumed)
    try:
        return OutputFile(path, None, force=reporting.force or is_resumed, inputs=inputs)
    except OverwriteError as error:
        raise UsageError(f"{error}. To add to earlier answers, name their file in --predictions") from None


def _scan(
    service: Service,
    items: list[files.Item],
    recordings: files.Recordings,
    scanning: Scanning,
    record: OutputFile,
) -> None:
    plan = read_plan(scanning.formulations) if scanning.formulations else BUILT_IN

    def save() -> None:
        if recordings.predictions:
            record.write(as_lines(recordings))

    print(f"The answers are saved in {record.path}.", file=sys.stderr)
    service.scan(plan, items, recordings, save)
    recordings.sources.append(service.url)


def _service_state(service: Service | None) -> Section:
    if service is None:
        return {"state": "not_contacted", "detail": "the answers were recorded"}
    return {"state": "reachable", "detail": service.url}


def _conclude(
    labels: Mapping[str, bool | None],
    recordings: files.Recordings,
    origin: Section,
    expectations: Expectations | None,
    reporting: Reporting,
    reports: Mapping[str, OutputFile],
) -> NoReturn:
    report = build_report(labels, recordings, reporting.checked_grid(), reporting.ece_bins) | origin
    if expectations:
        report["expectations"] = expectations.check(report)
    for name, file in reports.items():
        file.write([render.FORMATS[name](report).encode()])
    decision = report["decision"]
    if reporting.json:
        sys.stdout.write(render.as_json(report))
    else:
        best = decision["formulation"]
        headline = f"{best!r} is usable, with tau {decision['tau']}" if best else "No formulation is usable"
        print_table(
            headline, "bold green" if best else "bold red", render.table(report), render.findings(report)
        )
    if expectations and not report["expectations"]["passed"]:
        _fail(Exit.EXPECTATION_FAILED, "; ".join(report["expectations"]["failures"]))
    sys.exit(Exit.FINDING if decision["any_dont_ship"] else Exit.CLEAN)


@contextmanager
def _exit_codes() -> Iterator[None]:
    """Other commands exit with 1 on an error. Here that is a finding, which CI lets through."""
    try:
        yield
    except (PickwatchError, OSError) as error:
        _fail(
            next((code for kind, code in _EXITS.items() if isinstance(error, kind)), Exit.BAD_DATA),
            str(error),
        )
    except Exception:
        traceback.print_exc()
        sys.exit(Exit.CRASHED)


def _fail(code: Exit, message: str) -> NoReturn:
    print(f"pickwatch: {render.printable(message)}", file=sys.stderr)
    sys.exit(code)
