import pytest

from pickwatch import Decision, judge_eps, ppi_rate
from pickwatch.events.errors import BadInputError

# The judge flags every wrong pick and one right pick in nine. The gold sample drew too many wrong ones.
GOLD = [(True, 1.0)] * 30 + [(False, 1.0)] * 20 + [(False, 0.0)] * 150
REST = [1.0] * 800 + [0.0] * 3200


def test_the_judge_corrects_the_gold_sample_and_narrows_the_interval():
    result = ppi_rate(GOLD, REST)
    assert result.eps < result.gold_eps == 0.15
    assert result.eps_hi - result.eps_lo < 0.75 * (result.gold_eps_hi - result.gold_eps_lo)
    assert (result.effective_gold > 380, result.notes) == (True, [])


def test_events_give_the_same_and_say_what_was_left_out():
    events = [Decision(chosen="a", wrong=wrong, judge_wrong=score) for wrong, score in GOLD]
    events += [Decision(chosen="a", judge_wrong=score) for score in REST]
    result = judge_eps([*events, Decision(chosen="a", target="b")])
    assert result.eps == ppi_rate(GOLD, REST).eps
    assert result.notes == ["1 gold labels have no `judge_wrong`, and are left out."]
    assert "not a random sample" in judge_eps(events[:50] + events[200:]).notes[0]


def test_it_runs_from_two_gold_labels_and_warns_while_they_are_few():
    assert "only 2 gold labels" in ppi_rate(GOLD[29:31], REST).notes[0]
    with pytest.raises(BadInputError, match="at least 2"):
        ppi_rate(GOLD[:1], REST)
    with pytest.raises(BadInputError, match=r"gold label of gold_pairs\[0\] must be true or false"):
        ppi_rate([(0.8, True)], REST)
