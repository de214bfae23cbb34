"""Weighted least squares on a set of columns that grows."""

from collections.abc import Callable

import numpy as np
import scipy

from kdrstat._numerics.arrays import Floats, Ints

# A residual sum of squares below this share of the column's own is rounding error.
NEGLIGIBLE = 1e-11


def stratum_means(columns: Floats, strata: Ints, weights: Floats) -> Floats:
    """For each row, the mean of its stratum."""
    n = len(strata)
    if np.bincount(strata).max(initial=0) <= 1:
        return columns
    shares = weights / np.bincount(strata, weights)[strata]
    return (scipy.sparse.csc_array((shares, strata, np.arange(n + 1))) @ columns)[strata]


class Span:
    """An intercept for each stratum, and an orthonormal basis of the columns added since.

    The rows of the basis are multiplied by `roots`, the square roots of the weights.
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
        residuals = (columns - means) * self.roots
        residuals -= self.basis @ (self.basis.T @ residuals)
        return residuals

    def standardized_remainder(self, columns: Floats) -> Floats:
        """The `remainder` scaled to a residual variance of 1, or 0 for a column in the span."""
        residuals = self.remainder(columns)
        squares = (residuals**2).sum(axis=0) + NEGLIGIBLE * (self.weights @ columns**2) + 1e-300
        return residuals * np.sqrt(self.residual_df / squares)

    def residualize(self, columns: Floats) -> Floats:
        return self.remainder(columns) / self.roots

    def new_axes(self, columns: Floats) -> Floats:
        """An orthonormal basis of the part of these columns that lies outside the span."""
        residuals = self.remainder(columns) / np.sqrt(self.weights @ columns**2 + 1e-300)
        squares, axes = np.linalg.eigh(residuals.T @ residuals)
        new = residuals @ (axes[:, squares > NEGLIGIBLE] / np.sqrt(squares[squares > NEGLIGIBLE]))
        if squares[squares > NEGLIGIBLE].min(initial=1) < NEGLIGIBLE**0.5:
            # Nearly dependent columns magnify rounding, which a second pass removes.
            new = self.remainder(new / self.roots)
            new = new @ np.linalg.inv(np.linalg.cholesky(new.T @ new)).T
        return new

    def add(self, axes: Floats) -> None:
        self.basis = np.hstack([self.basis, axes])


def solve(columns: Floats, targets: Floats, damping: float = 1e-9) -> Floats:
    """(X'X + damping diag(X'X) + 1e-9 I)^-1 X'Y, for columns X (n, p) and targets Y (n, k)."""
    gram = columns.T @ columns
    return np.linalg.solve(gram + np.diag(damping * gram.diagonal() + 1e-9), columns.T @ targets)


def forward_selection(
    columns: Floats, targets: Floats, fitted: Floats, df: int, level: float, most: int = 12
) -> list[int]:
    """The columns that add significantly to the `fitted` ones, by a chi-square over the targets.

    Each target is fitted separately: fitting their sum would correlate the residuals negatively.
    """
    chosen, squares = list[int](), np.einsum("ij,ij->j", columns, columns)
    while len(chosen) < most:
        residuals, overlaps = targets - fitted @ solve(fitted, targets), solve(fitted, columns)
        lengths = (1 + 1e-6) * squares + 1e-9 - (fitted.T @ fitted @ overlaps * overlaps).sum(0)
        statistics = (
            df / ((residuals**2).sum(axis=0) + 1e-9) @ (residuals.T @ columns) ** 2 / lengths
        )
        if scipy.special.chdtrc(residuals.shape[1], statistics.max()) > level:
            break
        chosen.append(int(statistics.argmax()))
        fitted = np.hstack([fitted, columns[:, chosen[-1:]]])
    return chosen
