"""A client that makes up tags, beside one that does not."""

from random import Random

import pytest

from pickwatch import Decision
from support.rig import DAY, Rig
from support.traffic import chat, run, unlabelled


@pytest.fixture
def full(tmp_path):
    rig = Rig(tmp_path, baseline="v1", max_series=100)
    rig.send(run("v1", 2000, 0.05) + run("v2", 2000, 0.01))
    assert len(rig.send([Decision("a", tag=f"junk-{n}") for n in range(500)]).refusals) == 402
    return rig


def test_a_busy_tags_second_selector_finds_a_place(full):
    assert full.status("v2").decision == "ALLOW"
    assert not full.send(run("v2", 100, 0.4, selector="second")).refusals
    assert full.status("v2").decision != "ALLOW"


def test_a_tag_that_lost_a_selector_gets_no_allow_until_it_has_a_place(tmp_path):
    for limit, verdict, withheld in ((2, "NEED MORE DATA", ("refused",)), (3, "ALLOW", ())):
        rig = Rig(tmp_path, baseline="v1", max_series=limit)
        rig.send(run("v1", 2000, 0.05) + run("v2", 2000, 0.01))
        rig.send(run("v2", 100, 0.4, selector="second"))
        status = rig.status("v2", "default")
        assert (status.decision, status.withheld) == (verdict, withheld)
        rig.engine.close()


def test_the_next_release_is_not_locked_out_even_after_a_restart(full, tmp_path):
    full.engine.close()
    rig = Rig(tmp_path, baseline="v1", max_series=100)
    assert rig.send([Decision("a", tag="junk")]).refusals
    assert not rig.send(run("v3", 50, 0)).refusals
    assert not rig.spans([span for _ in range(20) for span in rig.agent("v4").trace(chat("search"))]).refusals


def test_one_selector_cannot_take_all_the_spare_places(full):
    full.send([each for n in range(30) for each in run(f"busy-{n}", 20, 0, selector="careless")])
    assert sum(each.selector == "careless" for each in full.snapshot().series) == 5
    assert not full.send(run("v3", 50, 0)).refusals


def test_stray_tags_are_forgotten_in_the_end_and_real_ones_are_not(full):
    full.wait(90 * DAY)
    assert len(full.snapshot().series) == 100
    full.wait(10 * DAY)
    assert [each.tag for each in full.snapshot().series] == ["v1", "v2"]


def test_a_sample_of_a_canary_finds_its_records_in_small_parts():
    rig, rng = Rig(), Random(0)
    rig.send(unlabelled(run("v1", 5000, 0) + run("v2", 20, 0)))
    parts = list(rig.engine._pipeline.sample("v2", 1.0, rng))
    assert (sum(map(len, parts)), len(parts) >= 3) == (20, True)
    tenth = sum(map(len, rig.engine._pipeline.sample("v1", 0.1, rng)))
    assert 400 < tenth < 600
