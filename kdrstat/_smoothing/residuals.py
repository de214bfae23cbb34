"""The working residuals of a smooth, as a few columns that a regression can take."""

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import centred, covariance
from kdrstat._smoothing.smooth import Smooth, bounded_working

_WHITENING_RIDGE, _MOST_TARGETS = 0.05, 12


def working_residuals(link: Smooth, n_subjects: int) -> tuple[Floats, Floats]:
    """The principal components (n, k) of the observations' working residuals; and weights (n,).

    The components are partly whitened, since one of small variance may be the predictable one.
    """
    rows = link.rows
    score, information = bounded_working(link.likelihood, rows.y, link.eta)
    weights = rows.summed(information.mean(axis=1)[:, None] * rows.weights[:, None], n_subjects)
    residuals = rows.summed(score * rows.weights[:, None], n_subjects) / (weights + 1e-100)
    weights = weights[:, 0] / weights.mean() + 1e-12
    variances, axes = np.linalg.eigh(covariance(residuals, weights))
    variances, axes = variances[::-1][:_MOST_TARGETS].clip(0), axes[:, ::-1][:, :_MOST_TARGETS]
    scales = np.sqrt(variances + _WHITENING_RIDGE * variances.sum() + 1e-100)
    return centred(residuals, weights) @ (axes / scales), weights
