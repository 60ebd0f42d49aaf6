"""Ways of rolling out and of labelling under which an exact interval gives the wrong verdict."""

import pytest

from support.rig import HOUR, MINUTE
from support.story import MIDNIGHT, Story
from support.traffic import run

WAIT = "NEED MORE DATA"


@pytest.fixture
def world():
    made = Story(delta=0.1)
    yield made
    made.monitor.close()


def serve(world, start, end, **versions):
    """Each version has its number of decisions and its ε."""
    sizes = {tag: n for tag, (n, _) in versions.items()}
    world.send(lambda tag, at: world.pick(tag, at, versions[tag][1]), start, end, sizes)


def test_a_version_that_was_rolled_back_is_not_the_next_ones_baseline(world):
    serve(world, 0, HOUR, v1=(200, 0.02))
    serve(world, HOUR, 2 * HOUR, bad=(200, 0.3))
    serve(world, 2 * HOUR, 3 * HOUR, v1=(200, 0.02))
    serve(world, 2 * HOUR + 5 * MINUTE, 3 * HOUR, v2=(100, 0.3))
    assert (world.look().baseline, world.look().decision) == ("v1", "BLOCK")


def test_a_few_stragglers_are_no_rollback(world):
    serve(world, 0, HOUR, v0=(200, 0.02))
    serve(world, HOUR, 2 * HOUR, v1=(400, 0.02))
    serve(world, 2 * HOUR, 3 * HOUR, v0=(20, 0.02), v2=(200, 0.02))
    assert world.look().baseline == "v1"


def test_a_bad_version_that_stayed_does_not_excuse_the_next(world):
    serve(world, 0, HOUR, v1=(250, 0.02))
    serve(world, HOUR, 2 * HOUR, bad=(250, 0.2))
    serve(world, 2 * HOUR, 3 * HOUR, v2=(250, 0.15))
    assert world.look().withheld == ("anchor",)
    world.monitor.promote("bad")
    assert world.look().decision == "ALLOW"


def test_brief_canaries_show_that_harder_traffic_is_no_step_back(world):
    for release in range(1, 5):
        old, new, start, eps = f"r{release - 1}", f"r{release}", release * 2 * HOUR, release * 0.1
        serve(world, start - HOUR, start, **{old: (500, eps)})
        serve(world, start, start + 10 * MINUTE, **{old: (400, eps), new: (400, eps)})
    assert "promote" not in world.look("r4").reason


def test_canaries_that_were_stopped_while_they_looked_good_do_not_hide_rises_that_add_up(world):
    canaries = [(300, 0.1, 0.06), (300, 0.16, 0.12), (5000, 0.2, 0.26)]
    world.monitor.extend(run("r0", 300, 0.1, start=MIDNIGHT - HOUR, every=1))
    for release, (n, *rates) in enumerate(canaries):
        world.now = (release + 1) * HOUR
        times = {"start": MIDNIGHT + release * HOUR, "every": HOUR / n, "first": (release + 1) * 10_000}
        for at, eps in enumerate(rates, release):
            world.monitor.extend(run(f"r{at}", n, eps, **times))
    status = world.monitor.verdict("r3", baseline="r2")
    assert (status.decision, status.withheld) == (WAIT, ("anchor",))


@pytest.mark.parametrize("by_sheet", [False, True])
@pytest.mark.parametrize(("rise", "verdict"), [(0, WAIT), (0.9, "BLOCK")])
def test_a_canary_that_gets_single_turns_sees_the_long_conversations(world, by_sheet, rise, verdict):
    def conversation(_, at):
        turns, eps = (16, 0.7) if world.chance(0.2) else (1, 0.0)
        tags = ["v2" if world.chance(0.15) else "v1" for _ in range(turns)]
        return [
            world.pick(tag, at + turn, eps + rise * (tag == "v2"), gold=not by_sheet, conversation_id=str(at))
            for turn, tag in enumerate(tags)
        ]

    world.send(conversation, 0, HOUR, {"both": 300})
    world.now += MINUTE
    for tag in ("v1", "v2") * by_sheet:
        world.answer(world.monitor.sample(tag, 300, seed=0))
    status = world.monitor.verdict("v2", baseline="v1")
    assert status.d_eps_lo > 0
    assert (status.decision, "one version" in status.reason) == (verdict, not rise)


