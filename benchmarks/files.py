"""Times the commands on files, in CPU seconds and peak memory.

python benchmarks/files.py 10000 1000000 10000000
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec

SKILLS = [f"skill_{number}" for number in range(150)]
EPS = 0.08
# What each line has besides its pick, pool size, target and tag.
SHAPES = {
    "bare": lambda at, chosen, rng: {},
    "query ids": lambda at, chosen, rng: {"query_id": f"query-{at}"},
    "conversations": lambda at, chosen, rng: {
        "conversation_id": f"chat-{at // 10}",
        "event_id": f"event-{at}",
    },
    "ten scores": lambda at, chosen, rng: {
        "query_id": f"query-{at}",
        "scores": {name: round(rng.random(), 4) for name in rng.sample(SKILLS, 9)} | {chosen: 1.0},
    },
}


def write_log(path, size, shape, seed):
    rng = random.Random(seed)
    with path.open("wb") as file:
        for at in range(size):
            target = SKILLS[at % len(SKILLS)]
            chosen = rng.choice(SKILLS) if rng.random() < EPS else target
            fields = {"chosen": chosen, "pool_size": len(SKILLS), "target": target, "tag": path.stem}
            file.write(msgspec.json.encode(fields | SHAPES[shape](at, chosen, rng)) + b"\n")


def measure(*arguments):
    command = [sys.executable, "-m", "pickwatch", *map(str, arguments), "--json"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 2, 3):
        sys.exit(f"failed: {' '.join(command)}")
    return f"{usage.ru_utime + usage.ru_stime:.2f} s, {usage.ru_maxrss / 1024:.0f} MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="+", help="decisions in all; a gate has half on each side")
    parser.add_argument("--shape", choices=SHAPES, action="append")
    options = parser.parse_args()
    print("| Lines have | Decisions | `report` | `gate` | `gate --paired` |\n|---|--:|--:|--:|--:|")
    for shape in options.shape or SHAPES:
        for size in options.sizes:
            with tempfile.TemporaryDirectory() as folder:
                before, after, both = (Path(folder, f"{name}.jsonl") for name in ("before", "after", "both"))
                write_log(before, size // 2, shape, seed=1)
                write_log(after, size // 2, shape, seed=2)
                with both.open("wb") as file:
                    subprocess.run(["cat", before, after], stdout=file, check=True)
                cells = [measure("report", both), measure("gate", before, after)]
                cells.append(measure("gate", before, after, "--paired") if shape == "query ids" else "")
            print(f"| {shape} | {size:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
