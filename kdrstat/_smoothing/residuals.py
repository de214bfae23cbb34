"""What a smooth leaves of the response, as a few columns that a regression can take."""

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import centred, covariance
from kdrstat._smoothing.smooth import Smooth, bounded_working

_EVENING, _MOST_TARGETS = 0.05, 12


def working_residuals(link: Smooth, n_subjects: int) -> tuple[Floats, Floats]:
    """Of each observation, with their weights. Faint features of the response may be the
    predictable ones, so they are evened out."""
    rows = link.rows
    score, information = bounded_working(link.likelihood, rows.y, link.eta)
    weights = rows.summed(information.mean(axis=1)[:, None] * rows.weights[:, None], n_subjects)
    residuals = rows.summed(score * rows.weights[:, None], n_subjects) / (weights + 1e-100)
    weights = weights[:, 0] / weights.mean() + 1e-12
    variances, axes = np.linalg.eigh(covariance(residuals, weights))
    variances, axes = variances[::-1][:_MOST_TARGETS].clip(0), axes[:, ::-1][:, :_MOST_TARGETS]
    evening = np.sqrt(variances + _EVENING * variances.sum() + 1e-100)
    return centred(residuals, weights) @ (axes / evening), weights
