"""Closed-form evidence that two samples have different rates, for many pairs of samples at once."""

import math

import numpy as np

from pickwatch.estimators.sequential.betting import Floats


def log_likelihood_ratio(n0: Floats, wrong0: Floats, n1: Floats, wrong1: Floats) -> Floats:
    """How much better two rates fit than one. No fair bet can have won more than this."""
    return _fit(n0, wrong0) + _fit(n1, wrong1) - _fit(n0 + n1, wrong0 + wrong1)


def log_evidence(n0: Floats, wrong0: Floats, n1: Floats, wrong1: Floats) -> Floats:
    """An anytime-valid log e-value against one shared rate, for samples that are not empty.

    It is the wealth of a Jeffreys mixture on each sample against the shared rate that fits best. That mixture
    falls short of a sample's best fit by at most a factor of 2√n.
    """
    return log_likelihood_ratio(n0, wrong0, n1, wrong1) - np.log(n0 * n1) / 2 - math.log(4)


def _fit(n: Floats, wrong: Floats) -> Floats:
    return _x_log_x(wrong) + _x_log_x(n - wrong) - _x_log_x(n)


def _x_log_x(count: Floats) -> Floats:
    return count * np.log(np.maximum(count, 1))
