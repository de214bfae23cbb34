"""The kernel that maximises the marginal likelihood of a working regression."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.descent import Descent, descend
from kdrstat._smoothing.kernel_regression import KernelBasis, LinkPrior, Regression
from kdrstat._smoothing.likelihood import Rows
from kdrstat._smoothing.warps import covariate_warps

# The medians of wide log-normal priors, and the standard deviations of their logarithms. The
# scores have variance 1.
WIDTH, _WIDTH_SPREAD = 3.0, 0.5
VARIANCE, _VARIANCE_SPREAD = 1.0, 2.0
_GREATEST_VARIANCE, _LANDMARK_MARGIN = 1e7, 1.2
# In log likelihood. A step of one standard error gains 1/2.
TOLERANCE = 0.1
_LAST_STEP = 5.0


class HeldParts(NamedTuple):
    """The parts of a kernel that are not tuned."""

    metric: bool = False
    linear: bool = False
    curved: bool = False


def first_kernel(rows: Rows, d: int, width: float = 2.0) -> LinkPrior:
    scales = np.where(rows.members.any(axis=1), 1 / 2, 1.0)
    return LinkPrior(np.eye(d) / width, scales, VARIANCE, VARIANCE, covariate_warps(rows))


class MarginalLikelihood:
    """Minus the log posterior of a kernel's parameters theta, which are 0 at the `start` kernel.

        (S + Regression.complexity) / 2 - log prior

    S is the penalised sum of squares, or `size` times its log if the dispersion is unknown. theta
    has the lower triangle of a matrix that mixes the metric's principal axes, with logarithms on
    its diagonal; then the log factors on the covariates' scales and the two variances.
    """

    def __init__(
        self,
        points: Floats,
        targets: Floats,
        weights: Floats,
        members: Floats,
        start: LinkPrior,
        size: float | None,
    ) -> None:
        """`size` is the number of rows less 1, or None if the dispersion is known to be 1."""
        self.points, self.targets, self.weights, self.size = points, targets, weights, size
        self.axes, self.inverse_widths, _ = np.linalg.svd(start.metric)
        self.start, self.members = start, members
        self.lower = np.tri(len(start.metric), dtype=bool)
        self.n_metric = int(self.lower.sum())
        self.n_parameters = self.n_metric + members.shape[1] + 2
        self._place_landmarks(start, np.zeros(self.n_parameters))
        self._latest: tuple[bytes, Regression] | None = None

    def _place_landmarks(self, kernel: LinkPrior, theta: Floats) -> None:
        """Choose landmarks for a narrower kernel, so that small steps can keep the same ones."""
        narrower = kernel._replace(
            metric=_LANDMARK_MARGIN * kernel.metric,
            scales=_LANDMARK_MARGIN * kernel.scales,
            curved=4 * kernel.curved,
        )
        self.landmarks, self.placed_at = narrower.landmarks(self.points), theta

    def _mixing(self, theta: Floats) -> Floats:
        mixing = np.zeros(self.lower.shape)
        mixing[self.lower] = theta[: self.n_metric]
        np.fill_diagonal(mixing, np.exp(mixing.diagonal()))
        return mixing

    def kernel(self, theta: Floats) -> LinkPrior:
        variances = np.exp(theta[-2:]) * (self.start.linear, self.start.curved)
        linear, curved = np.minimum(variances, _GREATEST_VARIANCE)
        return LinkPrior(
            self.axes @ self._mixing(theta) * self.inverse_widths,
            self.start.scales * np.exp(self.members @ theta[self.n_metric : -2]),
            linear,
            curved,
            self.start.warps,
        )

    def _regression(self, theta: Floats) -> Regression:
        if not self._latest or self._latest[0] != theta.tobytes():
            kernel = self.kernel(theta)
            displacement = theta - self.placed_at
            if (
                displacement[:-2].max(initial=0) > 2 * np.log(_LANDMARK_MARGIN)
                or displacement[-1] > 3
            ):
                self._place_landmarks(kernel, theta)
            features = KernelBasis(self.points, kernel, self.landmarks)
            self._latest = theta.tobytes(), Regression(features, self.weights)
        return self._latest[1]

    def __call__(self, theta: Floats) -> tuple[float, Callable[[], Floats]]:
        regression = self._regression(theta)
        features, d = regression.features, len(self.lower)
        kernel, coefficients = features.kernel, regression.coefficients(self.targets)
        residuals = self.targets - features.values @ coefficients
        misfit = np.vdot(self.weights * residuals, residuals) + features.penalty(coefficients)
        scale = 1.0
        if self.size is not None:
            # On a fold the targets can be constant.
            scale, misfit = self.size / (misfit + 1e-100), self.size * np.log(misfit + 1e-100)
        left, inverse_widths, right = np.linalg.svd(kernel.metric)
        shared = np.log(kernel.scales) @ self.members / self.members.sum(axis=0)
        width_gaps = (np.append(np.log(inverse_widths), shared) + np.log(WIDTH)) / _WIDTH_SPREAD
        variances = np.array([kernel.linear, kernel.curved])
        variance_gaps = np.log(variances / VARIANCE) / _VARIANCE_SPREAD

        def gradient() -> Floats:
            is_tuned = self.members.any(axis=1)
            tuned = np.flatnonzero(np.append(np.ones(d), is_tuned))
            on_matrix, on_variances = regression.gradient(coefficients, residuals, scale, tuned)
            on_widths = width_gaps / _WIDTH_SPREAD
            on_metric = on_matrix[:d, :d] + (left * (on_widths[:d] / inverse_widths)) @ right
            on_mixing = self.axes.T @ on_metric * self.inverse_widths
            np.fill_diagonal(on_mixing, on_mixing.diagonal() * self._mixing(theta).diagonal())
            on_log_scales = on_matrix.diagonal()[d:] * kernel.scales[is_tuned]
            on_scales = on_log_scales @ self.members[is_tuned] + on_widths[d:]
            on_variances = on_variances + variance_gaps / _VARIANCE_SPREAD
            on_variances[(variances == _GREATEST_VARIANCE) & (on_variances < 0)] = 0
            return np.concatenate([on_mixing[self.lower], on_scales, on_variances])

        prior = width_gaps @ width_gaps + variance_gaps @ variance_gaps
        return float(misfit + regression.complexity + prior) / 2, gradient

    def curvatures(self) -> Floats:
        """Rough second derivatives in each coordinate of theta, from which BFGS starts."""
        first = self._regression(np.zeros(self.n_parameters))
        features, freedom = first.features, first.degrees_of_freedom
        linear, curved = freedom[features.linear].sum(), freedom[features.curved].sum()
        ratios = np.clip(self.inverse_widths / self.inverse_widths[:, None], 1, 10)[self.lower]
        on_widths = 0.7 * (curved + 2) * np.append(ratios**2, np.ones(self.members.shape[1]))
        return np.append(on_widths, [0.25 * (linear + 1), 0.25 * (curved + 1)])

    def maximum(self, held: HeldParts, max_steps: int) -> tuple[Regression, Descent]:
        """The regression under the best kernel, and the descent that found it.

        The tolerance is per free width, since each can gain by fitting noise.
        """
        counts = [self.n_metric, self.members.shape[1], 1, 1]
        free = ~np.repeat([held.metric, False, held.linear, held.curved], counts)
        inverse, step_limits = (
            np.diag(free / self.curvatures()),
            np.repeat([0.7, 0.7, 2, 2], counts),
        )
        tolerance = TOLERANCE * max(free[:-2].sum(), 1)
        end = descend(self, inverse, tolerance, max_steps, step_limits, _LAST_STEP)
        return self._regression(end.point), end
