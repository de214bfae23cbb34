"""Kernel ridge regression with an intercept, exact or on landmarks, and its derivatives.

With G the centred Gram matrix of the points z and L the centred targets, the least value of
the regression is `penalty * Tr[L' (G + penalty I)^-1 L]`: KDR's contrast times the penalty.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import scipy
from scipy.linalg import lapack

from kdrstat._numerics.arrays import Floats, Ints, row_blocks, row_products, with_ones
from kdrstat._numerics.gaussian import LOWEST_EXPONENT, gaussian_gram
from kdrstat._runtime.threads import block_map, block_sums

# Keeps the landmarks' Gram matrix invertible when the projections of two of them coincide.
# Times a small penalty it must still outweigh rounding, or the log determinant is noisy.
# It moves fitted values by about ten times itself.
_JITTER = 5e-7
Landmarks = Ints | Floats


def inverse_root(matrix: Floats) -> Floats:
    """The lower triangular R with R'R the inverse of a positive definite matrix."""
    if not matrix.size:
        return matrix
    factor, failed = lapack.dpotrf(matrix, lower=True)
    if failed:
        raise np.linalg.LinAlgError("matrix is not positive definite")
    return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]


def _kernel_blocks(n_rows: int, centres: Floats) -> list[slice]:
    """Slices of rows so short that their kernel values and a few temporaries fit the L2 cache."""
    return list(row_blocks(n_rows, max(512, 2**16 // max(len(centres), 1))))


def kernel_expansion(z: Floats, centres: Floats, coefficients: Floats) -> Floats:
    """K(z, centres) @ coefficients; (n, r) from z (n, d), centres (m, d), coefficients (m, r)."""

    def on_block(rows: slice) -> Floats:
        return gaussian_gram(z[rows], centres) @ coefficients

    return np.vstack([coefficients[:0], *block_map(on_block, _kernel_blocks(len(z), centres))])


def expansion_slopes(k: Floats, z: Floats, centres: Floats, coefficients: Floats) -> Floats:
    """The derivatives (n, r, d) of `k @ coefficients`, with k the kernel at z and centres."""
    sums = k @ row_products(coefficients, with_ones(centres))
    sums = sums.reshape(len(z), coefficients.shape[1], z.shape[1] + 1)
    return 2 * (sums[:, :, :-1] - sums[:, :, -1:] * z[:, None, :])


def landmark_gram(centres: Floats) -> Floats:
    """K(centres, centres) plus the jitter on its diagonal; (m, m).

    It uses differences: far from 0, `gaussian_gram` loses the digits that keep it positive.
    """
    squares = scipy.spatial.distance.cdist(centres, centres, "sqeuclidean")
    gram = np.exp(np.maximum(-squares, LOWEST_EXPONENT))
    gram.flat[:: len(gram) + 1] += _JITTER
    return gram


def _kernel_gradient(weighted_kernel: Floats, a: Floats, b: Floats) -> Floats:
    """The gradient (n, d) in a of sum(c * K(a, b)), from the products c * K(a, b) (n, m)."""
    sums = weighted_kernel @ with_ones(b)
    return 2 * (sums[:, :-1] - sums[:, -1:] * a)


class Ridge(ABC):
    """The regression of targets L (n, r) on points z (n, d), with weights W.

    `value` is the least sum of w |L - intercept - f(z)|^2, plus the penalty times |f|^2.
    """

    value: float
    centres: Floats
    coefficients: Floats
    intercept: Floats

    def __init__(self, z: Floats, targets: Floats, weights: Floats, penalty: float) -> None:
        self.z, self.targets, self.weights, self.penalty = z, targets, weights, penalty

    @abstractmethod
    def gradient(self) -> Floats:
        """The gradient (n, d) of `value` in z."""

    @abstractmethod
    def residualize(self, columns: Floats) -> Floats:
        """The residuals of other columns under the same smoother."""

    def _kernel(self, rows: slice) -> Floats:
        return gaussian_gram(self.z[rows], self.centres)

    def _stacked(self, work: Callable[[slice, Floats], Floats]) -> Floats:
        blocks = _kernel_blocks(len(self.z), self.centres)
        return np.concatenate(block_map(lambda rows: work(rows, self._kernel(rows)), blocks))

    def _summed(self, work: Callable[[slice, Floats], Sequence[Floats]]) -> Sequence[Floats]:
        blocks = _kernel_blocks(len(self.z), self.centres)
        return block_sums(lambda rows: work(rows, self._kernel(rows)), blocks)

    def slopes(self) -> Floats:
        """The derivative of each fitted function at each row; (n, r, d)."""
        return self._stacked(
            lambda rows, k: expansion_slopes(k, self.z[rows], self.centres, self.coefficients)
        )


class ExactRidge(Ridge):
    """The exact solution, from the inverse of the n x n matrix K + penalty W^-1."""

    def __init__(self, z: Floats, targets: Floats, weights: Floats, penalty: float) -> None:
        super().__init__(z, targets, weights, penalty)
        self.centres, self._gram = z, gaussian_gram(z, z)
        root = inverse_root(self._gram + np.diag(penalty / weights))
        inverse = root.T @ root
        sums = inverse.sum(axis=0)
        # With unit weights this is (G + penalty I)^-1 on the centred vectors.
        self._resolvent = inverse - np.outer(sums, sums / sums.sum())
        self.coefficients = self._resolvent @ targets
        self.intercept = sums @ targets / sums.sum()
        self.value = penalty * float(np.vdot(targets, self.coefficients))

    def gradient(self) -> Floats:
        weighted_kernel = self.coefficients @ (-self.penalty * self.coefficients.T)
        return 2 * _kernel_gradient(weighted_kernel * self._gram, self.z, self.z)

    def residualize(self, columns: Floats) -> Floats:
        return self.penalty * (self._resolvent @ columns) / self.weights[:, None]


class LandmarkRidge(Ridge):
    """The solution among the kernel functions of m landmarks, in time and memory linear in n.

    With K (n, m) the centred kernel values, (K'WK + penalty K_mm) coefficients = K'WL. `landmarks`
    holds row numbers, or else the centres themselves, which then do not move with z.
    """

    _CACHED_ENTRIES = 2**22

    def __init__(
        self, z: Floats, targets: Floats, weights: Floats, penalty: float, landmarks: Landmarks
    ) -> None:
        super().__init__(z, targets, weights, penalty)
        self._rows, m = landmarks.astype(np.intp) if landmarks.ndim == 1 else None, len(landmarks)
        self.centres = np.asarray(landmarks if self._rows is None else z[self._rows], float)
        self._cached: dict[int, Floats] = {}
        self._total, weighted = weights.sum(), weights[:, None] * targets
        target_mean = weights @ targets / self._total
        roots = None if (weights == 1).all() else np.sqrt(weights)[:, None]

        def moments(rows: slice, k: Floats) -> tuple[Floats, ...]:
            scaled = k if roots is None else k * roots[rows]
            return scaled.T @ scaled, k.T @ weighted[rows], weights[rows] @ k

        products, cross, sums = self._summed(moments)
        self._mean = sums / self._total
        products -= sums[:, None] * self._mean
        cross -= sums[:, None] * target_mean
        self._inner = landmark_gram(self.centres)
        system = products + penalty * self._inner
        # Rounding in the products would otherwise outweigh a very small penalty.
        system.flat[:: m + 1] += 1e-14 * self._total
        self._root = inverse_root(system)
        projected = self._root @ cross
        self.coefficients = self._root.T @ projected
        self.intercept = target_mean - self._mean @ self.coefficients
        variation = np.vdot(weighted, targets) - self._total * target_mean @ target_mean
        self.value = float(variation - np.vdot(projected, projected))

    def _kernel(self, rows: slice) -> Floats:
        if len(self.z) * len(self.centres) > self._CACHED_ENTRIES:
            return super()._kernel(rows)
        if rows.start not in self._cached:
            self._cached[rows.start] = super()._kernel(rows)
        return self._cached[rows.start]

    def gradient(self) -> Floats:
        alpha, centres = self.coefficients, self.centres
        among = alpha @ (self.penalty * alpha.T)
        on_rows = np.empty_like(self.z)

        def block_gradients(rows: slice, k: Floats) -> list[Floats]:
            twice = 2 * self.weights[rows, None]
            weighted_kernel = (twice * (k @ alpha + self.intercept - self.targets[rows])) @ alpha.T
            weighted_kernel *= k
            on_rows[rows] = _kernel_gradient(weighted_kernel, self.z[rows], centres)
            return (
                []
                if self._rows is None
                else [_kernel_gradient(weighted_kernel.T, centres, self.z[rows])]
            )

        for on_centres in self._summed(block_gradients):
            on_rows[self._rows] += on_centres + 2 * _kernel_gradient(
                among * self._inner, centres, centres
            )
        return on_rows

    def residualize(self, columns: Floats) -> Floats:
        residuals = columns - self.weights @ columns / self._total
        weighted = self.weights[:, None] * residuals
        cross = self._summed(lambda rows, k: [k.T @ weighted[rows]])[0]
        coefficients = self._root.T @ (self._root @ cross)
        residuals -= self._stacked(lambda rows, k: k @ coefficients)
        return residuals + self._mean @ coefficients
