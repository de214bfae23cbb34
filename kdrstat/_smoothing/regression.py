"""The kernel regression of response features on a projection of the predictors."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints, one_hot
from kdrstat._numerics.landmarks import choose_landmarks
from kdrstat._numerics.ridge import ExactRidge, LandmarkRidge, Landmarks, Ridge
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
    covariate_widths: Floats | None = None  # of each term right of the bar; None until tuned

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

    def carried(
        self, share: float, regularization: float | None, shrinkage: float | None
    ) -> "KernelParameters":
        """From this share of the rows to all of them, but for the values that the user fixed.

        The regularization falls as n^(-1/2), the edge of what the theory covers. The prior stays
        as it is, so its weight beside the rows falls as 1 / n.
        """
        return self._replace(
            regularization=self.regularization * (1 if regularization else share**0.5),
            shrinkage=self.shrinkage * share if shrinkage is None else shrinkage,
        )

    def without_last_axis(self) -> "KernelParameters":
        return self._replace(axes=self.axes[:, :-1], widths=self.widths[:-1])

    def on_scores(self) -> "KernelParameters":
        """The same kernel, for a regression whose x holds the scores on its axes."""
        return self._replace(axes=np.eye(len(self.widths)), shrinkage=0.0)


class Covariates(NamedTuple):
    """Coordinates that the kernel sees unreduced: of the groups, and then right of the bar."""

    values: Floats  # (n, g)
    members: Floats  # (g, t) marks the columns that share each tuned width

    @classmethod
    def of(
        cls, data: Observations, spacing: float = GROUP_SPACING, n_groups: int | None = None
    ) -> "Covariates":
        groups = data.x[:, :0] if data.groups is None else one_hot(data.groups, n_groups) * spacing
        members = one_hot(data.given.terms) if data.given else np.empty((0, 0))
        members = np.vstack([np.zeros((groups.shape[1], members.shape[1])), members])
        return cls(np.hstack([groups, data.given_values]), members)

    def take(self, rows: Ints | np.ndarray) -> "Covariates":
        return Covariates(self.values[rows], self.members)

    def widths(self, tuned: Floats | None) -> Floats:
        return np.full(self.members.shape[1], WIDE) if tuned is None else tuned

    def scales(self, widths: Floats | None) -> Floats:
        return np.exp(-self.members @ np.log(self.widths(widths)))


@dataclass(frozen=True)
class Regression:
    x: Floats  # (n, p) centred, in the space where the axes are orthonormal
    targets: Floats  # (n, r) centred; their Gram matrix is the response kernel
    design: SamplingDesign
    covariates: Covariates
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
            covariates=self.covariates.take(rows),
        )

    def take(self, rows: Ints) -> "Regression":
        return self.drawn(Draw(rows, self.design.take(rows)))

    def subsample(self, n_rows: int) -> "Regression":
        return self.drawn(self.design.subsample(n_rows))

    def points(self, matrix: Floats, covariate_widths: Floats | None = None) -> Floats:
        z, given = self.x @ matrix, self.covariates
        if not given.values.size:
            return z
        return np.hstack([z, given.values * given.scales(covariate_widths)])

    def landmarks(self, points: Floats, regularization: float) -> Ints | None:
        """The rows that carry the low-rank factor, or None where the exact solver is used."""
        if self.solver == "exact":
            return None
        # What the factor leaves out must be small beside the ridge.
        tolerance = min(self.precision, max(1e-7, 5 * self.precision * self.size * regularization))
        rows = choose_landmarks(points, tolerance)
        return None if self.solver == "auto" and len(rows) > 0.55 * len(self.x) else rows

    def solve(self, points: Floats, regularization: float, landmarks: Landmarks | None) -> Ridge:
        penalty = self.size * regularization
        if landmarks is None:
            return ExactRidge(points, self.targets, self.weights, penalty)
        return LandmarkRidge(points, self.targets, self.weights, penalty, landmarks)

    def ridge(self, kernel: KernelParameters) -> Ridge:
        settings = self.points(kernel.matrix, kernel.covariate_widths), kernel.regularization
        return self.solve(*settings, self.landmarks(*settings))

    def on_covariates(self, kernel: KernelParameters | None = None) -> Ridge | None:
        """The regression without x, if anything is left to regress on."""
        if not self.covariates.values.size:
            return None
        none = KernelParameters(self.x[:0].T, np.empty(0), PENALTY / self.size)
        return self.ridge(kernel._replace(axes=none.axes, widths=none.widths) if kernel else none)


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
