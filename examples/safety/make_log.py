"""Prints a SYNTHETIC log: decisions with no rule and with each of two, labelled by gold and by a judge."""

import json
from random import Random

TRUE_EPS = {"no-rule": 0.15, "search-before-answering": 0.08, "refund-needs-order": 0.06}
JUDGE_SLIPS = 0.03

rng = Random(0)
for tag, eps in TRUE_EPS.items():
    for number in range(600):
        wrong = rng.random() < eps
        decision = {"tag": tag, "query_id": f"{tag}-{number}", "chosen": "answer" if wrong else "search"}
        print(
            json.dumps(decision | {"target": "search", "judge_wrong": wrong != (rng.random() < JUDGE_SLIPS)})
        )
