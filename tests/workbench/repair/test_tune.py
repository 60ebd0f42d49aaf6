import json

import pytest
from msgspec.structs import replace

from pickwatch import Decision, Selector
from pickwatch.events.errors import BadInputError
from pickwatch.events.jsonl import decision_line
from pickwatch.workbench.repair.tune import tune
from pickwatch.workbench.simulation.simulate import growing_library, overconfident_experts
from support.terminal import command


@pytest.fixture(scope="module")
def crowded():
    return [each for each in growing_library(1500, seed=3, decays=False) if each.tag == "lib-128"]


def graded(margin, is_right):
    return Decision("a", 2, target="a" if is_right else "b", scores={"a": margin, "b": 0})


def test_standardising_silences_a_boastful_expert():
    tuned = tune(overconfident_experts(1000, seed=0))
    assert tuned.is_standardised
    assert tuned.eps_standardised.hi < tuned.eps_logged.lo


def test_the_written_selector_does_what_was_reported(crowded, tmp_path):
    log, out = tmp_path / "log", tmp_path / "selector.json"
    log.write_bytes(b"".join(map(decision_line, crowded)))
    found = json.loads(command("tune", log, "--target-eps", ".03", "--out", out, "--json").stdout)
    selector, held_out = Selector(**json.loads(out.read_text())), crowded[1::2]
    wrong = [choice != each.target for each in held_out if (choice := selector.select(each.scores)[0])]
    assert (len(wrong), sum(wrong) / len(wrong)) == (found["accepted"], found["eps"])
    assert found["eps"] <= 0.03 < found["eps_logged"]["lo"]
    listed = [each.target in selector.shortlist(each.scores) for each in held_out]
    assert sum(listed) / len(listed) == found["shortlist_recall"]["estimate"]


def test_nothing_is_fitted_on_the_held_out_half(crowded):
    spoiled = [replace(each, target="nobody") if at % 2 else each for at, each in enumerate(crowded)]
    tuned = tune(spoiled)
    assert tuned.selector == tune(crowded).selector
    assert (tuned.eps, tuned.meets_target) == (1, False)


def test_a_repeated_query_is_not_in_both_halves(crowded):
    assert tune([each for each in crowded[:100] for _ in "ab"]).n_held_out == 50


def test_deferral_stops_where_it_no_longer_pays():
    decisions = [graded(1, at < 16) for at in range(20)] + [graded(2, True)] * 20
    dear, cheap = (tune(decisions, defer_cost=1, error_cost=cost) for cost in (6, 4))
    assert (dear.selector.min_margin, dear.costs.total, dear.costs.untuned) == (2, 0.5, 0.6)
    assert (cheap.selector.min_margin, cheap.costs.total) == (0, 0.4)


def test_too_few_labels_for_the_target_defer_everything():
    tuned = tune([graded(1, True)] * 40)
    assert (tuned.meets_target, tuned.eps, tuned.defer_rate) == (False, None, 1)
    assert tuned.selector.select({"a": 9, "b": 0}) == (None, 9)


def test_distances_need_saying(crowded):
    flipped = [replace(each, scores={name: -s for name, s in each.scores.items()}) for each in crowded]
    with pytest.raises(BadInputError, match="--lower-is-better"):
        tune(flipped)
    assert tune(flipped, lower_is_better=True).eps == tune(crowded).eps


def test_a_target_added_to_the_top_scores_makes_no_shortlist():
    scores = {"a": 3, "b": 2}
    decisions = [Decision("a", 50, "a", scores=scores)] * 20 + [
        Decision("a", 50, "z", scores=scores | {"z": 0})
    ] * 20
    assert tune(decisions).selector.shortlist_size is None


def test_a_target_that_was_added_below_the_top_scores_cannot_be_picked():
    def decisions(with_target):
        for n in range(400):
            if n % 5:
                yield Decision("a", target="a", scores={"a": 0.9 + n % 7 / 100, "b": 0.5 - n % 3 / 100})
            else:
                added = {"rare": 0.1 + n % 4 / 100} if with_target else {}
                yield Decision("a", target="rare", scores={"a": 0.6, "b": 0.4} | added)

    assert tune(decisions(with_target=True)) == tune(decisions(with_target=False))
