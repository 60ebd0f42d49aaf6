"""Prints SYNTHETIC fixtures of a coding agent: no model ran, and every score comes from the table below.

Usage: python make_fixtures.py [COUNT [SEED]] > fixtures.jsonl
`run` stands in for the agent, as `pickwatch targets train --run make_fixtures:run`.
"""

import json
import sys
from random import Random

# What each kind of state adds to quality when it is fresh, by task, and its least and most tokens.
KINDS = {
    "open_failure": ({"debug": 0.30, "write": 0.02}, 60, 300),
    "plan": ({"debug": 0.03, "write": 0.22}, 80, 400),
    "file_summary": ({"debug": 0.14, "write": 0.12}, 150, 700),
    "preference": ({"debug": 0.00, "write": 0.08}, 20, 80),
    "small_talk": ({"debug": -0.02, "write": -0.02}, 100, 500),
}
RULED = {"hard_constraint": "constraint", "quarantined": "web_page", "resolved_failure": "old_failure"}
FULL_QUALITY = 0.85


def fixture(number, rng):
    task, budget = rng.choice(["debug", "write"]), rng.choice([400, 700, 1000])
    groups = [
        {"id": kind, "kind": kind, "tokens": rng.randint(30, 120), "flags": [flag]}
        for flag, kind in RULED.items()
        if rng.random() < 0.5
    ]
    for kind, (worth, least, most) in KINDS.items():
        age = rng.randint(0, 20)
        gain = worth[task] * (1 - age / 40) + rng.gauss(0, 0.015)
        groups.append(
            {
                "id": kind,
                "kind": kind,
                "tokens": rng.randint(least, most),
                "features": {"task": task, "age_turns": age},
                "without": {"quality": round(FULL_QUALITY - gain, 3)},
            }
        )
    return {
        "schema": "fixture/v1",
        "id": f"synthetic-{number}",
        "budget": budget,
        "full": {"quality": FULL_QUALITY},
        "heuristic": newest_first(groups, budget),
        "groups": groups,
    }


def newest_first(groups, budget):
    """The heuristic to beat: keep to the rules, and then take the newest state that fits."""
    kept = [group for group in groups if group.get("flags") == ["hard_constraint"]]
    optional = [group for group in groups if "flags" not in group]
    for group in sorted(optional, key=lambda group: group["features"]["age_turns"]):
        if sum(each["tokens"] for each in [*kept, group]) <= budget:
            kept.append(group)
    return [group["id"] for group in kept]


def named(name):
    return fixture(name, Random(name))


def run(fixture_id, kept):
    """The quality with only these groups shown. In this made-up world, what groups add simply sums."""
    groups = named(fixture_id.removeprefix("synthetic-"))["groups"]
    lost = [FULL_QUALITY - g["without"]["quality"] for g in groups if "without" in g and g["id"] not in kept]
    return min(max(FULL_QUALITY - sum(lost), 0), 1)


def main(count=300, seed=0):
    for number in range(count):
        print(json.dumps(named(f"{seed}-{number}")))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
