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
_GREATEST_VARIANCE, _ROOM = 1e7, 1.2
# In log likelihood. A gain of 1/2 is a move of one standard error.
TOLERANCE = 0.1


class HeldParts(NamedTuple):
    """The parts of a kernel that are not tuned."""

    metric: bool = False
    linear: bool = False
    curved: bool = False


def first_kernel(rows: Rows, d: int, width: float = 2.0) -> LinkPrior:
    scales = np.where(rows.members.any(axis=1), 1 / 2, 1.0)
    return LinkPrior(np.eye(d) / width, scales, VARIANCE, VARIANCE, covariate_warps(rows))


class MarginalLikelihood:
    """Minus its logarithm and that of the prior, as a function of a move from one kernel.

    The move's coordinates are the lower triangle of a matrix that mixes the metric's principal
    axes, with logarithms on its diagonal; then logarithms of the covariates' scales and of the
    two variances.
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
        """`size` is the number of rows if the dispersion is unknown, and None if it is 1."""
        self.points, self.targets, self.weights, self.size = points, targets, weights, size
        self.axes, self.sharpness, _ = np.linalg.svd(start.metric)
        self.start, self.members = start, members
        self.lower = np.tri(len(start.metric), dtype=bool)
        self.n_metric = int(self.lower.sum())
        self.n_moves = self.n_metric + members.shape[1] + 2
        self._place_landmarks(start, np.zeros(self.n_moves))
        self._latest: tuple[bytes, Regression] | None = None

    def _place_landmarks(self, kernel: LinkPrior, move: Floats) -> None:
        """For a slightly narrower kernel, so they can stay put and keep the objective smooth."""
        sharper = kernel._replace(
            metric=_ROOM * kernel.metric, scales=_ROOM * kernel.scales, curved=4 * kernel.curved
        )
        self.landmarks, self.placed_at = sharper.landmarks(self.points), move

    def _mixing(self, move: Floats) -> Floats:
        mixing = np.zeros(self.lower.shape)
        mixing[self.lower] = move[: self.n_metric]
        np.fill_diagonal(mixing, np.exp(mixing.diagonal()))
        return mixing

    def kernel(self, move: Floats) -> LinkPrior:
        variances = np.exp(move[-2:]) * (self.start.linear, self.start.curved)
        linear, curved = np.minimum(variances, _GREATEST_VARIANCE)
        return LinkPrior(
            self.axes @ self._mixing(move) * self.sharpness,
            self.start.scales * np.exp(self.members @ move[self.n_metric : -2]),
            linear,
            curved,
            self.start.warps,
        )

    def _regression(self, move: Floats) -> Regression:
        if not self._latest or self._latest[0] != move.tobytes():
            kernel = self.kernel(move)
            gone = move - self.placed_at
            if gone[:-2].max(initial=0) > 2 * np.log(_ROOM) or gone[-1] > 3:
                self._place_landmarks(kernel, move)
            features = KernelBasis(self.points, kernel, self.landmarks)
            self._latest = move.tobytes(), Regression(features, self.weights)
        return self._latest[1]

    def __call__(self, move: Floats) -> tuple[float, Callable[[], Floats]]:
        regression = self._regression(move)
        features, d = regression.features, len(self.lower)
        kernel, coefficients = features.kernel, regression.coefficients(self.targets)
        residuals = self.targets - features.values @ coefficients
        misfit = np.vdot(self.weights * residuals, residuals) + features.penalty(coefficients)
        scale = 1.0
        if self.size is not None:
            # On a fold the targets can be constant.
            scale, misfit = self.size / (misfit + 1e-100), self.size * np.log(misfit + 1e-100)
        left, sharpness, right = np.linalg.svd(kernel.metric)
        shared = np.log(kernel.scales) @ self.members / self.members.sum(axis=0)
        width_gaps = (np.append(np.log(sharpness), shared) + np.log(WIDTH)) / _WIDTH_SPREAD
        variances = np.array([kernel.linear, kernel.curved])
        variance_gaps = np.log(variances / VARIANCE) / _VARIANCE_SPREAD

        def gradient() -> Floats:
            is_tuned = self.members.any(axis=1)
            tuned = np.flatnonzero(np.append(np.ones(d), is_tuned))
            on_matrix, on_variances = regression.gradient(coefficients, residuals, scale, tuned)
            on_widths = width_gaps / _WIDTH_SPREAD
            on_metric = on_matrix[:d, :d] + (left * (on_widths[:d] / sharpness)) @ right
            on_mixing = self.axes.T @ on_metric * self.sharpness
            np.fill_diagonal(on_mixing, on_mixing.diagonal() * self._mixing(move).diagonal())
            on_log_scales = on_matrix.diagonal()[d:] * kernel.scales[is_tuned]
            on_scales = on_log_scales @ self.members[is_tuned] + on_widths[d:]
            on_variances = on_variances + variance_gaps / _VARIANCE_SPREAD
            on_variances[(variances == _GREATEST_VARIANCE) & (on_variances < 0)] = 0
            return np.concatenate([on_mixing[self.lower], on_scales, on_variances])

        prior = width_gaps @ width_gaps + variance_gaps @ variance_gaps
        return float(misfit + regression.complexity + prior) / 2, gradient

    def curvatures(self) -> Floats:
        """A guess for each coordinate, which the descent corrects."""
        first = self._regression(np.zeros(self.n_moves))
        features, freedom = first.features, first.degrees_of_freedom
        linear, curved = freedom[features.linear].sum(), freedom[features.curved].sum()
        ratios = np.clip(self.sharpness / self.sharpness[:, None], 1, 10)[self.lower]
        on_widths = 0.7 * (curved + 2) * np.append(ratios**2, np.ones(self.members.shape[1]))
        return np.append(on_widths, [0.25 * (linear + 1), 0.25 * (curved + 1)])

    def maximum(self, held: HeldParts, max_steps: int) -> tuple[Regression, Descent]:
        """The best kernel's regression. The tolerance grows with the widths, as noise does."""
        counts = [self.n_metric, self.members.shape[1], 1, 1]
        free = ~np.repeat([held.metric, False, held.linear, held.curved], counts)
        inverse, reach = np.diag(free / self.curvatures()), np.repeat([0.7, 0.7, 2, 2], counts)
        end = descend(self, inverse, TOLERANCE * max(free[:-2].sum(), 1), max_steps, reach)
        return self._regression(end.point), end
