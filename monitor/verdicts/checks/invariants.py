"""Did a decision break its own list of what is required or forbidden?"""

from collections.abc import Iterator

from pickwatch.monitor.verdicts.checks import BLOCK, Finding
from pickwatch.monitor.verdicts.estimates import Estimates
from pickwatch.monitor.verdicts.evidence import VerdictInput


def invariants(given: VerdictInput, _: Estimates) -> Iterator[Finding]:
    if count := given.violations:
        yield Finding(
            BLOCK, f"Decisions that left out something required or picked something forbidden: {count:,}."
        )
