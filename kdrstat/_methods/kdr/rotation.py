"""The basis of KDR's subspace that puts the most important direction first."""

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._methods.kernel_model import KernelModel
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import covariance
from kdrstat._numerics.ridge import inverse_root
from kdrstat._row_caps import ORDERING_ROWS
from kdrstat._smoothing.kernel_regression import Surface

# In standard deviations of the scores. A few odd rows can make the fit steep along a direction
# that matters to no other. Smoothing removes that, and leaves lines and parabolas as they are.
_SMOOTHING = 0.5
# Smoothing would also remove a true oscillation, which must still rank above a direction of no
# effect. So the slopes of the unsmoothed link count with this weight.
_UNSMOOTHED_SHARE = 0.02


def _smoothed(link: Surface, d: int) -> Surface:
    """The link convolved with a normal law in the scores, which widens and lowers its kernel."""
    metric = link.matrix[:d]
    root = inverse_root(np.eye(len(link.matrix)) + 2 * _SMOOTHING**2 * metric.T @ metric)
    return link._replace(
        matrix=link.matrix @ root.T,
        centres=link.centres @ root.T,
        coefficients=link.coefficients * root.diagonal().prod(),
    )


def by_importance(model: KernelModel, data: Observations) -> Floats:
    """A basis (p, d) with uncorrelated scores, in the order of their shares of the signal.

    Its directions are the principal axes of mm' + C / 2, where the link's slopes have the mean m
    and the covariance C. For a line or a parabola in normal scores, that is the link's variance.
    """
    matrix, d = model.scoring.matrix, model.scoring.matrix.shape[1]
    if d == 1:
        return matrix
    data = data.subsample(ORDERING_ROWS)
    rows, scores = model.family.rows(data, model.group_points), model.scoring(data.x)
    products = np.zeros((d, d))
    for share, link in (1, _smoothed(model.link, d)), (_UNSMOOTHED_SHARE, model.link):
        slopes = link.with_slopes(rows.points(scores), d)[1]
        means = np.tensordot(rows.weights, slopes, 1)
        products += share * np.tensordot(rows.weights, slopes.mT @ slopes, 1)
        products += share * means.T @ means / rows.weights.sum()
    root = np.linalg.cholesky(covariance(scores, data.weights) + 1e-14 * np.eye(d))
    axes = np.linalg.solve(root.T, np.linalg.eigh(root.T @ products @ root)[1][:, ::-1])
    return matrix @ axes[:, np.argsort(-model.signal_shares(data, axes), kind="stable")]
