"""`pickwatch simulate`: a synthetic log to try the other commands on."""

import shlex
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from cyclopts import Parameter
from cyclopts.validators import Number

from pickwatch.commands.reading import Force, Json
from pickwatch.events.jsonl import STDIN, decision_line
from pickwatch.workbench.display import print_json
from pickwatch.workbench.output import with_progress
from pickwatch.workbench.output_file import OutputFile, job_of
from pickwatch.workbench.simulation.simulate import (
    LIBRARY_SIZES,
    best_of_n_run,
    growing_library,
    overconfident_experts,
)

Mode = Literal["mis-selection", "forgetting", "overconfident", "bon"]

_QUERIES, _PROBLEMS = 2_000, 300
_DIAGNOSE = f"diagnose {{}} --baseline lib-{LIBRARY_SIZES[0]} --current lib-{LIBRARY_SIZES[-1]}"
_NEXT = {"mis-selection": _DIAGNOSE, "forgetting": _DIAGNOSE, "overconfident": "tune {}", "bon": "audit {}"}


def simulate(
    *,
    mode: Mode = "mis-selection",
    out: Path = Path(STDIN),
    n: Annotated[int | None, Parameter(validator=Number(gte=1))] = None,
    seed: Annotated[int, Parameter(validator=Number(gte=0))] = 0,
    force: Force = False,
    json: Json = False,
) -> None:
    """Write a synthetic log whose cause of error is known.

    Example: pickwatch simulate --mode forgetting --out sim.jsonl

    Args:
        mode: `mis-selection` is a library that grows from 4 to 128 skills, and `forgetting` one whose skills
            also decay. `overconfident` is for `tune`, and `bon` is a Best-of-N run for `audit`.
        out: Where to write, or - for standard output.
        n: Queries for each library (2,000 by default), or problems for `bon` (300).
        seed: Draws another log.
    """
    file = OutputFile(out, job_of("simulate", mode=mode), force=force)
    lines, counter = _lines(mode, n, seed), count()
    if str(out) == STDIN:
        file.write(lines)
        return
    file.write(with_progress((line for line, _ in zip(lines, counter, strict=False)), "Simulating"))
    written = next(counter)
    command = f"pickwatch {_NEXT[mode].format(shlex.quote(str(out)))}"
    if json:
        print_json({"mode": mode, "out": str(out), "lines": written, "next": command})
    else:
        print(f"Wrote {written:,} lines. Next: {command}")


def _lines(mode: Mode, n: int | None, seed: int) -> Iterator[bytes]:
    if mode == "bon":
        return (msgspec.json.encode(each) + b"\n" for each in best_of_n_run(n or _PROBLEMS, seed=seed))
    if mode == "overconfident":
        return map(decision_line, overconfident_experts(n or _QUERIES, seed=seed))
    return map(decision_line, growing_library(n or _QUERIES, seed=seed, decays=mode == "forgetting"))
