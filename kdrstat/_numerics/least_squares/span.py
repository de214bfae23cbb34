"""Weighted least squares on a set of columns that grows."""

from collections.abc import Callable

import numpy as np
import scipy

from kdrstat._numerics.arrays import Floats, Ints

# What is left of a column, as a share of its sum of squares, when only rounding is left.
NEGLIGIBLE = 1e-11


def stratum_means(columns: Floats, strata: Ints, weights: Floats) -> Floats:
    """For each row, the mean of its stratum."""
    n = len(strata)
    shares = weights / np.bincount(strata, weights)[strata]
    return (scipy.sparse.csc_array((shares, strata, np.arange(n + 1))) @ columns)[strata]


class Span:
    """An intercept for each stratum, and an orthonormal basis of the columns added since.

    The basis lives among rows that are multiplied by `roots`, the square roots of the weights.
    `unit_sums` adds up such rows within each independent unit.
    """

    def __init__(
        self, weights: Floats, strata: Ints, unit_sums: Callable[[Floats], Floats] = np.asarray
    ) -> None:
        self.weights, self.strata, self.unit_sums = weights / weights.mean(), strata, unit_sums
        self.roots = np.sqrt(self.weights)[:, None]
        self.sizes = np.bincount(strata, self.weights)
        self.basis: Floats = np.empty((len(weights), 0))

    @property
    def residual_df(self) -> int:
        return len(self.weights) - int(np.count_nonzero(self.sizes)) - self.basis.shape[1]

    @property
    def leverages(self) -> Floats:
        own = np.einsum("ij,ij->i", self.basis, self.basis)
        return own + self.weights / self.sizes[self.strata]

    def remainder(self, columns: Floats) -> Floats:
        """The residuals, times `roots`."""
        if len(self.sizes) == 1:
            means = self.weights @ columns / self.sizes[0]
        else:
            means = stratum_means(columns, self.strata, self.weights)
        left = (columns - means) * self.roots
        left -= self.basis @ (self.basis.T @ left)
        return left

    def standardized_remainder(self, columns: Floats) -> Floats:
        """With a residual variance of 1, or 0 for a column of which nothing is left."""
        left = self.remainder(columns)
        squares = (left**2).sum(axis=0) + NEGLIGIBLE * (self.weights @ columns**2) + 1e-300
        return left * np.sqrt(self.residual_df / squares)

    def residualize(self, columns: Floats) -> Floats:
        return self.remainder(columns) / self.roots

    def new_axes(self, columns: Floats) -> Floats:
        """Orthonormal columns for what these would add to the basis."""
        left = self.remainder(columns) / np.sqrt(self.weights @ columns**2 + 1e-300)
        squares, axes = np.linalg.eigh(left.T @ left)
        new = left @ (axes[:, squares > NEGLIGIBLE] / np.sqrt(squares[squares > NEGLIGIBLE]))
        if squares[squares > NEGLIGIBLE].min(initial=1) < NEGLIGIBLE**0.5:
            # Nearly dependent columns magnify rounding, which a second pass removes.
            new = self.remainder(new / self.roots)
            new = new @ np.linalg.inv(np.linalg.cholesky(new.T @ new)).T
        return new

    def add(self, axes: Floats) -> None:
        self.basis = np.hstack([self.basis, axes])


def solve(columns: Floats, targets: Floats, damping: float = 1e-9) -> Floats:
    gram = columns.T @ columns
    return np.linalg.solve(gram + np.diag(damping * gram.diagonal() + 1e-9), columns.T @ targets)


def forward_selection(
    columns: Floats, targets: Floats, fitted: Floats, df: int, level: float, most: int = 12
) -> list[int]:
    """The columns that add significantly to the `fitted` ones, each target being judged apart.

    A choice by the targets' sum would leave their residuals negatively correlated.
    """
    chosen, squares = list[int](), np.einsum("ij,ij->j", columns, columns)
    while len(chosen) < most:
        left, overlaps = targets - fitted @ solve(fitted, targets), solve(fitted, columns)
        lengths = (1 + 1e-6) * squares + 1e-9 - (fitted.T @ fitted @ overlaps * overlaps).sum(0)
        gains = df / ((left**2).sum(axis=0) + 1e-9) @ (left.T @ columns) ** 2 / lengths
        if scipy.special.chdtrc(left.shape[1], gains.max()) > level:
            break
        chosen.append(int(gains.argmax()))
        fitted = np.hstack([fitted, columns[:, chosen[-1:]]])
    return chosen
