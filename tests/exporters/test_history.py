from types import SimpleNamespace

import numpy as np
import pytest

from pickwatch import Monitor
from pickwatch.exporters.history import FILE_NAME, MAX_POINTS, History, Trail
from pickwatch.monitor.verdicts.status import SeriesStatus
from support.rig import START
from support.servers import eventually
from support.traffic import run

V2 = ("default", "v2")


@pytest.fixture
def clock():
    return SimpleNamespace(now=START)


@pytest.fixture
def monitor(clock):
    with Monitor(baseline="v1", clock=lambda: clock.now) as monitor:
        monitor.extend(run("v1", 1000, 0.02))
        yield monitor


def test_a_verdict_dates_from_when_it_changed_and_its_band_narrows(monitor, clock):
    history = History(monitor)
    history.look()
    for first, n in ((0, 5), (5, 500), (505, 500)):
        clock.now += 60
        monitor.extend(run("v2", n, 0.2, first=first))
        trail = history.look().trails[V2]
    assert (trail.verdict, trail.since, trail.saw_it_begin) == ("BLOCK", START + 120, True)
    widths = trail.change[:, 3] - trail.change[:, 2]
    assert widths[0] > widths[1] > widths[2]


def test_a_verdict_that_was_there_at_the_start_is_not_given_a_beginning(monitor):
    monitor.extend(run("v2", 500, 0.2))
    history = History(monitor)
    history.look()
    assert not history.look().trails[V2].saw_it_begin


def test_what_a_replica_passes_through_while_catching_up_is_left_out(monitor, clock, monkeypatch):
    history = History(monitor)
    history.look()
    with monkeypatch.context() as patch:
        patch.setattr(monitor, "unready", lambda: "catching up")
        monitor.extend(run("v2", 500, 0.2))
        assert history.look().trails == {}
    trail = history.look().trails[V2]
    assert (len(trail.points), trail.saw_it_begin) == (1, False)


def test_the_charts_and_the_time_of_a_block_outlast_a_restart(clock, tmp_path, caplog):
    def watched(*decisions):
        with Monitor(tmp_path, baseline="v1", clock=lambda: clock.now) as monitor:
            monitor.serve("127.0.0.1:0")
            for some in decisions:
                clock.now += 60
                monitor.extend(some)
                trail = monitor._history.look().trails.get(V2)
        return trail

    before = watched(run("v1", 500, 0.02) + run("v2", 5, 0.2), run("v2", 500, 0.3, first=5))
    after = watched([])
    assert (after.verdict, after.since, after.saw_it_begin) == ("BLOCK", START + 120, True)
    assert np.array_equal(after.points[0], before.points[0])

    saved = bytearray((tmp_path / FILE_NAME).read_bytes())
    saved[len(saved) // 2] ^= 1
    (tmp_path / FILE_NAME).write_bytes(saved)
    assert not watched([]).saw_it_begin
    assert "the page's charts begin again" in caplog.text


def test_changes_against_two_baselines_are_not_one_line(monitor, clock):
    history = History(monitor)
    monitor.extend(run("v2", 500, 0.2) + run("v3", 500, 0.1))
    history.look()
    clock.now += 60
    monitor.promote("v3")
    trail = history.look().trails[V2]
    assert np.isnan(trail.change[:, 1]).tolist() == [True, False]
    assert not np.isnan(trail.rate).any()


def test_a_series_that_is_reset_loses_its_trail(monitor):
    history = History(monitor)
    assert history.look().trails
    monitor.reset("v1")
    assert not history.look().trails


def test_a_trail_stays_bounded_and_covers_its_whole_life_evenly():
    status = SeriesStatus(selector="s", tag="v1", reason="")
    trail = Trail.starting(status, 0, watching=True)
    for now in range(1, 5001):
        trail = trail.extended(status, now, watching=True)
        assert len(trail.points) <= MAX_POINTS
    times = trail.points[:, 0]
    assert (times[0], times[-1]) == (0, 5000)
    assert np.diff(times).max() < 5000 / (MAX_POINTS / 4)


def test_the_past_is_kept_while_nobody_asks(monitor, monkeypatch):
    history, looks = History(monitor), []
    monkeypatch.setattr(monitor, "unready", lambda: looks.append(1))
    history.follow()
    eventually(lambda: len(looks) > 1)
    history.close()
