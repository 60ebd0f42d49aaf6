import json

import pytest

from pickwatch.workbench.safety.files import append_line
from support.archives import audited, rule


def test_the_gauges_follow_the_files(start_sidecar, tmp_path):
    archive, audit = tmp_path / "rules", tmp_path / "audit"
    append_line(archive, rule("a"))
    append_line(audit, audited("a", 0.2))
    sidecar = start_sidecar(
        serving={"archive": archive, "archive_audit": audit, "archive_bias_threshold": 0.3}
    )

    def verdicts():
        states = ("safe", "caution", "unsafe")
        return [sidecar.sample("pickwatch_archive_verdict", verdict=state) for state in states]

    assert verdicts() == [1, 0, 0]
    append_line(archive, rule("a", "flagged"))
    assert verdicts() == [0, 0, 1]
    assert sidecar.sample("pickwatch_archive_check", check="seedable_best", status="fail") == 1
    assert sidecar.sample("pickwatch_archive_rules", exam="flagged") == 1

    archive.write_text(json.dumps(rule("a")))
    audit.unlink()
    assert verdicts() == [0, 0, 1]
    assert sidecar.sample("pickwatch_archive_check", check="readable", status="fail") == 1
    assert sidecar.sample("pickwatch_ready") == 1


def test_with_no_archive_there_is_no_verdict(sidecar):
    assert sidecar.sample("pickwatch_archive_verdict") is None


def test_a_mistyped_archive_stops_the_start(start_sidecar, tmp_path):
    with pytest.raises(FileNotFoundError):
        start_sidecar(serving={"archive": tmp_path / "typo"})
