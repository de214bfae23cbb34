"""The contrast and the marginal likelihood, as functions of a chart's coordinates.

Both are on the scale of a negative log likelihood, so that a gain of 1/2 is one standard error.
"""

from collections.abc import Callable

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.ridge import Ridge
from kdrstat._smoothing.charts import FixedWidths, FreeMetric
from kdrstat._smoothing.linearization import axis_slopes
from kdrstat._smoothing.regression import KernelParameters, Regression, gauss_newton

TYPICAL_WIDTH, WIDTH_LOG_SD = 3.0, 1.0
TYPICAL_PENALTY, PENALTY_LOG_SD = 0.1, 3.0
LEAST_REGULARIZATION = 1e-8
_CURVATURE_ROWS = 40_000


def kernel_prior(matrix: Floats, penalty: float) -> tuple[float, Floats, float]:
    """Wide log-normal priors, and their derivatives in the matrix and the log of the penalty."""
    left, sharpness, right = np.linalg.svd(matrix, full_matrices=False)
    width_gap = np.log(sharpness * TYPICAL_WIDTH) / WIDTH_LOG_SD
    penalty_gap = np.log(penalty / TYPICAL_PENALTY) / PENALTY_LOG_SD
    on_matrix = (left * (width_gap / WIDTH_LOG_SD / sharpness)) @ right
    return (width_gap @ width_gap + penalty_gap**2) / 2, on_matrix, penalty_gap / PENALTY_LOG_SD


class Contrast:
    """The log of the penalised contrast over orthonormal axes, the kernel and landmarks held."""

    def __init__(self, regression: Regression, start: KernelParameters, near: bool = False) -> None:
        """`near` holds the kernel's centres and its turn within the subspace, for a short descent.

        Moving either gains only by the landmarks' error, which on many rows would bias the axes.
        """
        self.regression, self.start, self.d = regression, start, len(start.widths)
        self.rows, self.shrinkage = regression.size, start.shrinkage
        self.chart = self._chart()
        points = regression.points(start.matrix, start.covariate_widths)
        self.near, rows = near, regression.landmarks(*self._sharpest(points))
        self.landmarks = points[rows] if near and rows is not None else rows
        self.origin = self.latest = regression.solve(points, start.regularization, self.landmarks)

    def _chart(self) -> FixedWidths:
        return FixedWidths(self.start)

    def _sharpest(self, points: Floats) -> tuple[Floats, float]:
        return points, self.start.regularization

    def _regularization(self, point: Floats) -> float:
        return self.start.regularization

    def _covariate_widths(self, point: Floats) -> Floats | None:
        return self.start.covariate_widths

    def _solve(self, point: Floats, matrix: Floats) -> Ridge:
        if point.any():
            points = self.regression.points(matrix, self._covariate_widths(point))
            self.latest = self.regression.solve(points, self._regularization(point), self.landmarks)
            return self.latest
        return self.origin

    def _on_matrix(self, on_points: Floats) -> Floats:
        return self.regression.x.T @ on_points[:, : self.d]

    def _precisions(self) -> Floats:
        return self.shrinkage * self.regression.variation * self.regression.squared_lengths

    def _positive(self, value: float) -> float:
        """On a fold the targets can be constant, and what is left of them is then rounding."""
        return max(value, 1e-13 * self.regression.variation + 1e-100)

    @property
    def first_value(self) -> float:
        penalty = float(self._precisions() @ (self.start.axes**2).sum(axis=1))
        return self._positive(self.origin.value + penalty)

    def __call__(self, point: Floats) -> tuple[float, Callable[[], Floats]]:
        matrix, pullback = self.chart.matrix(point)
        ridge = self._solve(point, matrix)
        axes, widths = matrix * self.start.widths, self.start.widths
        pull = self._precisions()[:, None] * axes
        value = ridge.value + float(np.vdot(axes, pull))

        def gradient() -> Floats:
            return (
                self.rows
                / (2 * value)
                * pullback(self._on_matrix(ridge.gradient()) + 2 * pull * widths)
            )

        return self.rows / 2 * np.log(value), gradient

    def kernel(self, point: Floats) -> KernelParameters:
        kernel = self.chart.kernel(point[: self.chart.size], self._regularization(point))
        return kernel._replace(
            shrinkage=self.shrinkage, covariate_widths=self._covariate_widths(point)
        )

    def curvature(self, stiffness: float = 0.3) -> Floats:
        """Gauss-Newton across the subspace; within it, a guess that the descent corrects."""
        part = self.regression.subsample(_CURVATURE_ROWS)
        ridge = self.origin if part is self.regression else part.ridge(self.start)
        slopes = axis_slopes(ridge, self.start)
        remainder = ridge.residualize(part.x @ self.chart.frame)
        matrix = gauss_newton(slopes, remainder, part.weights)
        frame = self.chart.frame
        matrix *= self.regression.size / part.size
        if self.shrinkage:
            # An axis keeps its length, so only the penalty beyond its own resists a turn.
            own = (self._precisions() @ self.start.axes**2).min()
            excess = (self._precisions() - own).clip(0)
            matrix += np.kron(np.eye(self.d), frame.T @ (excess[:, None] * frame))
        matrix *= self.rows / self.first_value
        floor = np.ones(self.chart.free.shape)
        ratios = np.clip(self.start.widths / self.start.widths[:, None], 1, 10)
        floor[:, : self.d] = stiffness * (ridge.degrees_of_freedom + 2) * ratios**2
        if self.near:
            floor[:, : self.d] = 1e12
        matrix.flat[:: len(matrix) + 1] += floor.ravel()
        free = self.chart.free.ravel()
        return matrix[free][:, free]

    def reach(self) -> Floats:
        return np.full(self.chart.size, 0.7)


