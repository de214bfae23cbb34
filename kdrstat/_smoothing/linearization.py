"""How the fitted subspace moves with each row."""

from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats, row_products
from kdrstat._numerics.subspace import complement
from kdrstat._smoothing.predictability import information
from kdrstat._smoothing.regression import KernelParameters, Regression, gauss_newton

# The information at which the true variance is twice the sandwich's, as found by simulation.
# A response kernel that is learned together with the axes can fit far more noise.
_DOUBLING_INFORMATION = {False: 10.0, True: 50.0}


class Linearization(NamedTuple):
    """The regression near its fit.

    With tangent coordinates t (d, k), axis j moves by `outside @ t[j]`.
    """

    outside: Floats  # (p, k) orthonormal, and orthogonal to the axes
    remainder: Floats  # (n, k) the predictors along `outside`, less what the scores predict
    slopes: Floats  # (n, r, d) per unit of each axis
    residuals: Floats  # (n, r)
    leverages: Floats
    inverse_curvature: Floats  # (d k, d k)
    variance_inflation: (
        float  # the factor on the variance, for the noise that a weak fit took for signal
    )

    def estimating_functions(self, residuals: Floats) -> Floats:
        """Each row's term in the equations for t; (n, d k)."""
        along_axes = np.einsum("nrd,nr->nd", self.slopes, residuals)
        return row_products(along_axes, self.remainder)


def linearize(regression: Regression, kernel: KernelParameters, learned: bool) -> Linearization:
    """`learned` says that the response kernel was tuned on these rows."""
    ridge, outside = regression.ridge(kernel), complement(kernel.axes)
    remainder = ridge.residualize(regression.x @ outside)
    slopes = ridge.slopes()[:, :, : len(kernel.widths)] / kernel.widths
    curvature = gauss_newton(slopes, remainder, regression.weights)
    # An axis without slope, or more predictors than rows, leaves the curvature singular.
    floor = 1e-10 * curvature.diagonal().max(initial=0) + 1e-100
    inverse = np.linalg.inv(curvature + floor * np.eye(len(curvature)))
    residuals = ridge.residualize(regression.targets)
    weakness = _DOUBLING_INFORMATION[learned] / max(information(ridge, regression.targets), 1)
    return Linearization(
        outside, remainder, slopes, residuals, ridge.leverages, inverse, 1 + weakness**2
    )


def total_variance(regression: Regression, kernel: KernelParameters, learned: bool) -> float:
    """The trace of the sandwich covariance of the tangent coordinates."""
    local = linearize(regression, kernel, learned)
    residuals = local.residuals / np.sqrt(np.maximum(1 - local.leverages, 1e-8))[:, None]
    influence = local.estimating_functions(residuals) @ local.inverse_curvature
    return local.variance_inflation * float(regression.design.variances(influence).sum())
