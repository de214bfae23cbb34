"""The basis of KDR's subspace that puts the most important direction first."""

import numpy as np

from kdrstat._numerics.arrays import Floats, evenly_spaced
from kdrstat._numerics.ridge import Ridge
from kdrstat._smoothing.minimize import Minimum
from kdrstat._smoothing.model import KernelModel
from kdrstat._smoothing.regression import Regression

_SLOPE_ROWS, _EFFECT_ROWS = 30_000, 500
# The three-point Gauss-Hermite rule, with its nodes as quantiles.
_LEVELS, _SHARES = (0.0416, 0.5, 0.9584), np.array([1, 4, 1]) / 6


def _effects(ridge: Ridge, moves: Floats) -> Floats:
    """The mean variance of the fitted values as one score runs over its quantiles.

    Each row of `moves` is a score's step in the kernel's coordinates. Slopes would not do: a few
    odd rows can make the fit steep along a direction that matters to no other.
    """
    rows, d = evenly_spaced(len(ridge.z), _EFFECT_ROWS), len(moves)
    z, weights, effects = ridge.z[rows], ridge.weights[rows], np.zeros(d)
    for j, score in enumerate(np.linalg.solve(moves.T, z[:, :d].T)):
        places = np.quantile(score, _LEVELS, weights=weights, method="inverted_cdf")
        move = np.pad(moves[j], (0, z.shape[1] - d))
        fitted = np.array([ridge.predict(z + np.outer(place - score, move)) for place in places])
        gaps = fitted - np.tensordot(_SHARES, fitted, 1)
        effects[j] = _SHARES @ (gaps**2).sum(axis=2) @ weights
    return effects


def by_importance(model: KernelModel, regression: Regression, end: Minimum) -> Floats:
    """The principal axes of the slopes, with uncorrelated scores and the largest effect first."""
    kernel, d = end.kernel, len(end.kernel.widths)
    part = regression.subsample(_SLOPE_ROWS)
    ridge = end.ridge if part is regression else part.ridge(kernel)
    slopes = (ridge.slopes()[:, :, :d] * np.sqrt(ridge.weights)[:, None, None]).reshape(-1, d)
    scores = regression.x @ kernel.matrix
    mean = regression.weights @ scores / regression.size
    spread = scores.T @ (scores * regression.weights[:, None]) / regression.size - np.outer(
        mean, mean
    )
    root = np.linalg.cholesky(spread + 1e-14 * spread.trace() * np.eye(d))
    turn = np.linalg.eigh(root.T @ (slopes.T @ slopes) @ root)[1][:, ::-1]
    if d > 1:
        turn = turn[:, np.argsort(-_effects(ridge, turn.T @ root.T), kind="stable")]
    return model.scaling.matrix @ kernel.matrix @ np.linalg.solve(root.T, turn)
