import os
from importlib.util import find_spec

import pytest

# Without the `agent` extra these cannot be imported. `make test-agent` would then fail for want of tests.
collect_ignore_glob = [] if find_spec("langgraph") else ["test_*.py"]


@pytest.fixture(autouse=True)
def own_folder_and_settings(tmp_path, monkeypatch, pytestconfig):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("AGENT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath / "examples" / "agent"))
    monkeypatch.setenv("COLUMNS", "120")
