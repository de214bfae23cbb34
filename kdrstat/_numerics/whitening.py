"""Affine maps that put the predictors on a common scale."""

from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats, by_blocks
from kdrstat._numerics.moments import centred, covariance, mean, standard_deviations

_NEGLIGIBLE_VARIANCE = 1e-13


class Affine(NamedTuple):
    centre: Floats
    matrix: Floats

    def __call__(self, x: Floats) -> Floats:
        return by_blocks(
            lambda rows: (x[rows] - self.centre) @ self.matrix, x, self.matrix.shape[1]
        )


def principal_axes(x: Floats, weights: Floats, scales: Floats) -> tuple[Floats, Floats]:
    """The variances (k,) and axes (p, k) of x / scales, without those that do not vary."""
    if x.shape[1] > len(x):
        rows = centred(x, weights) / scales * np.sqrt(weights / weights.sum())[:, None]
        axes, roots, _ = np.linalg.svd(rows.T, full_matrices=False)
        variances = roots**2
    else:
        variances, axes = np.linalg.eigh(covariance(x, weights) / np.outer(scales, scales))
    varying = variances > _NEGLIGIBLE_VARIANCE * variances.max(initial=0)
    return variances[varying], axes[:, varying]


def column_scales(x: Floats, weights: Floats) -> Floats:
    """Standard deviations; infinite for a column that is constant, as it can be in a fold."""
    scales = standard_deviations(x, weights)
    return np.where(scales > 1e-14 * np.abs(x[0]), scales, np.inf)


def bandwidth_units(x: Floats, weights: Floats, standardize: bool) -> Floats:
    """The units of a width that the user gives: standard deviations as R computes them, or 1."""
    if not standardize:
        return np.ones(x.shape[1])
    return column_scales(x, weights) * np.sqrt(weights.sum() / (weights.sum() - 1))


def whitening(x: Floats, weights: Floats, shrinkage: float = 0.0) -> Affine:
    """Uncorrelated columns, of variance 1 if the correlations are not shrunk towards 0."""
    scales = column_scales(x, weights)
    variances, axes = principal_axes(x, weights, scales)
    spread = np.sqrt((1 - shrinkage) * variances + shrinkage)
    return Affine(mean(x, weights), axes / spread / scales[:, None])
