"""The regression near its fit: how the subspace and the scores move with each row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import mean, standard_deviations
from kdrstat._numerics.ridge import Ridge
from kdrstat._numerics.subspace import complement
from kdrstat._smoothing.regression import KernelParameters, Regression, gauss_newton

# A row keeps at least this share of its residual, however strongly it draws the fit to itself.
LEAST_RESIDUAL_SHARE = 0.05
# Beyond so many standard deviations of the scores, a linear step says nothing.
_LARGEST_SHIFT = 2.0


def axis_slopes(ridge: Ridge, kernel: KernelParameters) -> Floats:
    """Of each fitted function at each row, per unit of each axis; (n, r, d)."""
    return ridge.slopes()[:, :, : len(kernel.widths)] / kernel.widths


def along_slopes(slopes: Floats, residuals: Floats) -> Floats:
    """Each row's residuals (n, r), as the move of its scores (n, d) that they ask for."""
    return np.einsum("nrd,nr->nd", slopes, residuals)


def effective_features(slopes: Floats, residuals: Floats, weights: Floats) -> float:
    """The total noise variance over that along the slopes: how many observations a row is worth."""
    along = weights @ (along_slopes(slopes, residuals) ** 2).sum(axis=1)
    steepness = weights @ (slopes**2).sum(axis=(1, 2))
    total = mean((residuals**2).sum(axis=1), weights)
    return float(np.clip(total * steepness / (along + 1e-300), 1e-3, slopes.shape[1]))


@dataclass(frozen=True)
class Linearization:
    """With tangent coordinates t (d, k), axis j moves by `outside @ t[j]`."""

    regression: Regression
    kernel: KernelParameters
    ridge: Ridge
    outside: Floats  # (p, k) orthonormal, and orthogonal to the axes

    @classmethod
    def at(cls, regression: Regression, kernel: KernelParameters) -> "Linearization":
        return cls(regression, kernel, regression.ridge(kernel), complement(kernel.axes))

    @cached_property
    def remainder(self) -> Floats:
        """The predictors along `outside`, less what the scores predict; (n, k)."""
        return self.ridge.residualize(self.regression.x @ self.outside)

    @cached_property
    def slopes(self) -> Floats:
        return axis_slopes(self.ridge, self.kernel)

    @cached_property
    def residuals(self) -> Floats:
        return self.ridge.residualize(self.regression.targets)

    @cached_property
    def curvature(self) -> Floats:
        """Half the Gauss-Newton matrix of the regression's value; (d k, d k)."""
        return gauss_newton(self.slopes, self.remainder, self.regression.weights)

    def left_out_shifts(self, root: Floats, moved: Ridge | None = None) -> Floats:
        """How each row's scores (n, d) change when the axes are fitted without it.

        `root @ root.T` inverts the penalised curvature. `moved` is the regression after a step.
        """
        ridge, slopes, residuals = self.ridge, self.slopes, self.residuals
        d = slopes.shape[2]
        if moved is not None:
            ridge, residuals = moved, moved.residualize(moved.targets)
        pulls = along_slopes(
            slopes if moved is None else axis_slopes(moved, self.kernel), residuals
        )
        spread = (self.remainder @ root.reshape(d, self.outside.shape[1], len(root))).swapaxes(0, 1)
        covariances = spread @ spread.mT * ridge.weights[:, None, None]
        hats = slopes.mT @ slopes @ covariances
        room = np.maximum(1 - ridge.leverages, LEAST_RESIDUAL_SHARE)[:, None, None]
        # The norm bounds the eigenvalues, which after a step can pass what is left.
        largest = np.sqrt(np.einsum("nab,nba->n", hats, hats).clip(1e-300))[:, None, None]
        damping = np.minimum(1, (1 - LEAST_RESIDUAL_SHARE) * room / largest)
        left_out = np.linalg.solve(room * np.eye(d) - damping * hats, pulls[:, :, None])
        shifts = -(damping * covariances @ left_out)[:, :, 0]
        units = standard_deviations(self.regression.x @ self.kernel.axes, ridge.weights) + 1e-100
        lengths = np.linalg.norm(shifts / units, axis=1, keepdims=True)
        return shifts / np.maximum(1, lengths / _LARGEST_SHIFT)
