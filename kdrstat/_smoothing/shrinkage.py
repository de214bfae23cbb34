"""The penalty on the loadings as a normal prior, with a precision chosen by marginal likelihood."""

from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.ridge import inverse_root
from kdrstat._smoothing.linearization import Linearization, along_slopes, effective_features

# Relative to the value that lets the penalty match the curvature of a standardised predictor.
_CANDIDATES = 10.0 ** np.arange(-8, 3, 0.125)[:, None]
# The ridge part of an elastic net, roughly, as a share of its whole penalty.
_LASSO_CURVATURE = 0.02


class Posterior(NamedTuple):
    shrinkage: float
    n_loadings: float  # the effective number that the rows determine
    root: Floats  # R with RR' the inverse of the penalised curvature
    influence_root: Floats  # the same, without a lasso's penalty, which bends nothing


def _tuned_precision(
    local: Linearization, curvatures: Floats, pulls: Floats, at_mode: float, least_norm: float
) -> float:
    """The linearised regression is a ridge regression, with a marginal likelihood in closed form.

    In coordinates whose prior is standard, it has these curvatures and pulls at the prior's mode,
    where its value is `at_mode` and the loadings' squared length `least_norm`.
    """
    regression, axes = local.regression, local.kernel.axes
    d, weights = axes.shape[1], regression.weights
    steepness = weights @ (local.slopes**2).sum(axis=(1, 2)) / d + 1e-100
    precisions = steepness * _CANDIDATES
    explained = (pulls**2 / (curvatures + precisions)).sum(axis=1)
    values = np.maximum(at_mode - explained, 1e-9 * at_mode) + precisions[:, 0] * least_norm
    # The d^2 coordinates that only rescale the scores are fitted too, by the kernel.
    within = d**2 * np.log1p(d / regression.squared_length(axes) / _CANDIDATES[:, 0])
    occam = np.log1p(curvatures / precisions).sum(axis=1) + within
    size = (regression.size - 1) * effective_features(local.slopes, local.residuals, weights)
    return float(precisions[np.argmin(size * np.log(values + 1e-300) + occam), 0])


def posterior(local: Linearization, shrinkage: float | None) -> Posterior:
    """Of the tangent coordinates, at this shrinkage or at the most likely one."""
    regression, axes = local.regression, local.kernel.axes
    (_, k), d = local.outside.shape, axes.shape[1]
    if not k:
        return Posterior(shrinkage or 0.0, 0.0, np.empty((0, 0)), np.empty((0, 0)))
    weighted = local.outside.T * regression.squared_lengths
    prior_root = inverse_root(weighted @ local.outside)
    blocks = prior_root @ local.curvature.reshape(d, k, d, k).swapaxes(1, 2) @ prior_root.T
    curvatures, turn = np.linalg.eigh(blocks.swapaxes(1, 2).reshape(d * k, d * k))
    curvatures = curvatures.clip(0)
    if shrinkage is None and regression.lasso:
        outer = np.tensordot(regression.weights, local.slopes.mT @ local.slopes, 1)
        shrinkage = regression.lasso * np.linalg.eigvalsh(outer)[-1] / regression.variation
    elif shrinkage is None:
        moves = along_slopes(local.slopes, local.residuals) * regression.weights[:, None]
        gradient = turn.T @ (moves.T @ local.remainder @ prior_root.T).ravel()
        mode = -turn.T @ (prior_root @ weighted @ axes).T.ravel()
        at_mode = local.ridge.value - 2 * gradient @ mode + curvatures @ mode**2
        least_norm = max(regression.squared_length(axes) - mode @ mode, 0)
        pulls = gradient - curvatures * mode
        precision = _tuned_precision(local, curvatures, pulls, at_mode, least_norm)
        shrinkage = precision / regression.variation
    # An axis without slope, or more predictors than rows, leaves the curvature singular.
    floor, precision = 1e-13 * curvatures[-1] + 1e-100, shrinkage * regression.variation
    turned = (prior_root.T @ turn.reshape(d, k, d * k)).reshape(d * k, d * k)
    totals = curvatures + precision + floor
    bent = curvatures + _LASSO_CURVATURE * precision + floor if regression.lasso else totals
    n_loadings = float((curvatures / bent).sum())
    return Posterior(shrinkage, n_loadings, turned / np.sqrt(totals), turned / np.sqrt(bent))
