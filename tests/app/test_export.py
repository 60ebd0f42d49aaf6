"""An export gives the sidecar's figures, whatever was sent and whatever is written meanwhile."""

from random import Random

import pytest
from msgspec.structs import replace

from pickwatch import Decision, Monitor
from pickwatch.events.errors import UnavailableError
from pickwatch.events.records import read_records
from pickwatch.monitor.storage import scan
from support.exported import check_figures, send_traffic
from support.terminal import command
from support.traffic import run


@pytest.mark.parametrize("seed", range(2))
def test_commands_on_files_give_the_sidecars_figures(start_sidecar, tmp_path, seed):
    sidecar = start_sidecar(baseline="v1", label_wait=0, paired=("replayed",))
    send_traffic(sidecar, Random(seed), runs=bool(seed))
    check_figures(sidecar, tmp_path, every_command=not seed)


def test_it_is_of_one_moment_though_writes_go_on(monkeypatch):
    monkeypatch.setattr(scan, "_ROWS_PER_PART", 7)
    with Monitor() as monitor:
        monitor.extend(sent := [replace(each, target=None, wrong=None) for each in run("v1", 50, 0)])
        lines = monitor.export()
        seen = [next(lines) for _ in range(10)]
        for each in sent[::2] * 2:
            monitor.label(event_id=each.event_id, target=each.chosen, label_source="gold")
        monitor.record("late", tag="v1")
        seen += lines
        assert sorted((each.event_id, each.target) for each in seen) == sorted(
            (each.event_id, None) for each in sent
        )
        monitor.reset("v1")
        monitor.record("again", tag="v1", scores={"again": 1}, forbidden="again")
        assert [(each.scores, each.violates) for each in monitor.export("v1")] == [({"again": 1}, True)]


def test_it_needs_the_token_and_a_failure_leaves_the_last_file(tmp_path, monkeypatch):
    out = tmp_path / "out.jsonl.gz"
    with Monitor() as monitor:
        monitor.extend(run("v1", 5, 0))
        flags = "export", "--server", monitor.serve("127.0.0.1:0", token="a-token-for-reading"), "--out", out
        assert "read token" in command(*flags).stderr
        monkeypatch.setenv("PICKWATCH_READ_TOKEN", "a-token-for-reading")
        assert "The tags are: 'v1'" in command(*flags, "--tag", "v2").stderr
        assert "Wrote 5 decisions" in command(*flags).stderr

        def failing(*_, **__):
            yield from [Decision("a")] * 2000
            raise UnavailableError("a partition could not be read")

        monkeypatch.setattr(monitor, "export", failing)
        assert "cut short" in command(*flags).stderr
    assert len(list(read_records(out))) == 5
