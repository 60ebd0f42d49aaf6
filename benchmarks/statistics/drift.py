"""Labels from a rise in ε to its alarm, beside river's detectors at their defaults."""

import numpy as np
from labels import ALPHA

from pickwatch.estimators.sequential.drift import HORIZON, detect_drift

RISES = ((0.05, 0.1), (0.05, 0.07), (0.01, 0.04))
LONGEST_DELAY = 30_000
_HOUR = 3600


def bucketed(outcomes, per_hour):
    """The buckets that the live monitor holds: seconds for two hours, minutes for a week, then hours."""
    second = (np.arange(len(outcomes)) * _HOUR // per_hour).astype(np.int64)
    age = second[-1] - second
    width = np.select([age < 2 * _HOUR, age < 7 * 24 * _HOUR], [1, 60], _HOUR)
    start = second - second % width
    first = np.flatnonzero(np.diff(start, prepend=-1))
    return (
        start[first],
        np.diff(first, append=len(outcomes)),
        np.add.reduceat(outcomes, first, dtype=np.int64),
    )


def stream(seed, rise, steady):
    """The same labels follow the rise, however long the run before it."""
    past, future = (np.random.default_rng([seed, part]) for part in (0, 1))
    return (past.random(steady) < rise[0])[::-1], future.random(LONGEST_DELAY) < rise[1]


def our_delay(past, future, per_hour):
    """Looks every 2% of the delay, and no more often than every 10 labels."""
    starts, n, wrong = bucketed(past, per_hour)
    second = np.arange(len(past), len(past) + len(future)) * _HOUR // per_hour
    delay = 10
    while delay < len(future):
        new, first, sizes = np.unique(second[:delay], return_index=True, return_counts=True)
        errors = np.add.reduceat(future[:delay], first, dtype=np.int64)
        if detect_drift(np.append(starts, new), np.append(n, sizes), np.append(wrong, errors), alpha=ALPHA):
            return delay
        delay += max(10, delay // 50)
    return np.inf


def river_delay(detector, past, future):
    """The delay, and the false alarms before the rise."""
    false_alarms = sum(alarms(detector, past))
    return next((i for i, alarm in enumerate(alarms(detector, future), 1) if alarm), np.inf), false_alarms


def alarms(detector, outcomes):
    for outcome in outcomes.tolist():
        detector.update(int(outcome))
        yield detector.drift_detected


def has_false_alarm(seed, rate):
    """Whether a steady million, at 250 labels a second, raises an alarm after any second."""
    n = np.full(HORIZON // 250, 250)
    starts, wrong = np.arange(len(n)), np.random.default_rng(seed).binomial(n, rate)
    return any(detect_drift(starts[:end], n[:end], wrong[:end], alpha=ALPHA) for end in range(2, len(n) + 1))
