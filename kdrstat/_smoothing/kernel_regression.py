"""A weighted ridge regression on a linear part and a Gaussian kernel part.

The ridge is a normal prior. Its variances are relative to the dispersion, if there is one.
"""

from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints, with_ones
from kdrstat._numerics.gaussian import gaussian_gram
from kdrstat._numerics.landmarks import choose_landmarks
from kdrstat._numerics.ridge import expansion_slopes, inverse_root, kernel_expansion, landmark_gram
from kdrstat._runtime.caching import cached_property
from kdrstat._smoothing.warps import Warps, after, warped

# The largest kernel residual that the landmarks may leave, and the same times the kernel's
# variance: what they leave out must be small beside the noise.
_RESIDUAL, _RESIDUAL_VARIANCE = 0.03, 0.05
_LANDMARKS_PER_ROOT, _LEAST_CAP, _GREATEST_CAP = 2, 100, 200


class LinkPrior(NamedTuple):
    """The prior of a function of the scores and the covariates."""

    metric: Floats  # (d, d): the Gaussian kernel has width 1 on `scores @ metric`
    scales: Floats  # (g,): the inverse of each covariate's width
    linear: float  # the variance of each slope
    curved: float  # the variance of the kernel part; 0 for a straight link
    warps: Warps = ()  # of the covariates

    @property
    def matrix(self) -> Floats:
        d = len(self.metric)
        if not len(self.scales):
            return self.metric
        matrix = np.diag(np.append(np.zeros(d), self.scales))
        matrix[:d, :d] = self.metric
        return matrix

    def warped(self, points: Floats) -> Floats:
        return warped(points, after(len(self.metric), self.warps))

    def scaled(self, points: Floats) -> Floats:
        """The warped points times `matrix`, which would be slow with many groups."""
        if not len(self.scales):
            return points @ self.metric
        d, points = len(self.metric), self.warped(points)
        return np.hstack([points[:, :d] @ self.metric, points[:, d:] * self.scales])

    @property
    def widths(self) -> Floats:
        """The kernel's widths along the metric's principal axes, the narrowest first."""
        return 1 / np.linalg.svd(self.metric, compute_uv=False)

    def landmarks(self, points: Floats) -> Floats:
        if not (self.curved and points.size):
            return points[:0]
        tolerance = min(max(_RESIDUAL_VARIANCE / self.curved, 1e-7), _RESIDUAL)
        # A ridge regression needs about sqrt(n) landmarks (Rudi, Camoriano and Rosasco 2015).
        most = min(max(int(_LANDMARKS_PER_ROOT * len(points) ** 0.5), _LEAST_CAP), _GREATEST_CAP)
        return points[choose_landmarks(self.scaled(points), tolerance, most)]


class Surface(NamedTuple):
    """A fitted function of q coordinates, with r values.

        f(z) = intercept + z'slopes + sum_j coefficients_j exp(-|placed(z) - centres_j|^2)

    The slopes are (q, r), the centres (m, q) and the coefficients (m, r).
    """

    matrix: Floats
    centres: Floats
    coefficients: Floats
    slopes: Floats
    intercept: Floats
    warps: Warps = ()

    def placed(self, points: Floats) -> Floats:
        """The warped points in units of the kernel's width. They may lack the last columns."""
        return warped(points, self.warps) @ self.matrix[: points.shape[1], : points.shape[1]]

    def __call__(self, points: Floats) -> Floats:
        curved = kernel_expansion(self.placed(points), self.centres, self.coefficients)
        return self.intercept + points @ self.slopes + curved

    def with_slopes(self, points: Floats, d: int) -> tuple[Floats, Floats]:
        """The values (n, r), and their derivatives (n, r, d) in the first d coordinates."""
        scaled = self.placed(points)
        k, used = gaussian_gram(scaled, self.centres), self.matrix[:d].any(axis=0)
        curved = expansion_slopes(k, scaled[:, used], self.centres[:, used], self.coefficients)
        slopes = curved.reshape(len(k) * len(self.intercept), -1) @ self.matrix[:d, used].T
        values = self.intercept + points @ self.slopes + k @ self.coefficients
        return values, slopes.reshape(*values.shape, d) + self.slopes[:d].T

    def mixed(self, mixing: Floats) -> "Surface":
        """The surface f(z) @ mixing."""
        return self._replace(
            coefficients=self.coefficients @ mixing,
            slopes=self.slopes @ mixing,
            intercept=self.intercept @ mixing,
        )

    def scaled(self, units: Floats, origin: Floats) -> "Surface":
        return self._replace(
            coefficients=self.coefficients * units,
            slopes=self.slopes * units,
            intercept=self.intercept * units + origin,
        )


class KernelBasis:
    """The design matrix F = [1, points, K(points, landmarks)] (n, m), and its prior.

    The prior precision P is block diagonal: 0, I / linear and K(landmarks, landmarks) / curved.
    """

    def __init__(self, points: Floats, kernel: LinkPrior, landmarks: Floats | None = None) -> None:
        self.points, self.kernel = points, kernel
        self.landmarks = kernel.landmarks(points) if landmarks is None else landmarks
        self.centres, q = kernel.scaled(self.landmarks), points.shape[1]
        self.linear, self.curved = slice(1, 1 + q), slice(1 + q, None)
        self.values = np.empty((len(points), 1 + q + len(self.centres)))
        self.values[:, 0], self.values[:, self.linear] = 1, points
        self.values[:, self.curved] = gaussian_gram(kernel.scaled(points), self.centres)
        self.gram = landmark_gram(self.centres)
        self.precision = np.zeros((self.values.shape[1],) * 2)
        np.fill_diagonal(self.precision[self.linear, self.linear], 1 / kernel.linear)
        self.precision[self.curved, self.curved] = self.gram / (kernel.curved or 1)

    def penalty(self, coefficients: Floats) -> float:
        return float(np.vdot(coefficients, self.precision @ coefficients))

    def surface(self, coefficients: Floats) -> Surface:
        parts = coefficients[self.curved], coefficients[self.linear], coefficients[0]
        warps = after(len(self.kernel.metric), self.kernel.warps)
        return Surface(self.kernel.matrix, self.centres, *parts, warps)

    def products(self, weights: Floats) -> Floats:
        """F'WF for each column W of the weights (n, c); (c, m, m)."""
        scaled = (self.values * np.sqrt(each)[:, None] for each in weights.T)
        return np.array([each.T @ each for each in scaled])


