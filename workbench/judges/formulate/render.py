"""The report as JSON, Markdown, CSV, or rows and sentences for a terminal."""

import csv
import io
import re
from collections.abc import Callable, Iterator

import msgspec

from pickwatch.events.sheets.worksheet import inert_cell
from pickwatch.workbench.judges.formulate.answers import Section, shown

_CSV_RATES = {
    "recall": "recall",
    "missed_allow": "missed_allow",
    "false_block": "model_false_block",
    "specificity": "specificity",
    "accuracy": "accuracy",
}
_CSV_ENDS = [f"{name}_{end}" for name in _CSV_RATES for end in ("lo", "hi")]
_CSV_COLUMNS = [
    "formulation",
    "verdict",
    *_CSV_RATES,
    "tau",
    "positives",
    "negatives",
    *_CSV_ENDS,
    "label_worth",
]
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#$!@]|:(?=//)|(?<=www)\.")


def as_json(report: Section) -> str:
    """Sorted and compact, since `contains_text` checks match this very text."""
    return msgspec.json.encode(report, order="sorted").decode() + "\n"


def as_markdown(report: Section) -> str:
    headings, *rows = (f"| {' | '.join(map(_escaped, row))} |" for row in table(report))
    rule = "|---" * len(table(report)[0]) + "|"
    sources = _escaped(", ".join(map(printable, report["sources"])))
    basis = f"Gold: {_escaped(printable(report['gold']))}. Answers: {sources}."
    points = (f"- {_escaped(finding)}" for finding in findings(report))
    return "\n".join(
        ["# Formulations", "", basis, "", headings, rule, *rows, "", "## Findings", "", *points, ""]
    )


def as_csv(report: Section) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, _CSV_COLUMNS)
    writer.writeheader()
    for name, section in report["formulations"].items():
        figures = _csv_figures(section) if section["status"] == "OK" else {"verdict": section["status"]}
        writer.writerow({"formulation": inert_cell(name), **figures})
    return text.getvalue()


FORMATS: dict[str, Callable[[Section], str]] = {"json": as_json, "md": as_markdown, "csv": as_csv}


def table(report: Section) -> list[tuple[str, ...]]:
    """The headings, then the formulations from the best down."""
    rows: list[tuple[str, ...]] = [("Formulation", "k", "Recall", "False block", "ECE", "Worth")]
    for name in report["ranked"]:
        section = report["formulations"][name]
        rows.append(
            (
                printable(name),
                str(section["options_k"] or "null"),
                _with_interval(section, "recall"),
                _with_interval(section, "model_false_block"),
                shown(section["calibration"]["ece"], 3),
                shown(section["label_worth"], 2),
            )
        )
    return rows


def findings(report: Section) -> Iterator[str]:
    sections = report["formulations"]
    for name, headline in zip(sorted(report["ranked"]), report["decision"]["headline"], strict=True):
        remarks = "; ".join(_remarks(sections[name]))
        yield printable(headline) + (f" ({remarks})" if remarks else "")
    for name, section in sections.items():
        if section["status"] == "SKIP" and "unmatched_ids" in section:
            yield f"{printable(name)} was skipped: {section['skip_reason']}."
    yield "Worth is how many gold labels each one counts for in PPI, with that judge."
    if len({sections[name]["options_k"] for name in report["ranked"]}) > 1:
        yield "Confidences and taus compare only between formulations with the same k, or number of options."
    for failure in report.get("expectations", {}).get("failures", ()):
        yield f"Expectation failed: {printable(failure)}"


def printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


def _remarks(section: Section) -> Iterator[str]:
    reasons, cut = section["decision"]["fail_reasons"], section["best_cut"]
    yield from reasons or [f"tau {section['tau']['selected']}"]
    if cut and not all(gate["pass"] for gate in section["decision"]["gates"].values()):
        rates = f"recall {shown(cut['recall'])} and false block {shown(cut['model_false_block'])}"
        yield f"a cut at {cut['cut']:.4g} would give {rates}" if cut["usable"] else "no other cut would pass"
    if unanswered := section["gold_records"] - section["counts"]["n"]:
        yield f"{unanswered:,} of {section['gold_records']:,} items lack an answer or a label"


def _with_interval(section: Section, rate: str) -> str:
    ends = section["intervals"][rate]
    return shown(section[rate]) + (f" {ends[0]:.2f}-{ends[1]:.2f}" if ends else "")


def _csv_figures(section: Section) -> Section:
    rates = {column: section[key] for column, key in _CSV_RATES.items()}
    ends = (end for key in _CSV_RATES.values() for end in section["intervals"][key] or (None, None))
    numbers = rates | dict(zip(_CSV_ENDS, ends, strict=True)) | {"label_worth": section["label_worth"]}
    return {column: shown(value, 6) for column, value in numbers.items() if value is not None} | {
        "verdict": section["decision"]["do"],
        "tau": section["tau"]["selected"],
        "positives": section["counts"]["positives"],
        "negatives": section["counts"]["negatives"],
    }


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)
