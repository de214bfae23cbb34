"""Least squares on groups of columns that enter and leave together, and their stepwise choice."""

from dataclasses import dataclass

import numpy as np
import scipy

from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._runtime.caching import cached_property

# A fit keeps at least this many rows for each of its columns.
ROWS_PER_COLUMN = 3
_COLLINEAR = 1e-8


@dataclass(frozen=True)
class GroupedRegression:
    """Weighted least squares of y (n, k) on x (n, p). Both are centred, and x is standardised."""

    x: Floats
    y: Floats
    weights: Floats
    groups: Ints  # of each column
    copies: Floats | float = 1.0  # the independent observations that share each row's weight

    @cached_property
    def n_rows(self) -> float:
        """The number of rows with nonzero weight, counting their copies."""
        return float(np.sum((self.weights != 0) * self.copies))

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.groups)

    def columns(self, chosen: Ints) -> Ints:
        return np.flatnonzero(np.isin(self.groups, chosen))

    def noise(self, residuals: Floats, n_columns: float = 0) -> float:
        """The expected drop in a target's residual sum of squares from adding a column of noise.

        It is sum(w^2 |r|^2 / copies) / (k sum(w)) times n / (n - n_columns - 1), which holds
        whether or not the weights are precisions.
        """
        n, k = self.n_rows, self.y.shape[1]
        squares = (
            self.weights**2 / self.copies @ (residuals**2).sum(axis=1) / self.weights.sum() / k
        )
        return float(squares * n / max(n - n_columns - 1, 1)) + 1e-300

    def solve(self, columns: Ints) -> tuple[Floats, Floats]:
        """The coefficients on these columns, and the inverse of their cross-products."""
        weighted = self.x[:, columns].T * self.weights
        ridge = _COLLINEAR * self.weights.sum() * np.eye(len(columns))
        inverse = np.linalg.inv(weighted @ self.x[:, columns] + ridge)
        return inverse @ (weighted @ self.y), inverse

    def effective_rows(self, parts: Floats) -> Floats:
        """Kish's effective number over the last axis: sum(parts)^2 / sum(parts^2 / copies)."""
        return parts.sum(axis=-1) ** 2 / ((parts**2 / self.copies).sum(axis=-1) + 1e-300)

    def noise_freedom(self, residuals: Floats, n_columns: int) -> float:
        """The degrees of freedom of `noise`: few, when a few rows make up most of it."""
        squares, k = self.weights**2 * (residuals**2).sum(axis=1), self.y.shape[1]
        rows = (1 + 2 / k) * self.effective_rows(squares / self.copies)
        freedom = min(rows, self.n_rows) - n_columns - 1
        return k * max(freedom, 3)

    def critical_values(self, level: float, freedom: float = 1e6) -> Floats:
        """For each group, the critical value of its drop in the sum of squares over `noise`.

        On average, `level` of the inactive groups exceed theirs.
        """
        degrees, position = np.unique(self.sizes.clip(1) * self.y.shape[1], return_inverse=True)
        share = min(level / np.count_nonzero(self.sizes), 0.5)
        values = degrees * scipy.special.fdtri(degrees, freedom, 1 - share)
        return values[position]


def forward(regression: GroupedRegression, start: Ints, level: float) -> Ints:
    """Forward selection: add the group that most exceeds its critical value, while one does."""
    x, groups, roots = regression.x, regression.groups, np.sqrt(regression.weights)[:, None]
    critical, max_columns = (
        regression.critical_values(level),
        np.count_nonzero(roots) // ROWS_PER_COLUMN,
    )
    lengths = np.einsum("i,ij,ij->j", regression.weights, x, x)
    floor = 1e-6 * np.bincount(groups, lengths) + 1e-300
    span, residuals, chosen, new = roots[:, :0], regression.y * roots, start, start
    while True:
        block = x[:, regression.columns(new)] * roots
        axes, singular_values, _ = np.linalg.svd(
            block - span @ (span.T @ block), full_matrices=False
        )
        axes = axes[:, singular_values**2 > _COLLINEAR * regression.weights.sum()]
        span, residuals = np.hstack([span, axes]), residuals - axes @ (axes.T @ residuals)
        products = np.hstack([axes, residuals]).T * roots.T @ x
        lengths = lengths - (products[: axes.shape[1]] ** 2).sum(axis=0)
        squared_products = np.bincount(groups, (products[axes.shape[1] :] ** 2).sum(axis=0))
        reductions = (
            squared_products * regression.sizes / np.maximum(np.bincount(groups, lengths), floor)
        )
        noise = regression.noise(residuals / np.where(roots > 0, roots, 1), span.shape[1])
        margins = reductions / noise - critical
        margins[chosen], margins[regression.sizes + span.shape[1] > max_columns] = -1, -1
        if margins.max() <= 0:
            return chosen
        new = margins.argmax(keepdims=True)
        chosen = np.append(chosen, new)


def backward(regression: GroupedRegression, chosen: Ints, level: float) -> Ints:
    """Backward elimination: drop the group furthest below its critical value, while one is."""
    while len(chosen):
        columns = regression.columns(chosen)
        (coefficients, inverse), groups = regression.solve(columns), regression.groups[columns]
        scaled = np.linalg.solve(inverse * (groups[:, None] == groups), coefficients)
        reductions = np.bincount(groups, (coefficients * scaled).sum(axis=1), len(regression.sizes))
        fit = regression.y - regression.x[:, columns] @ coefficients, len(columns)
        critical = regression.critical_values(level, regression.noise_freedom(*fit))
        margins = (reductions / regression.noise(*fit) - critical)[chosen]
        if margins.min() > 0:
            break
        chosen = np.delete(chosen, margins.argmin())
    return np.sort(chosen)
