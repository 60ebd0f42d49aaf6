import pytest

from pickwatch import Decision, Monitor
from pickwatch.events.errors import BadInputError


def test_a_decision_that_contradicts_itself_is_refused_as_the_sidecar_refuses_it():
    with Monitor() as monitor:
        with pytest.raises(BadInputError, match="contradicts"):
            monitor.record("a", target="b", wrong=False)
        with pytest.raises(BadInputError, match="contradicts"):
            monitor.extend([Decision("a"), Decision("a", target="a", wrong=True)])
        monitor.record("a", target="b", wrong=True)
        assert [(each.selections, each.wrong) for each in monitor.status()] == [(1, 1)]
