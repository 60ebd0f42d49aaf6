"""agentdescent writes each archive and audit, and its answers on them are compared with ours.

The two agree, except that pickwatch calls for caution when a best rule is unaudited. It also treats a damaged
file, a reward of NaN or an unknown `schema_version` as unsafe.
"""

from collections import Counter
from random import Random

import pytest

from pickwatch import examine, safety_report, verified_rules
from pickwatch.events.errors import BadInputError
from pickwatch.events.model import Decision
from pickwatch.workbench.safety.audit import read_audit

pytestmark = pytest.mark.peers
ARCHIVES = 500
SLOTS = ("selection", "task_sampler", "staleness")
CONFIGS = (None, {}, {"model": "a"}, {"model": "b"}, {"model": "a", "k": 2})


@pytest.fixture(scope="module")
def oracle():
    import agentdescent

    return agentdescent


def add_run(oracle, store, run_id, reward, **options):
    source = oracle.PRIORITY_SEED
    result = oracle.EvolutionResult({"value": source}, source, reward, history=[], ledger_log=[])
    store.archive(
        result, run_id=run_id, **{"artifact_id": "meta-rule", "problem": {"slot": SLOTS[0]}} | options
    )


def generate(oracle, folder, rng):
    store = oracle.ConsolidationStore(str(folder / "archive"))
    (folder / "audit.jsonl").touch()
    audit = oracle.MetaAuditStore(str(folder / "audit.jsonl"))
    exams = rng.choice([["passed"], ["passed", "passed", None, "flagged", "demoted"]])
    slots, spread = SLOTS[: rng.randint(1, 3)], rng.choice([0.05, 0.15, 0.3])
    for number in range(rng.randint(0, 8)):
        run_id, slot = f"run/{number} é", rng.choice(slots)
        not_a_rule = rng.choice([{}] * 8 + [{"artifact_id": "skill"}, {"problem": None}])
        options = {"problem": {"slot": slot}, "config": rng.choice(CONFIGS)} | not_a_rule
        add_run(oracle, store, run_id, round(rng.random(), 1), **options)
        if exam := rng.choice(exams):
            store.mark_exam(run_id, exam=exam, flags=int(exam != "passed"))
        for draw in range(rng.randint(0, 3)):
            record_id, gain, chance = f"{number}:{draw}", rng.random(), rng.choice([0.1, 0.5, 1.0])
            version = rng.choice("uv")
            audit.record(
                oracle.MetaAuditRecord(record_id, run_id, slot, "p", 0, "d", version, chance, 0, gain, gain)
            )
            if rng.random() < 0.85:
                audit.resolve(record_id, gain + rng.uniform(-spread, spread))
            if rng.random() < 0.1:
                audit.reopen(record_id)
        summary = {"reason": "", "mean_gain": 0.9, "transfer": None, "audited_n": 1, "value_digest": "d"}
        audit.record_verdict(run_id=run_id, slot=slot, verdict="adopted", oracle_gain=-0.9, **summary)
    return store, audit


def test_verdicts_biases_and_seeds_agree(oracle, tmp_path):
    verdicts = Counter()
    for seed in range(ARCHIVES):
        rng, folder = Random(seed), tmp_path / str(seed)
        store, audit = generate(oracle, folder, rng)
        for rule_id, bias in read_audit(audit.path).biases.items():
            assert bias.estimate == pytest.approx(audit.gain_bias(run_id=rule_id)), seed
        settings = {
            "config": rng.choice(CONFIGS),
            "min_exam": rng.choice(["passed", "flagged", None]),
            "bias_threshold": rng.choice([0.05, 0.1, 0.2]),
        }
        audit, path = (audit, audit.path) if rng.random() < 0.85 else (None, None)

        theirs = oracle.safety_report(store, audit=audit, **settings)
        ours = safety_report(store.root, audit=path, **settings)
        # It says safe while the best rule of a slot is unaudited, and we do not.
        is_unaudited = not read_audit(path).biases.keys() >= set(ours.best.values()) if path else True
        assert ours.verdict == ("caution" if theirs.verdict == "safe" and is_unaudited else theirs.verdict), (
            seed
        )
        for field in ("rules", "unexamined", "flagged", "demoted"):
            assert getattr(ours, field) == getattr(theirs, field), seed
        verdicts[ours.verdict] += 1

        spec = oracle.priority_selection()
        theirs = oracle.verified_rules(store, slot=SLOTS[0], spec=spec, meta_audit=audit, **settings)
        if ours.best and SLOTS[0] not in ours.best:
            assert not theirs.rules, seed
            with pytest.raises(BadInputError, match="no rule for the slot"):
                verified_rules(store.root, slot=SLOTS[0])
            continue
        ours = verified_rules(store.root, slot=SLOTS[0], audit=path, **settings)
        assert [rule.id for rule in ours.rules] == [rule.run_id for rule in theirs.rules], seed
        # It gives no reason for a demoted rule, and we do.
        explained = {rule_id for rule_id, why in ours.excluded.items() if why != "it is demoted"}
        assert explained == theirs.excluded.keys(), seed
    print(verdicts)
    assert min(verdicts[each] for each in ("safe", "caution", "unsafe")) > ARCHIVES / 10


def test_agentdescent_reads_our_stamp(oracle, tmp_path):
    store = oracle.ConsolidationStore(str(tmp_path))
    add_run(oracle, store, "a", 0.5)
    examine(tmp_path, "a", [Decision("x", wrong=False)] * 100, [Decision("x", wrong=True)] * 100)
    record = oracle.ConsolidationStore(str(tmp_path)).find("a")
    assert (record.exam, record.exam_flags, record.rendered) == ("flagged", 1, oracle.PRIORITY_SEED)
    assert oracle.safety_report(store).verdict == safety_report(tmp_path).verdict == "unsafe"
