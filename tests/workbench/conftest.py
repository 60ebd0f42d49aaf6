import json

import pytest

from pickwatch.events.parsing import decision_from


def _rows(n, wrong=(), *, ids="query_id", failed=None, **fields):
    """`n` labelled picks among ten skills. Positions in `wrong` miss, and those in `failed` fail forced."""
    wrong = set(wrong)
    return [
        {"chosen": "other" if i in wrong else f"skill-{i % 10}", "pool_size": 11, "target": f"skill-{i % 10}"}
        | ({ids: f"q{i}"} if ids else {})
        | ({} if failed is None else {"forced_ok": i not in failed})
        | fields
        for i in range(n)
    ]


@pytest.fixture
def rows():
    return _rows


@pytest.fixture
def log():
    return lambda *arguments, **options: list(map(decision_from, _rows(*arguments, **options)))


@pytest.fixture
def write(tmp_path):
    def written(name, records):
        path = tmp_path / name
        path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
        return path

    return written


@pytest.fixture
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
