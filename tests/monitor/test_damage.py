"""A state that does not hold what was stored in it is never believed."""

import shutil
import sqlite3
from contextlib import closing
from random import Random

import pytest
from msgspec.structs import replace

from pickwatch import Monitor
from pickwatch.events.errors import PickwatchError, UnavailableError
from pickwatch.monitor.engine import FILE_NAME
from pickwatch.monitor.storage.integrity import DamagedError
from pickwatch.monitor.storage.sqlite import Store
from support.rig import HOUR, Rig
from support.traffic import gold, run, unlabelled

PAGE = 4_096


def stored(folder):
    """A closed state with a checkpoint, and a journal after it."""
    rig = Rig(folder)
    rig.send(run("v1", 60, 0.3))
    rig.wait(HOUR)
    for first in (60, 70, 80):
        rig.send(run("v1", 10, 0.3, first=first))
    rig.engine.close()
    return folder / FILE_NAME


def edit(path, *statements):
    with closing(sqlite3.connect(path)) as db, db:
        return [db.execute(statement).fetchall() for statement in statements][-1]


def test_no_flipped_bit_in_the_tallies_or_the_journal_changes_a_count(tmp_path):
    path, random, refused = stored(tmp_path), Random(0), 0
    roots = edit(
        path, "SELECT rootpage FROM sqlite_master WHERE tbl_name IN ('tallies', 'journal', 'progress')"
    )
    sound, commits = path.read_bytes(), path.with_name(f"{FILE_NAME}-commits").read_bytes()
    places = [at for (page,) in roots for at in range((page - 1) * PAGE, page * PAGE) if sound[at]]
    for at in random.sample(places, 60):
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 1 << random.randrange(8)]) + sound[at + 1 :])
        path.with_name(f"{FILE_NAME}-commits").write_bytes(commits)
        try:
            rig = Rig(tmp_path)
        except PickwatchError:
            refused += 1
        else:
            assert [(each.selections, each.wrong) for each in rig.snapshot().series] == [(90, 27)]
            rig.engine.close()
    assert refused > 40


@pytest.mark.parametrize("end", ["min(id)", "min(id) + 1", "max(id)"])
def test_a_missing_entry_of_the_journal_is_noticed(tmp_path, end):
    edit(stored(tmp_path), f"DELETE FROM journal WHERE id = (SELECT {end} FROM journal)")
    with pytest.raises(PickwatchError, match="entries of its journal are missing"):
        Rig(tmp_path)


@pytest.mark.parametrize("kept", [0.95, 0.5, 0])
def test_a_log_that_was_cut_short_is_noticed(tmp_path, kept):
    Rig(tmp_path / "live").engine.close()
    rig = Rig(tmp_path / "live")
    rig.send(run("v1", 200, 0))
    rig.label(*gold(run("v2", 200, 0.5)))  # which wait for their decisions
    killed = shutil.copytree(tmp_path / "live", tmp_path / "killed")
    log = killed / f"{FILE_NAME}-wal"
    log.write_bytes(log.read_bytes()[: int(kept * log.stat().st_size)])
    for _ in range(2):
        with pytest.raises(PickwatchError, match=r"of its 2 commits are lost\)\. Restore its folder"):
            Rig(killed)
    (killed / f"{FILE_NAME}-commits").unlink()  # the documented way to go on with what is left
    assert Rig(killed).send(run("v1", 200, 0)).refusals == []


@pytest.mark.parametrize("has_commit_file", [True, False])
def test_an_empty_file_does_not_start_afresh(tmp_path, has_commit_file):
    stored(tmp_path).write_bytes(b"")
    if not has_commit_file:
        (tmp_path / f"{FILE_NAME}-commits").unlink()
    for _ in range(2):
        with pytest.raises(PickwatchError, match="the file is empty"):
            Rig(tmp_path)


def test_nor_does_a_missing_one(tmp_path):
    stored(tmp_path).unlink()
    with pytest.raises(PickwatchError, match="the file is missing"):
        Rig(tmp_path)


def test_a_first_start_that_was_killed_at_once_is_not_damage(tmp_path):
    Rig(tmp_path).engine.close()
    (tmp_path / FILE_NAME).write_bytes(b"")
    assert Rig(tmp_path).send(run("v1", 1, 0)).refusals == []


