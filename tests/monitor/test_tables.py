import sqlite3
from contextlib import closing, suppress
from random import Random
from zlib import crc32

import pytest

from pickwatch.monitor.storage import key_index as key_index
from pickwatch.monitor.storage.sqlite import Store


@pytest.fixture(autouse=True)
def index_early(monkeypatch):
    monkeypatch.setattr(key_index, "FEWEST_RECENT", 300)
    monkeypatch.setattr(key_index, "ENTRIES_AT_ONCE", 16)


def opened(path):
    store = Store(path, is_copy=True)
    return store, store.large_table("things", int)


def rows(store, table):
    return store._db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


@pytest.mark.parametrize("mishaps", [0.1, 0.01, 0])
@pytest.mark.parametrize("seed", range(4))
def test_a_large_table_holds_what_a_dict_would_through_expiry_rollbacks_and_restarts(tmp_path, seed, mishaps):
    random, path = Random(seed), tmp_path / "state"
    store, table = opened(path)
    keys, expected, indexed = [random.randbytes(8) for _ in range(3_000)], {}, 0
    for now in range(1, 400):
        some, fails = random.sample(keys, random.choice([1, 20, 90])), random.random() < mishaps
        with suppress(InterruptedError), store.transaction():
            if random.random() < 0.7:
                assert table.load(some) == {key: expected[key] for key in some if key in expected}
            table.save(dict.fromkeys(some, now), now)
            horizon = now - random.choice([60, 60, 60, 30, 1_000]) * (now % 150 != 0)
            while table.sweep(horizon) is not None:
                pass
            if fails:
                raise InterruptedError
            expected = {key: at for key, at in (expected | dict.fromkeys(some, now)).items() if at > horizon}
        if random.random() < mishaps / 2:
            store.close()
            store, table = opened(path)
        assert rows(store, "things") == len(expected)
        indexed = max(indexed, rows(store, "things_index"))
    with store.transaction():
        assert table.load(keys) == expected
    assert indexed > 300


def test_keys_with_one_checksum_stay_delayed():
    one, other = b"plumless", b"buckeroo"
    assert crc32(one) == crc32(other)
    store, table = opened(None)
    with store.transaction():
        for records in ({one: 1}, *({f"{n} {m}".encode(): 0 for m in range(300)} for n in range(3))):
            table.save(records, 0)
        assert table.load([other]) == {}
        for records in ({other: 2}, *({f"{n} {m}".encode(): 0 for m in range(300)} for n in range(3, 6))):
            table.save(records, 0)
        assert table.load([one, other]) == {one: 1, other: 2}
        assert table.load([one]) == {one: 1}


def test_the_index_does_not_outgrow_the_records_that_are_left():
    random = Random(0)
    store, table = opened(None)
    with store.transaction():
        for now in range(1_000):
            table.save({random.randbytes(8): now for _ in range(50)}, now)
            table.sweep(now - 100)
    assert rows(store, "things") == 5_000
    assert 4_000 < rows(store, "things_index") < 7_000


def test_nor_does_it_grow_while_the_same_keys_are_saved_again():
    store, table = opened(None)
    with store.transaction():
        for at in range(1_000):
            table.save({bytes([at % 20, n]): at for n in range(50)}, at)
    assert rows(store, "things") == 1_000
    assert 500 < rows(store, "things_index") < 2_000


def test_few_new_keys_are_sought_on_disk_and_no_old_one_is_missed():
    random = Random(0)
    store, table = opened(None)
    keys, searches = [random.randbytes(8) for _ in range(20_000)], []
    with store.transaction():
        for at in range(0, len(keys), 50):
            table.save(dict.fromkeys(keys[at : at + 50], 1), 0)
        assert len(table.load(keys)) == len(keys)
        store._db.set_trace_callback(searches.append)
        assert not any(table.load([random.randbytes(8)]) for _ in range(1_000))
    assert 0 < len(searches) < 200


def test_a_record_saved_while_the_clock_was_ahead_is_still_found_after_its_neighbours_expire():
    store, table = opened(None)
    with store.transaction():
        for at, now in enumerate([1, 99, *[1] * 9]):
            table.save({f"{at} {n}".encode(): at for n in range(100)}, now)
        table.sweep(50)
        assert table.load([b"0 5", b"1 5", b"2 5"]) == {b"1 5": 1}


def test_restoring_keeps_the_last_row_of_each_key():
    store, table = opened(None)
    with store.transaction():
        store.restore(
            ("things", row) for row in [(b"a", 1.0, b"\x01"), (b"b", 2.0, b"\x02"), (b"a", 3.0, b"\x03")]
        )
        assert (table.load([b"a", b"b"]), table.oldest(), rows(store, "things")) == (
            {b"a": 3, b"b": 2},
            2.0,
            2,
        )


def test_a_state_of_format_1_opens_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / "state")) as db:
        db.executescript(f"""
            PRAGMA application_id = {int.from_bytes(b"pick")};
            PRAGMA user_version = 1;
            CREATE TABLE journal (id INTEGER PRIMARY KEY AUTOINCREMENT, value BLOB NOT NULL);
            CREATE TABLE things
                (id INTEGER PRIMARY KEY, key BLOB UNIQUE NOT NULL, touched REAL NOT NULL, value BLOB);
            INSERT INTO things VALUES (7, x'61', 1.0, x'01'), (9, x'62', 1.0, x'02');
        """)
    store, table = opened(tmp_path / "state")
    with store.transaction():
        table.save({b"a": 3, b"c": 4}, 2.0)
        assert table.load([b"a", b"b", b"c"]) == {b"a": 3, b"b": 2, b"c": 4}
