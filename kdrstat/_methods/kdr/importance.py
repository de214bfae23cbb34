"""The basis of KDR's subspace that puts the most important direction first."""

import numpy as np

from kdrstat._numerics.arrays import Floats, row_blocks
from kdrstat._numerics.gaussian import gaussian_gram
from kdrstat._numerics.moments import covariance
from kdrstat._numerics.ridge import Ridge, expansion_slopes, inverse_root
from kdrstat._numerics.threads import block_sums
from kdrstat._smoothing.minimize import Minimum
from kdrstat._smoothing.model import KernelModel
from kdrstat._smoothing.regression import Regression

_MOST_ROWS = 30_000
# In standard deviations of the scores. A few odd rows can make the fit steep along a direction
# that matters to no other. Smoothing removes that, and leaves lines and parabolas as they are.
_SMOOTHING = 0.5
# It would also remove a true ripple, which must still come before a direction of no effect.
_UNSMOOTHED_SHARE = 0.02


def _slope_products(ridge: Ridge, blur: Floats) -> Floats:
    """Of the fit convolved with a normal law of this covariance, which only widens its kernel."""
    d, widening = len(blur), np.eye(ridge.z.shape[1])
    widening[:d, :d] = inverse_root(np.eye(d) + 2 * blur)
    z, centres = ridge.z @ widening.T, ridge.centres @ widening.T

    def on_block(rows: slice) -> list[Floats]:
        k = gaussian_gram(z[rows], centres)
        slopes = expansion_slopes(k, z[rows], centres, ridge.coefficients) @ widening[:, :d]
        flat = (slopes * np.sqrt(ridge.weights[rows])[:, None, None]).reshape(-1, d)
        return [flat.T @ flat]

    return block_sums(on_block, row_blocks(len(z), 1024))[0]


def by_importance(model: KernelModel, regression: Regression, end: Minimum) -> Floats:
    """With uncorrelated scores, ordered by the mean squared slope of the smoothed fit."""
    kernel, d = end.kernel, len(end.kernel.widths)
    if d == 1:
        return model.scaling.matrix @ kernel.matrix
    part = regression.subsample(_MOST_ROWS)
    ridge = end.ridge if part is regression else part.ridge(kernel)
    spread = covariance(regression.x @ kernel.matrix, regression.weights)
    root = np.linalg.cholesky(spread + 1e-14 * spread.trace() * np.eye(d))
    smooth, raw = (_slope_products(ridge, each**2 * spread) for each in (_SMOOTHING, 0))
    turn = np.linalg.eigh(root.T @ (smooth + _UNSMOOTHED_SHARE * raw) @ root)[1]
    return model.scaling.matrix @ kernel.matrix @ np.linalg.solve(root.T, turn[:, ::-1])
