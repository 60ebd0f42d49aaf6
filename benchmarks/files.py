"""Times `report` and `gate` on each shape of log, beside a `json.loads` loop over the same lines.

python benchmarks/files.py 10000 1000000 10000000
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from logs import SHAPES, write_log
from timing import expect, json_loop, pickwatch

_UNPAIRABLE = ("conversations", "spans")


def cells(folder: Path, size: int, shape: str, seed: int, runs: int) -> list[str]:
    before, after = (write_log(folder / f"{tag}.jsonl", size // 2, shape, seed) for tag in ("v1", "v2"))
    with (both := folder / "both.jsonl").open("wb") as file:
        for log in (before, after):
            with log.path.open("rb") as part:
                shutil.copyfileobj(part, file)
    peer, report = json_loop(both, runs=runs), pickwatch("report", both, "--json", runs=runs)
    found = report.json["labelled"], report.json["wrong"]
    expect("report", found, (before.size + after.size, before.wrong + after.wrong))
    costs = [report]
    for flags in [[]] if shape in _UNPAIRABLE else [[], ["--paired"]]:
        costs.append(gate := pickwatch("gate", before.path, after.path, *flags, "--json", runs=runs))
        for side, tag in (("before", "v1"), ("after", "v2")):
            found, reported = (gate.json[f"n_{side}"], gate.json[f"eps_{side}"]), report.json["by_tag"][tag]
            expect("gate", found, (reported["counted"], reported["eps"]))
    return [cost.beside(peer) for cost in costs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="+", help="decisions in all; a gate has half on each side")
    parser.add_argument("--shape", choices=SHAPES, action="append")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=1, help="show the cheapest of this many")
    options = parser.parse_args()
    print("| Lines have | Decisions | `report` | `gate` | `gate --paired` |\n|---|--:|--:|--:|--:|")
    for shape in options.shape or SHAPES:
        for size in options.sizes:
            with tempfile.TemporaryDirectory() as folder:
                row = cells(Path(folder), size, shape, options.seed, options.runs)
            print(f"| {shape} | {size:,} | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
