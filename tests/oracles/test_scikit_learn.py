import numpy as np
import pytest

from pickwatch.estimators.calibration.metrics import Forecasts

pytestmark = pytest.mark.peers


@pytest.mark.parametrize("seed", range(5))
def test_metrics_agree_with_scikit_learn(seed):
    from sklearn.calibration import calibration_curve
    from sklearn.metrics import brier_score_loss, roc_auc_score

    rng = np.random.default_rng(seed)
    confidence = rng.choice(rng.random(40), 500)
    right, weights = rng.random(500) < confidence**2, rng.integers(4, size=500).astype(float)
    forecasts = Forecasts(confidence, right)
    assert forecasts.auroc(weights) == pytest.approx(roc_auc_score(right, confidence, sample_weight=weights))
    assert forecasts.brier(weights) == pytest.approx(
        brier_score_loss(right, confidence, sample_weight=weights)
    )
    diagram = np.transpose([(each.accuracy, each.mean_confidence) for each in forecasts.buckets()])
    assert diagram == pytest.approx(np.array(calibration_curve(right, confidence, n_bins=10)))
