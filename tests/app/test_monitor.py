import numpy as np
import pytest

from pickwatch import Conventions, Decision, Monitor
from pickwatch.events.errors import BadInputError


def test_a_decision_that_contradicts_itself_is_refused_as_the_sidecar_refuses_it():
    with Monitor() as monitor:
        with pytest.raises(BadInputError, match="contradicts"):
            monitor.record("a", target="b", wrong=False)
        with pytest.raises(BadInputError, match="contradicts"):
            monitor.extend([Decision("a"), Decision("a", target="a", wrong=True)])
        monitor.record("a", target="b", wrong=True)
        assert [(each.selections, each.wrong) for each in monitor.status()] == [(1, 1)]


@pytest.mark.parametrize(
    "settings", [{"max_series": 1e4}, {"max_series": np.int64(9)}, {"index_responses": 1}]
)
def test_a_setting_may_be_of_a_like_type(settings):
    with Monitor(**settings) as monitor:
        monitor.record("a")
        assert monitor.status()[0].selections == 1


def test_an_attribute_is_named_by_text():
    with pytest.raises(BadInputError, match="needs a name"):
        Conventions(attributes={"target": 5})


def test_numpy_values_are_taken_as_plain_ones():
    with Monitor(clock=lambda: np.float64(1.8e9)) as monitor:
        fields = {"judge_wrong": np.float32(0.5), "query_id": np.int64(3), "wrong": np.True_}
        monitor.record(np.str_("a"), tag="v1", **fields)
        status = monitor.verdict("v1")
    assert (status.wrong, status.judge_eps) == (1, 0.5)