def _scatter(strengths: Floats, a: Floats, b: Floats) -> Floats:
    """The sum of strengths[i, j] (a_i - b_j)(a_i - b_j)'."""
    sums = strengths @ with_ones(b)
    cross = a.T @ sums[:, :-1]
    return (a.T * sums[:, -1]) @ a + (b.T * strengths.sum(axis=0)) @ b - cross - cross.T


class Regression:
    """The ridge regression (F'WF + P)^-1 F'W t of targets t (n, r) on a `KernelBasis`.

    The weights W are (n, 1) if the targets share them, and otherwise (n, r).
    """

    def __init__(
        self, features: KernelBasis, weights: Floats, products: Floats | None = None
    ) -> None:
        self.features, self.weights = features, weights
        if products is None:
            products = features.products(weights)
        systems = products + features.precision
        # Rounding in the products would otherwise outweigh a very weak prior.
        diagonals = systems.reshape(len(systems), -1)[:, :: systems.shape[1] + 1]
        diagonals += 1e-13 * systems[:, 0, :1] + 1e-12
        self.roots = np.array([inverse_root(each) for each in systems])

    def solve(self, cross: Floats) -> Floats:
        """The coefficients (m, r), from the features' weighted products with the targets."""
        if len(self.roots) == 1:
            return self.roots[0].T @ (self.roots[0] @ cross)
        stacked = cross.reshape(len(cross), len(self.roots), -1).swapaxes(0, 1)
        return (self.roots.mT @ (self.roots @ stacked)).swapaxes(0, 1).reshape(cross.shape)

    def coefficients(self, targets: Floats) -> Floats:
        return self.solve(self.features.values.T @ (self.weights * targets))

    def residualize(self, columns: Floats) -> Floats:
        return columns - self.features.values @ self.coefficients(columns)

    @cached_property
    def variances(self) -> Floats:
        """The diagonal of F (F'WF + P)^-1 F': the fit's variances over the dispersion; (n, c)."""
        whitened = (self.features.values @ root.T for root in self.roots)
        return np.column_stack([np.einsum("ij,ij->i", each, each) for each in whitened])

    @property
    def leverages(self) -> Floats:
        return np.minimum(self.weights * self.variances, 1 - 1e-8)

    def held_out_residuals(self, columns: Floats) -> Floats:
        return self.residualize(columns) / (1 - self.leverages)

    @cached_property
    def _covariances(self) -> Floats:
        return self.roots.mT @ self.roots

    @cached_property
    def _gram_root(self) -> Floats:
        return inverse_root(self.features.gram)

    @property
    def complexity(self) -> float:
        """log det(F'WF + P) - log det P, summed over the columns of weights.

        The intercept has a flat prior, and is left out of det P.
        """
        features, kernel = self.features, self.features.kernel
        prior = features.points.shape[1] * np.log(kernel.linear)
        prior += np.log((kernel.curved or 1) * self._gram_root.diagonal() ** 2).sum()
        return float(len(self.roots) * prior - 2 * np.log(self.roots.diagonal(0, 1, 2)).sum())

    @cached_property
    def degrees_of_freedom(self) -> Floats:
        """The diagonal (m,) of I - (F'WF + P)^-1 P, summed over the columns of weights."""
        shrinkage = (self._covariances.sum(axis=0) * self.features.precision).sum(axis=1)
        return len(self.roots) - shrinkage

    def gradient(
        self, coefficients: Floats, residuals: Floats, scale: float, tuned: Ints
    ) -> tuple[Floats, ...]:
        """The gradient of (complexity + scale * penalised sum of squares) / 2.

        It is with respect to the `tuned` rows and columns of the kernel's matrix, and to the
        logarithms of its two variances.
        """
        features, curved = self.features, self.features.curved
        alpha, both = coefficients[curved], (features.points, features.landmarks)
        points, landmarks = (features.kernel.warped(each)[:, tuned] for each in both)
        on_rows = (self.weights * residuals) @ (-scale * alpha.T)
        for weights, covariance in zip(self.weights.T, self._covariances, strict=True):
            on_rows += features.values @ covariance[:, curved] * weights[:, None]
        on_rows *= features.values[:, curved]
        moments = scale * alpha @ alpha.T + self._covariances[:, curved, curved].sum(axis=0)
        inverse = len(self.roots) * self._gram_root.T @ self._gram_root
        on_gram = (moments / features.kernel.curved - inverse) * features.gram / 2
        scatter = _scatter(on_rows, points, landmarks)
        scatter += _scatter(on_gram, landmarks, landmarks)
        penalties = (coefficients * (features.precision @ coefficients)).sum(axis=1)
        excess = (self.degrees_of_freedom - scale * penalties) / 2
        on_variances = np.array([excess[features.linear].sum(), excess[curved].sum()])
        return -2 * scatter @ features.kernel.matrix[tuned][:, tuned], on_variances
