"""Intervals and p-values for an estimate that is reported only when it is large."""

import numpy as np
import scipy

from kdrstat._numerics.arrays import Floats

_BISECTIONS = 50


def _mean_with_upper_tail(tail: float, size: Floats, threshold: Floats) -> Floats:
    """The mean of a unit normal Z with P(Z > size, given |Z| > threshold) equal to `tail`."""
    log_ndtr = scipy.special.log_ndtr
    low, high = -size - 40, size + 40
    for _ in range(_BISECTIONS):
        mean = (low + high) / 2
        reported = np.logaddexp(log_ndtr(mean - threshold), log_ndtr(-mean - threshold))
        is_low = log_ndtr(mean - size) - reported < np.log(tail)
        low, high = np.where(is_low, mean, low), np.where(is_low, high, mean)
    return (low + high) / 2


def truncated_interval(
    statistics: Floats, thresholds: Floats, freedom: Floats, level: float
) -> tuple[Floats, Floats]:
    """Confidence limits, in standard errors, for t statistics given that |t| > threshold.

    They invert the truncated normal law, and are widened by the t quantile over the normal one.
    """
    tail, sizes = (1 - level) / 2, np.abs(statistics)
    quantile_ratio = scipy.special.stdtrit(freedom, tail) / scipy.special.ndtri(tail)
    near, far = (
        sizes + quantile_ratio * (_mean_with_upper_tail(each, sizes, thresholds) - sizes)
        for each in (tail, 1 - tail)
    )
    # Just past the threshold, both ends can lie nearer to 0 than the estimate.
    far = np.maximum(far, sizes)
    return np.where(statistics < 0, -far, near), np.where(statistics < 0, -near, far)


def truncated_pvalues(statistics: Floats, thresholds: Floats, freedom: Floats) -> Floats:
    """P(|T| > |statistic|) / P(|T| > threshold), for Student's T."""
    beyond, reported = (scipy.special.stdtr(freedom, -np.abs(t)) for t in (statistics, thresholds))
    return np.minimum(beyond / np.maximum(reported, 1e-300), 1)
