"""Did any one target get worse?"""

from collections.abc import Iterator

from pickwatch.monitor.verdicts.checks import BLOCK, Finding
from pickwatch.monitor.verdicts.estimates import Estimates
from pickwatch.monitor.verdicts.evidence import VerdictInput
from pickwatch.monitor.verdicts.wording import (
    names,
)


def targets(given: VerdictInput, found: Estimates) -> Iterator[Finding]:
    if found.regressed:
        if given.rules.block_regressed_targets:
            yield Finding(BLOCK, "A target that gets worse is set to block.")
        yield Finding(None, f"Worse on {names(found.regressed)}.")
