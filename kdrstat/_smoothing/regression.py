"""The kernel regression of response features on a projection of the predictors."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints, one_hot
from kdrstat._numerics.landmarks import choose_landmarks
from kdrstat._numerics.ridge import ExactRidge, LandmarkRidge, Ridge
from kdrstat._sample.design import Draw, SamplingDesign
from kdrstat._sample.observations import Observations

# Group k lies this far along axis k, which puts every two groups one kernel width apart.
GROUP_SPACING = 0.5**0.5
# The kernel that tuning starts from: its width in standard deviations, and n times its eps.
WIDE, PENALTY = 2.0, 0.3


class KernelParameters(NamedTuple):
    """A Gaussian kernel with a width along each of d orthonormal axes, and the two penalties."""

    axes: Floats
    widths: Floats
    regularization: float
    shrinkage: float = 0.0  # times the loadings' squared length, relative to the null value

    @property
    def matrix(self) -> Floats:
        return self.axes / self.widths

    def as_numbers(self) -> dict[str, float]:
        names = ["bandwidth", *(f"bandwidth_{j + 1}" for j in range(1, len(self.widths)))]
        widths = dict(zip(names, self.widths.tolist(), strict=True))
        return widths | {
            "regularization": float(self.regularization),
            "shrinkage": float(self.shrinkage),
        }

    def without_last_axis(self) -> "KernelParameters":
        return self._replace(axes=self.axes[:, :-1], widths=self.widths[:-1])


def group_coordinates(data: Observations, spacing: float | None = None) -> Floats:
    if data.groups is None:
        return np.empty((len(data), 0))
    return one_hot(data.groups) * (spacing or GROUP_SPACING)


@dataclass(frozen=True)
class Regression:
    x: Floats  # (n, p) centred, in the space where the axes are orthonormal
    targets: Floats  # (n, r) centred; their Gram matrix is the response kernel
    design: SamplingDesign
    covariates: Floats  # (n, g) coordinates that the kernel sees unreduced
    solver: str = "auto"
    precision: float = 1e-2  # the largest kernel residual that the landmarks may leave
    noise_floor: float = 0.0  # added to the residual sum of squares when kernels are tuned
    loading_lengths: Floats | None = None  # squared, of each column's standardised loadings
    lasso: float = 0.0  # if the penalty stands for a lasso's, its share of the curvature

    @property
    def weights(self) -> Floats:
        return self.design.weights

    @cached_property
    def size(self) -> float:
        return self.design.size

    @property
    def squared_lengths(self) -> Floats:
        return np.ones(self.x.shape[1]) if self.loading_lengths is None else self.loading_lengths

    def squared_length(self, axes: Floats) -> float:
        """The sum of the squares of these axes' standardised loadings."""
        return float(self.squared_lengths @ (axes**2).sum(axis=1))

    @cached_property
    def variation(self) -> float:
        """The targets' sum of squares, which is the value of a regression on nothing."""
        return float(self.weights @ (self.targets**2).sum(axis=1))

    def drawn(self, draw: Draw | None) -> "Regression":
        if draw is None:
            return self
        rows, design = draw
        return replace(
            self,
            x=self.x[rows],
            targets=self.targets[rows],
            design=design,
            covariates=self.covariates[rows],
        )

    def take(self, rows: Ints) -> "Regression":
        return self.drawn(Draw(rows, self.design.take(rows)))

    def subsample(self, n_rows: int) -> "Regression":
        return self.drawn(self.design.subsample(n_rows))

    def points(self, matrix: Floats) -> Floats:
        z = self.x @ matrix
        return np.hstack([z, self.covariates]) if self.covariates.size else z

    def landmarks(self, matrix: Floats, regularization: float) -> Ints | None:
        """The rows that carry the low-rank factor, or None where the exact solver is used."""
        if self.solver == "exact":
            return None
        # What the factor leaves out must be small beside the ridge.
        tolerance = min(self.precision, max(1e-7, 5 * self.precision * self.size * regularization))
        rows = choose_landmarks(self.points(matrix), tolerance)
        return None if self.solver == "auto" and len(rows) > 0.55 * len(self.x) else rows

    def solve(self, matrix: Floats, regularization: float, landmarks: Ints | None) -> Ridge:
        z, penalty = self.points(matrix), self.size * regularization
        if landmarks is None:
            return ExactRidge(z, self.targets, self.weights, penalty)
        return LandmarkRidge(z, self.targets, self.weights, penalty, landmarks)

    def ridge(self, kernel: KernelParameters) -> Ridge:
        settings = kernel.matrix, kernel.regularization
        return self.solve(*settings, self.landmarks(*settings))


def with_noise_floor(regression: Regression, data: Observations) -> Regression:
    return replace(regression, noise_floor=data.response.noise_floor * regression.variation)


def gauss_newton(slopes: Floats, remainder: Floats, weights: Floats) -> Floats:
    """Half the curvature of the regression's value in the (d, k) loadings of the remainder.

    `slopes` (n, r, d) are the fitted functions' derivatives, and `remainder` (n, k) is the part
    of the predictors that the scores do not predict.
    """
    d, k = slopes.shape[2], remainder.shape[1]
    steepness = (slopes.mT @ slopes) * weights[:, None, None]
    matrix = np.empty((d, k, d, k))
    for i in range(d):
        for j in range(i + 1):
            matrix[i, :, j] = matrix[j, :, i] = remainder.T @ (remainder * steepness[:, i, j, None])
    return matrix.reshape(d * k, d * k)