class MarginalLikelihood(Contrast):
    """Minus the log marginal likelihood of the targets as Gaussian processes, with its prior.

    After the chart's coordinates come the logs of the covariates' widths, and last that of the
    regularization, unless it is held.
    """

    def __init__(
        self, regression: Regression, start: KernelParameters, widths: bool, regularization: bool
    ) -> None:
        self.free_widths, self.free_regularization = widths, regularization
        self.n_widths = regression.covariates.members.shape[1]
        super().__init__(regression, start._replace(shrinkage=0.0))

    def _chart(self) -> FixedWidths:
        return FreeMetric(self.start) if self.free_widths else FixedWidths(self.start)

    def _sharpest(self, points: Floats) -> tuple[Floats, float]:
        return 1.2 * points, self.start.regularization / 3

    def _covariate_widths(self, point: Floats) -> Floats:
        first = self.regression.covariates.widths(self.start.covariate_widths)
        return first * np.exp(point[self.chart.size :][: self.n_widths])

    def _regularization(self, point: Floats) -> float:
        if not self.free_regularization:
            return self.start.regularization
        return max(LEAST_REGULARIZATION, self.start.regularization * np.exp(point[-1]))

    def __call__(self, point: Floats) -> tuple[float, Callable[[], Floats]]:
        matrix, pullback = self.chart.matrix(point[: self.chart.size])
        ridge = self._solve(point, matrix)
        gaps = np.log(self._covariate_widths(point) / TYPICAL_WIDTH) / WIDTH_LOG_SD
        cost, on_matrix, on_penalty = kernel_prior(matrix, ridge.penalty)
        misfit = self._positive(ridge.value + self.regression.noise_floor)
        scale = self.rows / (2 * misfit)

        def gradient() -> Floats:
            on_points = scale * ridge.gradient(0.5 / scale)
            on_point = pullback(self._on_matrix(on_points) + on_matrix)
            if self.n_widths:
                stretches = (on_points * ridge.z)[:, self.d :].sum(axis=0)
                on_widths = gaps / WIDTH_LOG_SD - stretches @ self.regression.covariates.members
                on_point = np.append(on_point, on_widths)
            if not self.free_regularization:
                return on_point
            slope = scale * ridge.penalty * ridge.roughness - ridge.degrees_of_freedom / 2
            at_floor = self._regularization(point) == LEAST_REGULARIZATION
            return np.append(on_point, 0.0 if at_floor else slope + on_penalty)

        return (self.rows * np.log(misfit) + ridge.complexity + gaps @ gaps) / 2 + cost, gradient

    def curvature(self, stiffness: float = 0.7) -> Floats:
        size = self.chart.size
        others = [stiffness] * self.n_widths + [0.25] * self.free_regularization
        matrix = np.diag([0] * size + others) * (self.origin.degrees_of_freedom + 2)
        if size:
            matrix[:size, :size] = super().curvature(stiffness)
        return matrix

    def reach(self) -> Floats:
        return np.append(super().reach(), [0.7] * self.n_widths + [2.0] * self.free_regularization)