def test_a_changed_record_stops_all_writes_and_a_restart_does_not_hide_it(tmp_path):
    rig, decisions = Rig(tmp_path), run("v1", 10, 0)
    rig.send(unlabelled(decisions))
    rig.engine.close()
    path = tmp_path / FILE_NAME
    edit(path, "UPDATE decisions SET value = CAST(replace(value, 'v1', 'v3') AS BLOB) WHERE id = 5")
    rig = Rig(tmp_path)
    for batch in ({"labels": gold(decisions)}, {"decisions": run("v2", 1, 0)}):
        with pytest.raises(DamagedError, match="`decisions` does not match its checksum"):
            rig.send(**batch)
    rig.engine.close()
    with pytest.raises(PickwatchError, match="`decisions` does not match its checksum"):
        Rig(tmp_path)


def test_a_state_of_format_2_opens_whole_and_its_small_tables_get_checksums(tmp_path):
    columns = "id INTEGER PRIMARY KEY, key BLOB NOT NULL, touched REAL NOT NULL, value BLOB NOT NULL"
    edit(
        path := tmp_path / "state",
        f"PRAGMA application_id = {int.from_bytes(b'pick')}",
        "PRAGMA user_version = 2",
        "CREATE TABLE journal (id INTEGER PRIMARY KEY AUTOINCREMENT, value BLOB NOT NULL)",
        "INSERT INTO journal VALUES (8, x'01'), (9, x'02')",
        *(f"CREATE TABLE {name} ({columns})" for name in ("small", "large")),
        *(f"INSERT INTO {name} VALUES (1, x'61', 1.0, x'07')" for name in ("small", "large")),
    )
    with closing(Store(path)) as store:
        tables = store.table("small", int), store.large_table("large", int)
        assert [table.load([b"a"]) for table in tables] == [{b"a": 7}] * 2
        assert list(store.journal(int)) == [(8, 1), (9, 2)]
    edit(path, "UPDATE small SET value = x'06'")
    with closing(Store(path)) as store, pytest.raises(DamagedError):
        store.table("small", int).scan()


def test_a_flipped_bit_in_the_definition_of_a_table_is_noticed(tmp_path):
    path = stored(tmp_path)
    path.write_bytes(path.read_bytes().replace(b"decisions (id INTEGER", b"decisions (id INTEGEP"))
    with pytest.raises(PickwatchError, match="definitions of its tables"):
        Rig(tmp_path)


def test_a_tally_that_has_gone_from_its_index_is_noticed(tmp_path):
    path = stored(tmp_path)
    ((page,),) = edit(path, "SELECT rootpage FROM sqlite_master WHERE name LIKE '%autoindex_tallies%'")
    with path.open("r+b") as file:
        file.seek((page - 1) * PAGE + 3)  # its number of cells
        file.write(bytes(2))
    with pytest.raises(PickwatchError, match="`tallies` are malformed"):
        Rig(tmp_path)


def test_upkeep_finds_damage_that_nothing_asks_for(tmp_path):
    rig = Rig(tmp_path)
    rig.send(run("v1", 2_500, 0))
    rig.engine.close()
    edit(tmp_path / FILE_NAME, "UPDATE decisions SET key = x'00' WHERE id = 2400")
    rig = Rig(tmp_path)
    for _ in range(2):
        rig.wait(1)
    with pytest.raises(DamagedError):
        rig.wait(1)
    assert not rig.engine.health().is_ready


def test_a_read_that_finds_the_damage_gives_no_verdict(tmp_path):
    with Monitor(tmp_path, paired="*", max_eps=0.2) as monitor:
        for tag in ("v1", "v2"):
            monitor.extend(replace(each, query_id=str(at)) for at, each in enumerate(run(tag, 900, 0)))
        assert monitor.verdict("v2", baseline="v1").decision == "ALLOW"
    edit(tmp_path / FILE_NAME, "UPDATE queries SET checksum = 0 WHERE id = (SELECT max(id) FROM queries)")
    with Monitor(tmp_path, paired="*", max_eps=0.2) as monitor:
        assert monitor.verdict("v2", baseline="v1").decision == "NEED MORE DATA"
        assert "`queries` does not match" in monitor.snapshot().doubt


@pytest.mark.parametrize(("checksum", "is_damaged"), [("checksum", False), ("NULL", True)])
def test_a_record_that_cannot_be_decoded_is_damage_unless_its_checksum_holds(tmp_path, checksum, is_damaged):
    with closing(Store(path := tmp_path / "state")) as store:
        store.table("things", str).save({b"a": "text"}, 0)
    edit(path, f"UPDATE things SET checksum = {checksum}")
    with closing(Store(path)) as store:
        numbers = store.table("things", int)
        with pytest.raises(UnavailableError), store.transaction():
            numbers.load([b"a"])
        assert bool(store.damage) == is_damaged
