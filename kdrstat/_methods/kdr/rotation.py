"""The basis of KDR's subspace that puts the most important direction first."""

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._methods.kernel_model import KernelModel
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import covariance
from kdrstat._numerics.ridge import inverse_root
from kdrstat._numerics.subspace import common_axes
from kdrstat._row_caps import ORDERING_ROWS
from kdrstat._smoothing.kernel_regression import Surface

# The variances of the normal laws by which the link is smoothed, and the weight of each.
_SMOOTHINGS = {0.25: 0.5, 0.02: 0.2}


def _smoothed(link: Surface, d: int, variance: float) -> Surface:
    """The link convolved with a normal law in the scores, which widens and lowers its kernel."""
    metric = link.matrix[:d]
    root = inverse_root(np.eye(len(link.matrix)) + 2 * variance * metric.T @ metric)
    return link._replace(
        matrix=link.matrix @ root.T,
        centres=link.centres @ root.T,
        coefficients=link.coefficients * root.diagonal().prod(),
    )


def by_importance(model: KernelModel, data: Observations) -> Floats:
    """A basis (p, d) with uncorrelated scores, in the order of their shares of the signal.

    Let the link's slopes have the mean m, and the covariance C after smoothing. For a line or a
    parabola, mm' + C / 2 is the link's variance along each direction, so its axes are sought. Where
    two of those variances are alike, the axes of a less smoothed C settle the directions.
    """
    matrix, d = model.scoring.matrix, model.scoring.matrix.shape[1]
    if d == 1:
        return matrix
    data = data.subsample(ORDERING_ROWS)
    model = model.in_response_units(data)
    rows, scores = model.family.rows(data, model.group_points), model.scoring(data.x)
    root = np.linalg.cholesky(covariance(scores, data.weights) + 1e-14 * np.eye(d))
    matrices: list[Floats] = []
    for variance, weight in _SMOOTHINGS.items():
        slopes = _smoothed(model.link, d, variance).with_slopes(rows.points(scores), d)[1] @ root
        means = np.average(slopes, axis=0, weights=rows.weights)
        spread = np.average((slopes - means).mT @ (slopes - means), axis=0, weights=rows.weights)
        matrices.append(weight * spread + (0 if matrices else means.T @ means))
    axes = np.linalg.solve(root.T, common_axes(np.array(matrices)))
    return matrix @ axes[:, np.argsort(-model.signal_shares(data, axes), kind="stable")]
