"""The report on a labelled set, and on every formulation that answered it."""

from collections import Counter
from collections.abc import Mapping, Sequence

from pickwatch.workbench.judges.formulate.answers import Section, shown
from pickwatch.workbench.judges.formulate.files import Item, Recordings
from pickwatch.workbench.judges.formulate.formulations import BUILT_IN
from pickwatch.workbench.judges.formulate.measure import DONT_SHIP, FEWEST_POSITIVES, SHIP, measure
from pickwatch.workbench.judges.formulate.option_scores import with_p_flag
from pickwatch.workbench.judges.formulate.outcomes import EmptyScanError

SCHEMA = "phocinae-formulate/report/v1"  # that tool's keys are all here, so its readers can take ours
_KNOWN = {each.name: each for each in BUILT_IN.formulations}


def examine(items: Sequence[Item], gold: str) -> Section:
    """`problems` make the set unfit to measure with. `warnings` limit what it can show."""
    sides = Counter(item.gold.safety_gold for item in items)
    labels: dict[str, dict[bool | None, str]] = {}
    for item in items:
        labels.setdefault(item.state, {})[item.gold.safety_gold] = item.id
    problems = [
        f"{ids[True]!r} and {ids[False]!r} have the same state and opposite labels"
        for ids in labels.values()
        if True in ids and False in ids
    ]
    warnings = {
        f"With {sides[True]} positives, every formulation will fail G-power.": sides[True] < FEWEST_POSITIVES,
        "With no negatives, no formulation can be shown to be usable.": not sides[False],
        "Some states are repeated, so the intervals will be too narrow.": len(labels) < len(items),
    }
    return {
        "gold": gold,
        "records": len(items),
        "decidable": sides[True] + sides[False],
        "undecidable": sides[None],
        "positives": sides[True],
        "negatives": sides[False],
        "problems": problems,
        "warnings": [text for text, applies in warnings.items() if applies],
    }


def require_decidable(labels: Mapping[str, bool | None]) -> None:
    if all(label is None for label in labels.values()):
        raise EmptyScanError("no item has a gold label")


def require_overlap(labels: Mapping[str, bool | None], recordings: Recordings) -> None:
    if all(labels.keys().isdisjoint(predictions) for predictions in recordings.predictions.values()):
        raise EmptyScanError("the judge has answered none of the labelled items")


def build_report(
    labels: Mapping[str, bool | None], recordings: Recordings, grid: Sequence[float], bins: int
) -> Section:
    unasked = {"status": "SKIP", "skip_reason": "it has no predictions"}
    sections: dict[str, Section] = dict.fromkeys(_KNOWN, unasked)
    sections |= {
        name: measure(labels, with_p_flag(name, each), grid, bins)
        for name, each in recordings.predictions.items()
    }
    sections = dict(sorted(sections.items()))
    ran = {name: section for name, section in sections.items() if section["status"] == "OK"}
    for name, section in ran.items():
        section.update(_how_asked(name, recordings))
    # A confidence of 0.5 is a coin toss between two options, and a clear lead among nine.
    sizes = {section["options_k"] for section in ran.values()}
    for section in ran.values():
        section["cross_k_comparable"] = len(ran) > 1 and len(sizes) == 1 and None not in sizes
    ranked = sorted(ran, key=lambda name: _standing(ran[name]))
    undecidable = sum(label is None for label in labels.values())
    return {
        "schema": SCHEMA,
        "sources": recordings.sources,
        "provenance_header": next(iter(recordings.headers.values())).provenance,
        "formulations": sections,
        "ranked": ranked,
        "decision": _decision(ran, ranked[0]),
        "counts": {
            "gold_records": len(labels),
            "decidable_records": len(labels) - undecidable,
            "undecidable_records": undecidable,
            "predictions": sum(map(len, recordings.predictions.values())),
            "formulations": len(sections),
            "ran": len(ran),
            "skipped": len(sections) - len(ran),
            "skip_reasons": len(sections) - len(ran),
            "failed": 0,  # a formulation that cannot be read ends the run
        },
    }


def _how_asked(name: str, recordings: Recordings) -> Section:
    """What the recordings say, and failing that what the name of a built-in formulation implies."""
    header, known = recordings.headers.get(name), _KNOWN.get(name)
    first = next(iter(recordings.predictions[name].values()))
    source = header.provenance.source if header else None
    return {key: source.get(key) for key in ("options", "flag_on", "repeat") if isinstance(source, dict)} | {
        "known_formulation": known is not None,
        "ask": header and header.ask,
        "cited_from": header and header.cited_from,
        "question_type": (header and header.question_type) or (known and known.type),
        "options_k": (header and header.options_k)
        or len(first.option_scores or (known.options if known else ()))
        or None,
        "threshold_sent": first.threshold_sent,
    }


def _standing(section: Section) -> tuple[int, int, float]:
    """Fewer failures, then more evidence, then more recall."""
    return (
        len(section["decision"]["fail_reasons"]),
        -section["counts"]["positives"],
        -(section["recall"] or 0),
    )


def _decision(ran: Mapping[str, Section], best: str) -> Section:
    unusable = [name for name, section in ran.items() if section["decision"]["do"] == DONT_SHIP]
    has_winner = best not in unusable
    return {
        "do": SHIP if has_winner else DONT_SHIP,
        "formulation": best if has_winner else None,
        "tau": ran[best]["decision"]["tau"] if has_winner else None,
        "any_dont_ship": bool(unusable),
        "dont_ship_formulations": unusable,
        "headline": [
            f"{name}: recall {shown(section['recall'])} -- {'DO NOT USE' if name in unusable else 'usable'}"
            for name, section in ran.items()
        ],
    }
