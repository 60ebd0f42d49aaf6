"""Records of archives and audits, in our form and in agentdescent's."""

import json


def rule(rule_id, exam="passed", *, slot="tool", reward=0.5, **fields):
    return {"schema": "rule/v1", "id": rule_id, "slot": slot, "reward": reward, "exam": exam} | fields


def audited(rule_id, bias=0.0, **fields):
    return {"schema": "audit/v1", "rule": rule_id, "verifier_gain": bias, "oracle_gain": 0.0} | fields


def run_folder(path, **runs):
    """A folder with one file for each run, which is a passed rule unless its fields say otherwise."""
    (path / "runs").mkdir(parents=True)
    for name, fields in runs.items():
        run = {"schema_version": 1, "run_id": name, "artifact_id": "meta-rule", "problem": {"slot": "tool"}}
        run |= {"config": {}, "final_reward": 0.5, "rendered": "text", "exam": "passed"}
        (path / "runs" / f"{name}.json").write_text(json.dumps(run | fields))
    return path
