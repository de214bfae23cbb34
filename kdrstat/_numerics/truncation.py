"""Intervals and p-values for an estimate that is reported only when it is large."""

import numpy as np
import scipy

from kdrstat._numerics.arrays import Floats

_BISECTIONS = 50


def _shift_with_upper_tail(tail: float, size: Floats, threshold: Floats, freedom: Floats) -> Floats:
    """The shift m at which P(T + m > size, given |T + m| > threshold) is `tail`."""
    reach = 40 - scipy.special.stdtrit(freedom, min(tail, 1 - tail))
    low, high = -size - reach, size + reach
    for _ in range(_BISECTIONS):
        shift = (low + high) / 2
        beyond, *reported = scipy.special.stdtr(
            freedom, [shift - size, shift - threshold, -shift - threshold]
        )
        is_low = beyond < tail * (np.sum(reported, axis=0) + 1e-300)
        low, high = np.where(is_low, shift, low), np.where(is_low, high, shift)
    return (low + high) / 2


def truncated_interval(
    statistics: Floats, thresholds: Floats, freedom: Floats, level: float
) -> tuple[Floats, Floats]:
    """Confidence limits, in standard errors, for t statistics given that |t| > threshold.

    The end that is nearer to 0 inverts the truncated law. Selection favours large estimates, so the
    usual far end is safe.
    """
    tail, sizes = (1 - level) / 2, np.abs(statistics)
    near = _shift_with_upper_tail(tail, sizes, thresholds, freedom)
    far = sizes - scipy.special.stdtrit(freedom, tail)
    return np.where(statistics < 0, -far, near), np.where(statistics < 0, -near, far)


def truncated_pvalues(statistics: Floats, thresholds: Floats, freedom: Floats) -> Floats:
    """P(|T| > |statistic|) / P(|T| > threshold), for Student's T."""
    beyond, reported = (scipy.special.stdtr(freedom, -np.abs(t)) for t in (statistics, thresholds))
    return np.minimum(beyond / np.maximum(reported, 1e-300), 1)
