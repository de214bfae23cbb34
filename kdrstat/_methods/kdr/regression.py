"""The kernel regression of response features on a projection of the predictors."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kdrstat._methods.records import Observations
from kdrstat._numerics.arrays import Floats, Ints, one_hot
from kdrstat._numerics.landmarks import choose_landmarks
from kdrstat._numerics.ridge import ExactRidge, LandmarkRidge, Ridge

_CLASS_NOISE_FLOOR = 0.6


class Projection(NamedTuple):
    """A Gaussian kernel with a width along each of d orthonormal axes, and its ridge."""

    axes: Floats
    widths: Floats
    regularization: float

    @property
    def matrix(self) -> Floats:
        return self.axes / self.widths

    def without_last_axis(self) -> "Projection":
        return Projection(self.axes[:, :-1], self.widths[:-1], self.regularization)


def group_offsets(groups: Ints, n_groups: int | None = None) -> Floats:
    """Coordinates that put rows of different groups one kernel width apart."""
    return one_hot(groups, n_groups) / np.sqrt(2)


def group_coordinates(data: Observations) -> Floats:
    return np.empty((len(data), 0)) if data.groups is None else group_offsets(data.groups)


@dataclass(frozen=True)
class Regression:
    x: Floats  # (n, p) centred, in the space where the axes are orthonormal
    targets: Floats  # (n, r) centred; their Gram matrix is the response kernel
    weights: Floats
    offsets: Floats  # (n, g) coordinates that the kernel sees unreduced
    solver: str = "auto"
    precision: float = 1e-2  # the largest kernel residual that the landmarks may leave
    noise_floor: float = 0.0  # added to the residual sum of squares when kernels are tuned

    @property
    def size(self) -> float:
        return float(self.weights.sum())

    @property
    def variation(self) -> float:
        """The targets' sum of squares, which is the value of a regression on nothing."""
        return float(self.weights @ (self.targets**2).sum(axis=1))

    def take(self, rows: Ints) -> "Regression":
        return replace(
            self,
            x=self.x[rows],
            targets=self.targets[rows],
            weights=self.weights[rows],
            offsets=self.offsets[rows],
        )

    def points(self, matrix: Floats) -> Floats:
        z = self.x @ matrix
        return np.hstack([z, self.offsets]) if self.offsets.size else z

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

    def ridge(self, projection: Projection) -> Ridge:
        kernel = projection.matrix, projection.regularization
        return self.solve(*kernel, self.landmarks(*kernel))


def with_noise_floor(regression: Regression, data: Observations) -> Regression:
    """For tuning on classes, which if separable would reward an ever sharper kernel."""
    if data.features is not None or data.y.size:
        return regression
    return replace(regression, noise_floor=_CLASS_NOISE_FLOOR * regression.variation)


def gauss_newton(slopes: Floats, remainder: Floats, weights: Floats) -> Floats:
    """Half the curvature of the regression's value in the (d, k) loadings of the remainder.

    `slopes` (n, r, d) are the fitted functions' derivatives, and `remainder` (n, k) is the part
    of the predictors that the projection does not predict.
    """
    d, k = slopes.shape[2], remainder.shape[1]
    steepness = (slopes.mT @ slopes) * weights[:, None, None]
    matrix = np.empty((d, k, d, k))
    for i in range(d):
        for j in range(i + 1):
            matrix[i, :, j] = matrix[j, :, i] = remainder.T @ (remainder * steepness[:, i, j, None])
    return matrix.reshape(d * k, d * k)
