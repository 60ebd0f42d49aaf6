"""The method to beat: predictable plug-in empirical Bernstein, as in Waudby-Smith and Ramdas (2024)."""

import numpy as np


def bernstein_sequence(outcomes, alpha):
    """The bounds after each outcome in [0, 1], intersected over time, with stakes capped at 1/2."""
    t = np.arange(1, len(outcomes) + 1)
    mean = (0.5 + np.cumsum(outcomes)) / (t + 1)
    variance = (0.25 + np.cumsum((outcomes - mean) ** 2)) / (t + 1)
    past_mean, past_variance = np.append(0.5, mean[:-1]), np.append(0.25, variance[:-1])
    stake = np.minimum(np.sqrt(2 * np.log(2 / alpha) / (past_variance * t * np.log1p(t))), 0.5)
    penalty = np.cumsum((outcomes - past_mean) ** 2 * (-np.log1p(-stake) - stake))
    centre = np.cumsum(stake * outcomes) / np.cumsum(stake)
    radius = (np.log(2 / alpha) + penalty) / np.cumsum(stake)
    return np.maximum.accumulate(np.maximum(centre - radius, 0)), np.minimum.accumulate(
        np.minimum(centre + radius, 1)
    )