def test_short_conversations_that_err_more_do_not_hide_a_rise(world):
    def conversation(_, at):
        turns, eps = (16, 0.0) if world.chance(0.2) else (1, 0.6)
        tags = ["v2" if world.chance(0.15) else "v1" for _ in range(turns)]
        return [
            world.pick(tag, at + turn, eps + 0.1 * (tag == "v2"), conversation_id=str(at))
            for turn, tag in enumerate(tags)
        ]

    world.send(conversation, 0, HOUR, {"both": 500})
    assert world.monitor.verdict("v2", baseline="v1").withheld == ("traffic",)


@pytest.mark.parametrize(("eps", "verdict", "withheld"), [(0.1, WAIT, ("sample",)), (0.5, "BLOCK", ())])
def test_mistakes_that_are_reported_as_gold_block_only_by_their_number(world, eps, verdict, withheld):
    def make(tag, at):
        return world.pick(tag, at, eps if tag == "v2" else 0.1, gold=lambda wrong: wrong or tag == "v1")

    status = world.canary(make, 200, hours=1)
    assert (status.decision, status.withheld) == (verdict, withheld)


@pytest.mark.parametrize(("eps", "verdict"), [(0.4, WAIT), (0.8, "BLOCK")])
def test_right_picks_that_still_lack_their_labels_do_not_block(world, eps, verdict):
    def make(tag, at):
        rate = eps if tag == "v2" else 0.4
        return world.pick(tag, at, rate, gold=lambda wrong: wrong or tag == "v1" or world.chance(0.4))

    status = world.canary(make, 400, hours=1)
    assert (status.d_eps_lo > 0, status.decision) == (True, verdict)


@pytest.mark.parametrize(("success", "withheld"), [(None, ("runs",)), (True, ())])
def test_a_selector_that_falls_silent_waits_for_task_success(world, success, withheld):
    def make(tag, at):
        used = ["shop/tool", "shop/retrieval", "other/tool"] if tag == "v1" else ["shop/tool"]
        return [world.pick(tag, at, 0.01, selector=each, routed_ok=success) for each in used]

    status = world.canary(make, 150, hours=1)
    assert (status.withheld, "other/tool" in status.reason) == (withheld, False)


def test_a_fall_in_success_that_is_not_yet_clear_holds_allow():
    world, places = Story(delta=0.1, tolerance="success=0.05"), iter(range(1000))

    def make(tag, at):
        return world.pick(tag, at, 0, routed_ok=next(places) % 10 >= (5 if tag == "v2" else 4))

    with world.monitor:
        assert world.canary(make, 100, hours=1).withheld == ("success",)


def test_an_agent_that_looks_broken_holds_allow_before_it_is_proved(world):
    places = iter(range(1000))

    def make(tag, at):
        is_billing = next(places) % 50 == 0
        return world.pick(tag, at, is_billing and tag == "v2", agent="billing" if is_billing else "main")

    assert world.canary(make, 250, hours=1).withheld == ("slices",)


@pytest.mark.parametrize(("eps", "verdict"), [(0.2, WAIT), (0.6, "BLOCK")])
def test_a_baseline_whose_mistakes_still_await_review_does_not_block(world, eps, verdict):
    def make(tag, at):
        return world.pick(tag, at, eps if tag == "v2" else 0.2, gold=lambda wrong: tag == "v2" or not wrong)

    status = world.canary(make, 200, hours=1)
    assert (status.d_eps_lo > 0, status.decision) == (True, verdict)


@pytest.mark.parametrize(("success", "withheld"), [(None, ("runs",)), (True, ())])
def test_an_agent_with_no_traces_that_stops_sooner_waits_for_task_success(world, success, withheld):
    def make(tag, at):
        fields = {"conversation_id": f"{tag}{at}", "routed_ok": success}
        return [world.pick(tag, at + step / 10, 0.01, **fields) for step in range(3 - (tag == "v2"))]

    assert world.canary(make, 120, hours=1).withheld == withheld
