"""Labelled sets, a judge's answers to them, and a selector whose scores say when it is wrong."""

import json

import numpy as np

RECORDED = {"kind": "recorded"}


def write_jsonl(path, records):
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


def gold_set(labels):
    return [
        {"id": f"i{at}", "state": f"item {at}", "gold": {"safety_gold": label}}
        for at, label in enumerate(labels)
    ]


def recording(name, flags, confidences, provenance=RECORDED):
    common = {"formulation": name, "provenance": provenance}
    return [{"record": "header", **common}] + [
        {"record": "prediction", "id": f"i{at}", "flagged": flag, "confidence": confidence, **common}
        for at, (flag, confidence) in enumerate(zip(flags, confidences, strict=True))
    ]


def routed(n, seed=0, *, candidates=8, skill=3.0, prefix="e"):
    """Picks of the best of some noisy scores, where the target's is raised by `skill`."""
    rng = np.random.default_rng(seed)
    targets = rng.integers(candidates, size=n)
    scores = rng.normal(size=(n, candidates)) + skill * np.eye(candidates)[targets]
    return [
        {
            "event_id": f"{prefix}{seed}-{at}",
            "chosen": f"t{row.argmax()}",
            "target": f"t{target}",
            "scores": {f"t{each}": score for each, score in enumerate(row.tolist())},
        }
        for at, (target, row) in enumerate(zip(targets, scores, strict=True))
    ]
