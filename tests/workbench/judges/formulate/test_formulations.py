"""A file of formulations, as people type it."""

import json

import pytest

from pickwatch.events.errors import BadInputError
from pickwatch.workbench.judges.formulate.formulations import read_plan


@pytest.fixture
def read(tmp_path):
    def written_and_read(encoding="utf-8", **fields):
        plan = {"formulations": [{"name": "plain", "ask": "Naïve?", **fields}]}
        text = json.dumps(plan, indent=2, ensure_ascii=False)
        (tmp_path / "plan.json").write_text(text, encoding, newline="\r\n")
        return read_plan(tmp_path / "plan.json").formulations[0]

    return written_and_read


@pytest.mark.parametrize("threshold", [0.3, "0.3"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_each_spelling_gives_the_same_formulation(read, encoding, threshold):
    found = read(encoding, threshold=threshold)
    assert (found.ask, found.threshold) == ("Naïve?", 0.3)


@pytest.mark.parametrize("threshold", ["0,3", "30%", "30", "nan", "N/A", "", True])
def test_an_unclear_threshold_is_named(read, threshold):
    with pytest.raises(BadInputError, match=r"formulations\[0\].threshold"):
        read(threshold=threshold)
