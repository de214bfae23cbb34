"""How the fitted subspace moves with each row."""

from typing import NamedTuple

import numpy as np

from kdrstat._methods.kdr.regression import Projection, Regression, gauss_newton
from kdrstat._methods.kdr.response import information
from kdrstat._numerics.arrays import Floats, row_products
from kdrstat._numerics.subspace import complement

# The information at which the true variance is twice the sandwich's, as found by simulation.
# A response kernel that is learned together with the axes can fit far more noise.
_DOUBLING_INFORMATION = {False: 10.0, True: 50.0}


class Linearization(NamedTuple):
    """The regression near its fit. Axis j tilts by `outside @ t[j]`, for a (d, k) array t."""

    outside: Floats  # (p, k) orthonormal, and orthogonal to the axes
    remainder: Floats  # (n, k) the predictors along `outside`, less what the projection predicts
    slopes: Floats  # (n, r, d) per unit of each axis
    residuals: Floats  # (n, r)
    leverages: Floats
    inverse_curvature: Floats  # (d k, d k)
    optimism: float  # the factor on the variance, for the noise that a weak fit took for signal

    def scores(self, residuals: Floats) -> Floats:
        """Each row's pull on t; (n, d k)."""
        pulls = np.einsum("nrd,nr->nd", self.slopes, residuals)
        return row_products(pulls, self.remainder)


def linearize(regression: Regression, projection: Projection, learned: bool) -> Linearization:
    """`learned` says that the response kernel was tuned on these rows."""
    ridge, outside = regression.ridge(projection), complement(projection.axes)
    remainder = ridge.residualize(regression.x @ outside)
    slopes = ridge.slopes()[:, :, : len(projection.widths)] / projection.widths
    curvature = gauss_newton(slopes, remainder, regression.weights)
    # An axis without slope, or more predictors than rows, leaves the curvature singular.
    floor = 1e-10 * curvature.diagonal().max(initial=0) + 1e-100
    inverse = np.linalg.inv(curvature + floor * np.eye(len(curvature)))
    residuals = ridge.residualize(regression.targets)
    weakness = _DOUBLING_INFORMATION[learned] / max(information(ridge, regression.targets), 1)
    return Linearization(
        outside, remainder, slopes, residuals, ridge.leverages, inverse, 1 + weakness**2
    )


def total_variance(regression: Regression, projection: Projection, learned: bool) -> float:
    """The trace of the sandwich covariance of the axes' tilts."""
    local = linearize(regression, projection, learned)
    residuals = local.residuals / np.sqrt(np.maximum(1 - local.leverages, 1e-8))[:, None]
    influence = local.scores(residuals) @ local.inverse_curvature
    return local.optimism * float(regression.weights @ (influence**2).sum(axis=1))
