"""Dependence measures from the covariances of kernels' factors, summed over blocks of rows."""

from collections.abc import Sequence

import numpy as np

from kdrstat._numerics.arrays import Floats, row_blocks
from kdrstat._numerics.gram import Gram

_BLOCK_ROWS = 16_384


class KernelMoments:
    """The covariances of several kernels' factors. `x`, `y` and `given` are positions in `grams`.

    In the formulas, G is a centred Gram matrix and R = G (G + n eps I)^-1.
    """

    def __init__(self, grams: Sequence[Gram]) -> None:
        self.n, factors = len(grams[0]), [gram.factor_of_rows() for gram in grams]
        origin, sums, products = None, np.zeros(1), np.zeros((1, 1))
        for rows in row_blocks(self.n, _BLOCK_ROWS):
            parts = [factor(rows) for factor in factors]
            # Sums about the first block's mean lose no digits.
            origin = origin or [part.mean(axis=0) for part in parts]
            parts = [part - centre for part, centre in zip(parts, origin, strict=True)]
            block = np.column_stack([*parts, *(np.einsum("ij,ij->i", p, p) for p in parts)])
            sums, products = sums + block.sum(axis=0), products + block.T @ block
        ends = np.cumsum([0, *(part.shape[1] for part in parts)])
        self._columns = [slice(ends[k], ends[k + 1]) for k in range(len(grams))]
        self._means = sums / self.n
        self._covariance = products / self.n - np.outer(self._means, self._means)

    def _cross(self, x: int, y: int) -> Floats:
        return self._covariance[self._columns[x], self._columns[y]]

    def _diagonal(self, x: int) -> Floats:
        """The combination of the columns that is the diagonal of G, up to a constant."""
        mixing = np.zeros(len(self._means))
        mixing[self._columns[x]] = -2 * self._means[self._columns[x]]
        mixing[x - len(self._columns)] = 1
        return mixing

    def hsic(self, x: int, y: int) -> float:
        """Tr[G_X G_Y] / n^2."""
        return float(np.sum(self._cross(x, y) ** 2))

    def hsic_unbiased(self, x: int, y: int) -> float:
        """The U-statistic of Song et al. (2012), on Gram matrices without their diagonals."""
        n, traces = self.n, self._cross(x, x).trace() * self._cross(y, y).trace()
        # Each row of G sums to 0, so its off-diagonal entries sum to minus its diagonal entry.
        own = self._diagonal(x) @ self._covariance @ self._diagonal(y) + traces
        return float(self.hsic(x, y) + traces / ((n - 1) * (n - 2)) - own / (n - 2)) * n / (n - 3)

    def hsic_scaled(self, x: int, y: int) -> float:
        """HSIC over its largest possible value, so in [0, 1]."""
        return min(1.0, self.hsic(x, y) / ((self.hsic(x, x) * self.hsic(y, y)) ** 0.5 + 1e-300))

    def _inverse_root(self, x: int, regularization: float) -> Floats:
        values, vectors = np.linalg.eigh(self._cross(x, x))
        return vectors / np.sqrt(values.clip(0) + regularization)

    def normalized(self, x: int, y: int, given: int | None, regularization: float) -> float:
        """Tr[R_Y R_X], or with `given` Tr[R_Y (I - R_Z) R_X (I - R_Z)]."""
        cross = self._cross(x, y)
        if given is not None:
            root = self._inverse_root(given, regularization)
            cross = cross - self._cross(x, given) @ root @ root.T @ self._cross(given, y)
        on_x, on_y = (self._inverse_root(k, regularization) for k in (x, y))
        return float(np.sum((on_x.T @ cross @ on_y) ** 2))

    def explained(self, y: int, given: int, regularization: float) -> float:
        """Tr[G_Y R_X] / n, which is Tr[G_Y] / n less the conditional trace."""
        return float(
            np.sum((self._cross(y, given) @ self._inverse_root(given, regularization)) ** 2)
        )
